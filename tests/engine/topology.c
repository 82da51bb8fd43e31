// SPDX-License-Identifier: BSD-3-Clause
// What gale_check refuses, and the layouts that it makes.
#include "tests/engine/checks.h"

static struct feed feed;
static struct probe probe;

static const char *check(gale_topology *topology)
{
	gale_check(topology);
	return finish(topology, NULL);
}

static const char *check_source(gale_source source)
{
	gale_topology *topology = topology_on(1);
	add_feed(topology, "feed", &feed);
	topology_at(topology, "t.yaml:7");
	gale_subscribe(add_probe(topology, "bolt", &probe, NULL), &source);
	return check(topology);
}

Test(topology, a_bad_subscription_is_named_with_its_place)
{
	expect_error(check_source((gale_source){ "fed" }),
		     "t.yaml:7: bolt: there is no component \"fed\"; did you mean \"feed\"?");
	expect_error(check_source((gale_source){ "feed", .stream = "other" }),
		     "feed has no stream \"other\"");
	expect_error(check_source((gale_source){ "feed", .fields = "kye" }),
		     "feed has no field \"kye\"; did you mean \"key\"?");
	expect_error(check_source((gale_source){ "feed", .grouping = "shufle" }),
		     "unknown grouping \"shufle\"; did you mean \"shuffle\"?");
	expect_error(check_source((gale_source){ "feed", .grouping = "fields" }), "needs fields");
	expect_error(check_source((gale_source){ "feed", .grouping = "all", .fields = "key" }),
		     "takes no fields");
}

Test(topology, a_cycle_is_spelled_out)
{
	gale_topology *topology = topology_on(1);
	add_feed(topology, "feed", &feed);
	GALE_FROM(add_probe(topology, "a", &probe, "feed"), "c");
	add_probe(topology, "b", &probe, "a");
	add_probe(topology, "c", &probe, "b");
	expect_error(check(topology), "cycle: a -> b -> c -> a");
}

static unsigned take_all(gale_task *task, const void *rows, unsigned count)
{
	(void)task;
	(void)rows;
	return count;
}

struct text_value {
	gale_text value;
};

GALE_BOLT(textual, .input = GALE_FIELDS(struct text_value, value), .execute = take_all);

Test(topology, a_type_mismatch_names_both_kinds)
{
	gale_topology *topology = topology_on(1);
	add_feed(topology, "feed", &feed);
	GALE_FROM(gale_add(topology, "bolt", &textual_bolt), "feed");
	expect_error(check(topology), "it takes \"value\" as text, but feed emits it as u64");
}

static const char *check_option(const char *option, const char *value)
{
	gale_topology *topology = topology_on(1);
	gale_set(add_feed(topology, "feed", &feed), option, value);
	return run_to_end(topology);
}

Test(topology, a_bad_option_says_what_was_expected)
{
	expect_error(check_option("paralelism", "2"), "did you mean \"parallelism\"?");
	expect_error(check_option("parallelism", "two"), "must be a whole number, not \"two\"");
	expect_error(check_option("parallelism", "4097"), "must be at most 4096, not 4097");
	expect_error(check_option("tick", "5"), "must be a duration such as");
	expect_error(check_option("tick", "1ns"), "must be at least 1us");
	expect_error(check_option("pin", "1000"), "pinned to CPU 1000, which has no lcore");
}

Test(topology, a_chain_has_a_limit)
{
	for (unsigned length = 64; length <= 65; length++) {
		gale_topology *topology = topology_on(1);
		struct feed one = { .count = 1 };
		gale_node *last = add_feed(topology, "n0", &one);
		for (unsigned i = 1; i < length; i++)
			last = add_probe(topology, gale_node_sprintf(last, "n%u", i), &probe,
					 gale_node_name(last));
		if (length == 64)
			expect_success(run_to_end(topology));
		else
			expect_error(run_to_end(topology), "a chain of more than 64");
	}
	cr_assert_eq(probe.seen, 63);
}

struct wide {
	uint64_t first, second;
	gale_text third;
};

static gale_step nothing(gale_task *task)
{
	(void)task;
	return GALE_DONE;
}

static bool declare_adder(gale_node *node, void *options)
{
	(void)options;
	const unsigned stream = gale_declare_passthrough(node, NULL);
	return gale_declare_field(node, stream, (gale_field){ "flag", GALE_BOOL }) &&
	       gale_declare_field(node, stream, (gale_field){ "sum", GALE_U64 });
}

struct wanted {
	uint64_t sum, second;
};

GALE_SPOUT(wide, .traits = GALE_TRIMMED, .output = GALE_FIELDS(struct wide, first, second, third),
	   .next = nothing);
GALE_BOLT(adder, .declare = declare_adder, .execute = take_all);
GALE_BOLT(wanting, .input = GALE_FIELDS(struct wanted, sum, second), .execute = take_all);

Test(topology, use_reaches_upstream_through_a_passthrough)
{
	gale_topology *topology = topology_on(1);
	const gale_node *spout = gale_add(topology, "wide", &wide_spout);
	gale_node *adder = gale_add(topology, "adder", &adder_bolt);
	GALE_FROM(adder, "wide");
	GALE_FROM(gale_add(topology, "wanting", &wanting_bolt), "adder");
	cr_assert(gale_check(topology), "%s", gale_error(topology));

	const gale_schema *first = &spout->component.outputs[0].schema;
	cr_assert(first->size == 16 && first->fields[0].unused && !first->fields[1].unused &&
		  first->fields[2].unused);
	const gale_schema *second = &adder->component.outputs[0].schema;
	cr_assert(second->size == 32 && gale_schema_find(second, "sum")->offset == 24);
	cr_assert(adder->component.inputs[0]->same_layout && spout->component.order_matters);
	gale_topology_free(topology);
}

Test(topology, quantities_read_as_people_write_them)
{
	int64_t value;
	cr_assert(gale_parse_duration("1m30s", &value) && value == 90 * GALE_SECOND);
	cr_assert(gale_parse_duration("0.1 ms", &value) && value == 100000);
	cr_assert(gale_parse_size("1.5GiB", &value) && value == 3LL << 29);
	static const char *const bad[] = { "",    "s",        "-1s",          "1e3s",
					   "nan", "1 parsec", "999999999999d" };
	for (size_t i = 0; i < GALE_COUNT(bad); i++)
		cr_assert(!gale_parse_duration(bad[i], &value) && !gale_parse_size(bad[i], &value),
			  "%s", bad[i]);
}

Test(topology, a_histogram_is_within_three_percent)
{
	for (uint64_t value = 1; value >> HISTOGRAM_VALUE_BITS == 0; value += 1 + value / 97) {
		const uint64_t read = histogram_value(histogram_bucket(value));
		cr_assert(histogram_bucket(value) < HISTOGRAM_BUCKETS &&
			  (read > value ? read - value : value - read) <= value / 60);
	}
}

// Whether a file may be read in parts before a bolt with these traits, tasks and grouping, and then
// `print` with this value of `ordered`.
static bool is_read_in_parts(unsigned traits, const char *tasks, const char *grouping,
			     const char *ordered)
{
	gale_topology *topology = topology_on(2);
	const gale_node *spout = add_feed(topology, "feed", &feed);
	gale_type type = probe_type;
	type.traits = traits;
	gale_node *middle = gale_add(topology, "middle", &type);
	gale_set(middle, "parallelism", tasks);
	GALE_FROM(middle, "feed", .grouping = grouping,
		  .fields = strcmp(grouping, "fields") == 0 ? "key" : NULL);
	gale_node *print = gale_add_named(topology, "print", "print");
	GALE_FROM(print, "middle");
	if (ordered)
		gale_set(print, "ordered", ordered);
	cr_assert(gale_check(topology), "%s", gale_error(topology));
	const bool in_parts = !spout->component.order_matters;
	gale_topology_free(topology);
	return in_parts;
}

Test(topology, print_asks_for_no_order_that_a_grouping_has_already_lost)
{
	cr_assert(is_read_in_parts(GALE_UNORDERED, "2", "fields", NULL));
	cr_assert(is_read_in_parts(GALE_UNORDERED, "2", "shuffle", NULL));
	cr_assert_not(is_read_in_parts(GALE_UNORDERED, "2", "fields", "true"));
	cr_assert_not(is_read_in_parts(GALE_UNORDERED, "1", "fields", NULL));
	cr_assert_not(is_read_in_parts(GALE_UNORDERED, "2", "global", NULL));
	cr_assert_not(is_read_in_parts(0, "2", "fields", NULL));
}
