// SPDX-License-Identifier: BSD-3-Clause
// gale check: validates a topology file, and shows what would run where.
#include <gale/buffer.h>

#include "apps/cli/input.h"
#include "apps/cli/internal.h"
#include "control/placement/plan.h"

static void add_fields(gale_buffer *text, const gale_schema *schema)
{
	size_t before = text->size;
	for (uint32_t i = 0; i < schema->count; i++)
		if (!schema->fields[i].unused)
			gale_buffer_printf(text, "%s%s", text->size > before ? ", " : "",
					   schema->fields[i].name);
	if (text->size == before)
		gale_buffer_add_string(text, "no fields");
}

// "stream rejected, fields(src, dst), drops"
static void add_edge(gale_buffer *text, const struct subscription *edge)
{
	if (edge->stream != 0)
		gale_buffer_printf(text, "stream %s, ", edge->link.stream);
	gale_buffer_add_string(text, edge->link.grouping);
	for (size_t i = 0; i < edge->link.fields.count; i++)
		gale_buffer_printf(text, "%s%s%s", i > 0 ? ", " : "(", edge->link.fields.items[i],
				   i + 1 == edge->link.fields.count ? ")" : "");
	if (edge->drop)
		gale_buffer_add_string(text, ", drops on overflow");
}

// The acker's inputs are left out: there is one from every tracked component.
static unsigned shown_inputs(const struct graph *graph, const struct component *component)
{
	return component == graph->acker ? 0 : component->input_count;
}

static void print_graph(const struct graph *graph)
{
	enum { INDENT = 6 };
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	printf("Topology %s is valid.\n\n", graph->name);
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *component = graph->components[c];
		printf("%s: %s, %u task%s\n", component->name, component->type->name,
		       component->tasks.count, component->tasks.count == 1 ? "" : "s");
		for (unsigned i = 0; i < shown_inputs(graph, component); i++) {
			const struct subscription *edge = component->inputs[i];
			text.size = 0;
			gale_buffer_printf(&text, "%s by ", edge->source->name);
			add_edge(&text, edge);
			gale_buffer_add_string(&text, ": ");
			add_fields(&text, &edge->delivered);
			cli_wrap(stdout, gale_buffer_string(&text), printf(" from"), INDENT);
		}
	}
	putchar('\n');
}

static void print_remarks(const struct graph *graph)
{
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *component = graph->components[c];
		if (component != graph->acker && node_of(component)->remark)
			printf("\n%s: %s\n", component->name, node_of(component)->remark);
	}
}

static void print_dot_text(const char *text)
{
	for (; *text != '\0'; text++)
		printf(*text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
}

static void print_dot(const struct graph *graph)
{
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	printf("digraph \"%s\" {\n\trankdir=LR\n", graph->name);
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *component = graph->components[c];
		printf("\t\"%s\" [shape=%s, label=\"%s\\n", component->name,
		       is_spout(component) ? "ellipse" : "box", component->name);
		print_dot_text(component->type->name);
		printf(" x%u\"]\n", component->tasks.count);
		for (unsigned i = 0; i < shown_inputs(graph, component); i++) {
			const struct subscription *edge = component->inputs[i];
			text.size = 0;
			add_edge(&text, edge);
			printf("\t\"%s\" -> \"%s\" [label=\"", edge->source->name, component->name);
			print_dot_text(gale_buffer_string(&text));
			printf("\"%s]\n", edge->drop ? ", style=dashed" : "");
		}
	}
	puts("}");
}

static int check(const cli_call *call)
{
	if (!cli_input_check_kind(call, 1))
		return CLI_USAGE;
	gale_topology *topology = cli_load(call);
	struct plan plan = { 0 };
	bool valid = gale_check(topology) && plan_make(topology, NULL, &plan);
	if (!valid) {
		fprintf(stderr, "gale: %s\n", gale_error(topology));
	} else if (cli_flag(call, "dot")) {
		print_dot(&topology->graph);
	} else {
		print_graph(&topology->graph);
		plan_print(topology, &plan, stdout);
		print_remarks(&topology->graph);
	}
	plan_free(&plan);
	gale_topology_free(topology);
	return valid ? CLI_OK : CLI_USAGE;
}

static const cli_option options[] = {
	{ "dot", NULL, "print the graph for Graphviz instead" },
	{ 0 },
};

CLI_VERB(check, .section = CLI_WRITE, .summary = "validate a topology file and show its placement",
	 .arguments = "TOPOLOGY.yaml|NAME [" CLI_FLOW_INPUT_USAGE "]", .min_arguments = 1,
	 .max_arguments = CLI_ANY,
	 .description =
		 "Validates a topology without running it. Prints each component with the "
		 "fields that it is sent, then the lcore of each task and the reason. It takes "
		 "the options of `gale run`, and loads the topology's plugins.",
	 .options = CLI_OPTIONS(cli_input_options, cli_collect_options, cli_format_options,
				cli_set_options, cli_secret_options, options, cli_run_options),
	 .examples =
		 CLI_EXAMPLES({ "check alarm.yaml --set ports=eth1 --cores 2-5" },
			      { "check alarm.yaml --set ports=eth1 --dot | dot -Tsvg >alarm.svg" }),
	 .run = check);
