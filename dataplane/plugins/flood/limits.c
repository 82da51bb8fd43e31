// SPDX-License-Identifier: BSD-3-Clause
// Reads the rates that make an attack. Each is a constant expression, such as 100k or 2.5 * 1G.
#include <math.h>

#include <gale/expr.h>
#include <gale/memory.h>
#include <gale/value.h>

#include "flood.h"

enum { SIGNATURE_DIVISOR = 10 };

static bool read_rate(gale_node *node, const char *option, const char *text, double *rate)
{
	if (text == NULL)
		return true;
	GALE_AUTO_FREE char *error = NULL;
	gale_expr *expr = gale_expr_compile(text, GALE_EXPR_VALUE, &(gale_schema){ 0 }, &error);
	*rate = NAN;
	if (expr != NULL && gale_kind_is_number(gale_expr_kind(expr))) {
		uint64_t value;
		gale_expr_store(expr, "", 1, &value, 0);
		*rate = gale_load_double(gale_expr_kind(expr), &value);
	}
	gale_expr_free(expr);
	return *rate > 0 ||
	       gale_refuse(node, option,
			   "%s must be a number above 0, such as 100k or 2.5G, not \"%s\"", option,
			   text);
}

bool flood_limits_declare(gale_node *node, struct flood_limits *limits)
{
	if (!read_rate(node, "pps", limits->given.pps, &limits->packets) ||
	    !read_rate(node, "bps", limits->given.bps, &limits->bytes))
		return false;
	limits->syns = limits->packets / SIGNATURE_DIVISOR;
	limits->reflected_bytes = limits->bytes / SIGNATURE_DIVISOR;
	if (!read_rate(node, "syn_pps", limits->given.syn_pps, &limits->syns) ||
	    !read_rate(node, "amplification_bps", limits->given.amplification_bps,
		       &limits->reflected_bytes))
		return false;
	limits->bytes /= 8;
	limits->reflected_bytes /= 8;
	return true;
}
