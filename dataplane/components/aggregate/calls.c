// SPDX-License-Identifier: BSD-3-Clause
// Splits the calls of `compute`, and has `project` compute the arguments that are expressions.
#include "calls.h"

#include <ctype.h>

#include <gale/gale.h>

static const char *trimmed(gale_node *node, const char *start, const char *end)
{
	while (start < end && isspace((unsigned char)*start))
		start++;
	while (start < end && isspace((unsigned char)end[-1]))
		end--;
	return gale_node_sprintf(node, "%.*s", (int)(end - start), start);
}

// A field's name may hold a quote or a bracket, which would not end in an expression.
static const char *argument_end(gale_node *node, const char *start)
{
	const char *end = start + strcspn(start, ",)");
	return gale_schema_find(gale_offered(node, 0), trimmed(node, start, end))
		       ? end
		       : gale_expr_item_end(start);
}

static bool is_expression(gale_node *node, const char *text)
{
	const char *at = text;
	while (isalnum((unsigned char)*at) || *at == '_')
		at++;
	return (*at || isdigit((unsigned char)*text)) &&
	       !gale_schema_find(gale_offered(node, 0), text);
}

bool call_split(gale_node *node, const char *option, const char *text, const char **function,
		gale_list *arguments)
{
	const char *at = strchrnul(text, '(');
	const char **items = gale_node_alloc(node, MAX_ARGUMENTS + 1, sizeof(*items));
	*function = trimmed(node, text, at);
	*arguments = (gale_list){ items };
	if (!*at)
		return true;
	do {
		const char *start = at + 1;
		at = argument_end(node, start);
		items[arguments->count++] = trimmed(node, start, at);
	} while (*at == ',' && arguments->count <= MAX_ARGUMENTS);
	if (arguments->count == 1 && (!items[0][0] || strcmp(items[0], "*") == 0))
		arguments->count = 0;
	// Bits that are tested, as in tcp_flags & RST, are a number unless a condition is expected.
	if (strcmp(*function, "count") == 0 && arguments->count == 1 && strchr(items[0], '&'))
		items[0] = gale_node_sprintf(node, "(%s) and true", items[0]);
	if (*at == ',')
		return true;
	if (*at != ')')
		return gale_refuse(node, option, "\"%s\" lacks its \")\"", text);
	return !*trimmed(node, at + 1, strchr(at, '\0')) ||
	       gale_refuse(node, option,
			   "expected one function, found \"%s\"; do arithmetic on results in a "
			   "project after it",
			   text);
}

// Returns false if it refused the topology.
static bool add_formula(gale_list *formulas, gale_node *node, const char *option, const char *text)
{
	for (size_t i = 0; i < formulas->count; i++)
		if (strcmp(formulas->items[i], text) == 0)
			return true;
	((const char **)formulas->items)[formulas->count++] = text;
	return gale_expr_declare(node, option, text, GALE_EXPR_VALUE, NULL);
}

static bool declare(gale_node *node, void *options)
{
	struct aggregate_plan *plan = options;
	gale_declare_traits(node, plan->records ? GALE_ORDERED : GALE_UNORDERED);
	return project_declare(node, &plan->arguments);
}

static bool prepare(gale_task *task)
{
	return project_prepare(task,
			       &((const struct aggregate_plan *)gale_options(task))->arguments);
}

GALE_BOLT(aggregate_arguments, .traits = GALE_REPLICATED | GALE_PADDED,
	  .state_size = sizeof(struct project), .declare = declare, .prepare = prepare,
	  .cleanup = project_cleanup, .execute = project_execute);

bool calls_declare_arguments(struct aggregate_plan *plan, gale_node *node)
{
	const size_t most = plan->compute.count * (MAX_ARGUMENTS + 1);
	gale_list *formulas = &plan->arguments.compute;
	formulas->keys = formulas->items = gale_node_alloc(node, most, sizeof(char *));
	for (size_t i = 0; i < plan->compute.count; i++) {
		const char *option = gale_node_sprintf(node, "compute.%s", plan->compute.keys[i]);
		const char *function;
		gale_list arguments;
		if (!call_split(node, option, plan->compute.items[i], &function, &arguments))
			return false;
		// A quantile's second argument is its fraction.
		const size_t count =
			strstr(function, "quantile") && arguments.count ? 1 : arguments.count;
		for (size_t j = 0; j < count; j++)
			if (is_expression(node, arguments.items[j]) &&
			    !add_formula(formulas, node, option, arguments.items[j]))
				return false;
	}
	return !formulas->count || gale_declare_stage(node, "arguments", &aggregate_arguments_bolt);
}
