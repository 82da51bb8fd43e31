// SPDX-License-Identifier: BSD-3-Clause
// Any text either compiles and runs, or gets a message.
#include <assert.h>
#include <stdlib.h>

#include <gale/expr.h>

struct row {
	gale_ip ip;
	uint8_t a;
	uint64_t u;
	int64_t i;
	double d;
	gale_text s;
	gale_bytes b;
	gale_time t;
	gale_mac m;
	bool f;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const gale_schema schema = GALE_FIELDS(struct row, ip, a, u, i, d, s, b, t, m, f);
	const struct row rows[] = {
		{ .ip = gale_ip4("\1\2\3\4") },
		{ { { 0xff } },
		  255,
		  UINT64_MAX,
		  INT64_MIN,
		  1e300,
		  { "text", 4 },
		  { data, size },
		  { -1 } },
	};
	char *source = strndup((const char *)data, size), *error;
	gale_expr *expr = gale_expr_compile(
		source, size % 2 ? GALE_EXPR_VALUE : GALE_EXPR_CONDITION, &schema, &error);
	assert((expr == NULL) != (error == NULL));
	gale_text results[GALE_COUNT(rows)];
	if (expr != NULL)
		gale_expr_store(expr, rows, GALE_COUNT(rows), results, sizeof(results[0]));
	gale_expr_free(expr);
	free(error);
	free(source);
	return 0;
}
