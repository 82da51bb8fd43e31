// SPDX-License-Identifier: BSD-3-Clause
// A printed topology loads to the same topology, whatever text it holds.
#include <criterion/criterion.h>
#include <stdlib.h>

#include "control/topology/topology.h"
#include "control/topology/yaml/load.h"
#include "control/topology/yaml/write.h"

static char *printed(gale_topology *topology)
{
	char *text;
	size_t size;
	FILE *file = open_memstream(&text, &size);
	cr_assert(topology_write_yaml(topology, file), "%s", gale_error(topology));
	fclose(file);
	return text;
}

Test(yaml, round_trip)
{
	static const char *const awkward[] = {
		"",     "null",  "~",     "${x}",   "$${x}", "a: b", "[a, b]", " # c",
		"a\nb", "*star", "!bang", "f(a, b", "- x",   "\"'",  "é\t",    "<<",
	};
	gale_topology *built = gale_topology_new("round");
	gale_configure(built, "timeout", "5s");
	gale_node *in = gale_add_named(built, "in", "packets");
	gale_node *out = gale_add_named(built, "out", "project");
	for (size_t i = 0; i < GALE_COUNT(awkward); i++) {
		gale_set(in, "input", awkward[i]);
		gale_set_entry(out, "compute", awkward[i], awkward[i]);
	}
	GALE_FROM(out, "in");
	GALE_FROM(out, "in", .stream = "s", .grouping = "fields", .fields = "a,b", .drop = true);

	char *text = printed(built);
	gale_topology *loaded =
		topology_load_text("t.yaml", text, strlen(text), &(load_options){ 0 });
	char *again = printed(loaded);
	cr_assert_str_eq(text, again);
	for (size_t i = 0; i < GALE_COUNT(awkward); i++) {
		cr_expect_str_eq(loaded->nodes[0]->raw_options.items[i].value, awkward[i]);
		cr_expect_str_eq(loaded->nodes[1]->raw_options.items[i].key, awkward[i]);
	}
	cr_assert(loaded->nodes[1]->source_count == 2 && loaded->nodes[1]->sources[1].written.drop);
	free(text);
	free(again);
	gale_topology_free(built);
	gale_topology_free(loaded);
}

Test(yaml, secrets_become_parameters)
{
	gale_topology *built = gale_topology_new("hook");
	gale_set(gale_add_named(built, "in", "packets"), "input", "a.pcap");
	gale_node *out = gale_add_named(built, "out", "webhook");
	GALE_FROM(out, "in");
	gale_set(out, "url", "http://127.0.0.1/token");
	gale_set_entry(out, "headers", "A", "token");
	gale_set_entry(out, "headers", "B", "token");
	char *text = printed(built);
	cr_expect_str_eq(text, "name: hook\n"
			       "parameters:\n  out_url: null\n  out_headers: null\n"
			       "spouts:\n  in:\n    type: packets\n    input: [a.pcap]\n"
			       "bolts:\n  out:\n    type: webhook\n    from: in\n"
			       "    url: \"${out_url}\"\n    headers: \"${out_headers}\"\n");
	free(text);
	gale_topology_free(built);
}
