// SPDX-License-Identifier: BSD-3-Clause
// project: computes fields, and chooses which fields go on.
#include <stdlib.h>

#include <gale/value.h>

#include "project.h"
#include "rows.h"

struct project_formula {
	const char *name, *source;
	gale_role role; // a field that has a role is found by that, since its name may change
};

struct project_column {
	gale_expr *expr;
	uint32_t offset;
};

static bool add_field(gale_node *node, struct project_options *options, const char *source,
		      gale_field field)
{
	options->formulas[options->formula_count++] =
		(struct project_formula){ field.name, source, field.role };
	return gale_declare_field(node, 0, field);
}

static bool add_computed(gale_node *node, struct project_options *options, size_t index)
{
	const char *name = options->compute.keys[index], *source = options->compute.items[index];
	gale_field field;
	if (!gale_expr_declare(node, gale_node_sprintf(node, "compute.%s", name), source,
			       GALE_EXPR_VALUE, &field))
		return false;
	// A new value for a window's start, or for whether an alert is raised, still means that.
	const gale_field *old = gale_schema_find(gale_offered(node, 0), name);
	const bool same = old && old->kind == field.kind &&
			  (old->role == GALE_ROLE_WINDOW || old->role == GALE_ROLE_RAISED);
	return add_field(node, options, source,
			 (gale_field){ name, field.kind, .role = same ? old->role : GALE_ROLE_DATA,
				       .meaning = field.meaning });
}

static bool add_input(gale_node *node, struct project_options *options, const char *name)
{
	const gale_field *field = gale_use(node, "keep", name);
	if (!field)
		return false;
	gale_field shown = *field;
	shown.hidden &= gale_field_is_mark(field);
	return add_field(node, options, gale_node_sprintf(node, "`%s`", name), shown);
}

bool project_declare(gale_node *node, struct project_options *options)
{
	const gale_schema *input = gale_offered(node, 0);
	gale_list compute = options->compute, keep = options->keep;
	if (compute.count + keep.count == 0)
		return gale_refuse(node, NULL, "expected \"compute\" or \"keep\"");
	options->formulas = gale_node_alloc(node, compute.count + keep.count + input->count,
					    sizeof(*options->formulas));
	if (keep.count == 0)
		gale_declare_passthrough(node, "default");
	else
		gale_declare_stream(node, "default", NULL);

	for (size_t i = 0; i < keep.count; i++) {
		const size_t computed = index_of(compute.keys, compute.count, keep.items[i]);
		if (computed < compute.count ? !add_computed(node, options, computed)
					     : !add_input(node, options, keep.items[i]))
			return false;
	}
	for (size_t i = 0; i < compute.count; i++)
		if (index_of(keep.items, keep.count, compute.keys[i]) == keep.count &&
		    !add_computed(node, options, i))
			return false;
	// Without its mark, a late or overflow row would pass for an ordinary one.
	for (uint32_t i = 0; keep.count > 0 && i < input->count; i++) {
		const char *name = input->fields[i].name;
		const bool kept = index_of(keep.items, keep.count, name) < keep.count &&
				  index_of(compute.keys, compute.count, name) == compute.count;
		if (gale_field_is_mark(&input->fields[i]) && !kept &&
		    !add_input(node, options, name))
			return false;
	}
	return true;
}

bool project_prepare(gale_task *task, const struct project_options *options)
{
	struct project *project = gale_state(task);
	project->in_size = gale_input(task)->size;
	project->passed_size = options->keep.count == 0 ? project->in_size : 0;
	for (unsigned i = 0; i < GALE_BATCH_MAX; i++)
		project->all[i] = (uint16_t)i;
	for (size_t i = 0; i < options->formula_count; i++) {
		const struct project_formula *formula = &options->formulas[i];
		const gale_schema *output = gale_output(task, 0);
		const gale_field *field = formula->role > GALE_ROLE_DATA
						  ? gale_schema_role(output, formula->role)
						  : gale_schema_find(output, formula->name);
		if (field == NULL || field->unused)
			continue;
		gale_expr *expr = gale_expr_prepare(task, formula->source, GALE_EXPR_VALUE);
		if (expr == NULL)
			return false;
		GALE_APPEND(project->columns, project->column_count,
			    (struct project_column){ expr, field->offset });
	}
	return true;
}

void project_cleanup(gale_task *task)
{
	struct project *project = gale_state(task);
	for (size_t i = 0; i < project->column_count; i++)
		gale_expr_free(project->columns[i].expr);
	free(project->columns);
}

unsigned project_execute(gale_task *task, const void *rows, unsigned count)
{
	const struct project *project = gale_state(task);
	gale_out out = gale_out_begin(task, 0);
	for (unsigned done = 0, room; done < count; done += room) {
		char *made = pass_rows(&out, rows, project->passed_size, project->all + done,
				       count - done, &room);
		for (size_t i = 0; i < project->column_count; i++) {
			const struct project_column *column = &project->columns[i];
			gale_expr_store(column->expr, (const char *)rows + done * project->in_size,
					room, made + column->offset, out.row_size);
			if (gale_expr_over_budget(column->expr)) {
				out.count -= room;
				gale_out_end(&out);
				return done;
			}
		}
	}
	gale_out_end(&out);
	return count;
}

static bool declare(gale_node *node, void *options)
{
	return project_declare(node, options);
}

static bool prepare(gale_task *task)
{
	return project_prepare(task, gale_options(task));
}

static const gale_option option_table[] = {
	GALE_OPTION(struct project_options, compute, MAP,
		    "new fields, or new values for old ones, as expressions over the input"),
	GALE_OPTION(struct project_options, keep, LIST,
		    "the fields that go on, in order, before any other computed ones; without it, "
		    "all"),
};

GALE_BOLT(project, .help = "Computes fields, and chooses which fields go on.",
	  .traits = GALE_REPLICATED | GALE_UNORDERED | GALE_PADDED,
	  .options = GALE_OPTIONS(struct project_options, option_table),
	  .state_size = sizeof(struct project), .declare = declare, .prepare = prepare,
	  .cleanup = project_cleanup, .execute = project_execute);
GALE_EXPORT(project_bolt)
