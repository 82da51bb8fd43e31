// SPDX-License-Identifier: BSD-3-Clause
// DRPC with a fan-out: how many people follow someone who posted a URL?
//
//	reach apps/examples/reach-posts.txt apps/examples/reach-follows.txt [ADDRESS:PORT]
//	gale drpc reach example.org/gale
//
// Each file has two words a line: a URL and who posted it; a person and one of their followers.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <gale/gale.h>

struct reach_edge {
	char *from, *to;
};

struct reach_graph {
	struct reach_edge *edges; // sorted by `from`
	size_t count;
};

struct reach_options {
	const char *file;
};

// Input and output have the same fields, so that one neighbours bolt can follow another.
struct step {
	uint64_t request;
	gale_text args;
};

static int compare_edges(const void *left, const void *right)
{
	return strcmp(((const struct reach_edge *)left)->from,
		      ((const struct reach_edge *)right)->from);
}

static bool load_graph(gale_task *task)
{
	const struct reach_options *options = gale_options(task);
	struct reach_graph *graph = gale_shared(task);
	FILE *file = fopen(options->file, "re");
	if (!file)
		return gale_abort(task, "cannot read %s: %s", options->file, strerror(errno));
	struct reach_edge edge;
	int words;
	while ((words = fscanf(file, "%ms %ms", &edge.from, &edge.to)) == 2)
		GALE_APPEND(graph->edges, graph->count, edge);
	fclose(file);
	if (graph->count)
		qsort(graph->edges, graph->count, sizeof edge, compare_edges);
	if (words == 1)
		free(edge.from);
	return words != 1 || gale_abort(task, "%s: expected two words a line", options->file);
}

static void free_graph(gale_task *task)
{
	struct reach_graph *graph = gale_shared(task);
	for (size_t i = 0; i < graph->count; i++) {
		free(graph->edges[i].from);
		free(graph->edges[i].to);
	}
	free(graph->edges);
}

static int compare_name(const char *name, gale_text wanted)
{
	size_t size = strlen(name);
	int order = memcmp(name, wanted.data, size < wanted.size ? size : wanted.size);
	return order ? order : (size > wanted.size) - (size < wanted.size);
}

static size_t first_edge(const struct reach_graph *graph, gale_text from)
{
	size_t low = 0, high = graph->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_name(graph->edges[middle].from, from) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static unsigned neighbours(gale_task *task, const void *rows, unsigned count)
{
	const struct reach_graph *graph = gale_shared(task);
	const struct step *steps = rows;
	gale_out out = gale_out_begin(task, 0);
	unsigned i = 0;
	for (; i < count && !gale_out_blocked(&out); i++) {
		for (size_t e = first_edge(graph, steps[i].args);
		     e < graph->count && compare_name(graph->edges[e].from, steps[i].args) == 0;
		     e++) {
			const char *to = graph->edges[e].to;
			GALE_EMIT(&out, i, (struct step){ steps[i].request, { to, strlen(to) } });
		}
	}
	gale_out_end(&out);
	return i;
}

static const gale_option option_table[] = {
	GALE_OPTION(struct reach_options, file, TEXT, "the edges, two words a line",
		    .required = true),
};

GALE_BOLT(neighbours, .traits = GALE_REPLICATED | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct reach_options, option_table),
	  .input = GALE_FIELDS(struct step, request, args),
	  .output = GALE_FIELDS(struct step, request, args),
	  .shared_size = sizeof(struct reach_graph), .setup = load_graph, .teardown = free_graph,
	  .execute = neighbours);

int main(int argc, char **argv)
{
	if (argc < 3 || argc > 4) {
		fputs("usage: reach POSTS FOLLOWS [ADDRESS:PORT]\n", stderr);
		return 2;
	}
	gale_topology *topology = gale_topology_new("reach");
	gale_node *calls = gale_add_named(topology, "calls", "drpc");
	gale_set(calls, "functions", "reach");
	if (argc == 4)
		gale_set(calls, "listen", argv[3]);

	gale_node *posters = gale_add(topology, "posters", &neighbours_bolt);
	gale_set(posters, "file", argv[1]);
	GALE_FROM(posters, "calls");

	gale_node *followers = gale_add(topology, "followers", &neighbours_bolt);
	gale_set(followers, "file", argv[2]);
	GALE_FROM(followers, "posters", .grouping = "shuffle");

	// Each task counts its share of the followers, once stage1 says that all have arrived.
	gale_node *distinct = gale_add_named(topology, "distinct", "drpc_collect");
	gale_set(distinct, "compute", "distinct");
	gale_set(distinct, "field", "args");
	gale_set(distinct, "partial", "true");
	gale_set(distinct, "parallelism", "4");
	GALE_FROM(distinct, "followers", .fields = "request,args");
	GALE_FROM(distinct, "calls", .stream = "stage1", .grouping = "all");

	gale_node *total = gale_add_named(topology, "total", "drpc_collect");
	gale_set(total, "compute", "sum");
	gale_set(total, "field", "part");
	GALE_FROM(total, "distinct");
	GALE_FROM(total, "calls", .stream = "stage2");

	GALE_FROM(gale_add_named(topology, "reply", "drpc_return"), "total");
	return gale_run(topology);
}
