// SPDX-License-Identifier: BSD-3-Clause
// Aggregates over windows, on one to four lcores, against a model that sorts and counts.
#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/value.h>

#include "tests/state/random.h"
#include "tests/state/rig.h"

#define SLIDE (10 * GALE_MICROSECOND)

static const char *const keyings[] = {
	"",
	"by=port",
	"by=small;by=port",
	"by=port;by=address",
	"by=word",
	"by=other;by=port;by=word",
};

static const char computed[] =
	"compute.count=count;compute.bytes=sum(size);compute.net=sum(delta);"
	"compute.low=min(delta);compute.last=max(time);compute.bits=or(port);"
	"compute.high=max(delta);compute.real=sum(real);compute.least=min(real);compute.mean=mean("
	"size);"
	"compute.median=quantile(small, 0.5);compute.kinds=distinct(small)";

struct scenario {
	unsigned keying;
	int64_t span; // slides in a window; 0 for the whole input
};

// An event's part in one output row.
struct share {
	char *group; // all that tells the row from others
	char *key;
	int64_t window;
	bool late;
	const struct event *event;
};

static struct event *make_events(uint64_t *random, size_t count)
{
	struct event *events = gale_alloc(count, sizeof(*events));
	unsigned keys = 1 << random_below(random, 12), pace = 1 << random_below(random, 13);
	int64_t now = -20 * SLIDE;
	for (size_t i = 0; i < count; i++) {
		now += random_below(random, 1000) ? random_below(random, pace)
						  : 1000000 * GALE_SECOND;
		unsigned key = random_below(random, keys);
		events[i] = (struct event){
			.time.ns = now -
				   (random_below(random, 10) ? 0 : random_below(random, 9 * SLIDE)),
			.address = gale_ip4(&(uint32_t){ key / 3 }),
			.port = key,
			.word = rig_word(key),
			.other = rig_word(random_below(random, 3)),
			.size = random_next(random),
			.small = random_below(random, 20),
			.delta = (int32_t)random_next(random),
			.real = (double)random_below(random, 1000) / 8 - 50,
		};
	}
	return events;
}

static char *key_of(unsigned keying, const struct event *e)
{
	int word = (int)e->word.size, other = (int)e->other.size;
	switch (keying) {
	case 0:
		return gale_strdup("");
	case 1:
		return gale_sprintf("%u ", e->port);
	case 2:
		return gale_sprintf("%u %u ", e->small, e->port);
	case 3:
		return gale_sprintf("%u %s ", e->port, gale_show(GALE_IP, &e->address).text);
	case 4:
		return gale_sprintf("%.*s ", word, e->word.data);
	default:
		return gale_sprintf("%.*s %u %.*s ", other, e->other.data, e->port, word,
				    e->word.data);
	}
}

static int64_t slide_of(int64_t time)
{
	return time >= 0 ? time / SLIDE : -(-(time + 1) / SLIDE) - 1;
}

static int compare_shares(const void *left, const void *right)
{
	return strcmp(((const struct share *)left)->group, ((const struct share *)right)->group);
}

static void add_model_row(struct lines *rows, struct scenario scenario, const struct share *shares,
			  size_t count)
{
	uint64_t bytes = 0;
	int64_t net = 0, low = INT64_MAX, high = INT64_MIN, last = INT64_MIN;
	double real = 0, least = 1e9;
	unsigned bits = 0, smalls[256] = { 0 }, kinds = 0, median = 0;
	for (size_t i = 0; i < count; i++) {
		const struct event *event = shares[i].event;
		bytes += event->size;
		net += event->delta;
		low = MIN(low, event->delta);
		high = MAX(high, event->delta);
		last = MAX(last, event->time.ns);
		bits |= event->port;
		real += event->real;
		least = MIN(least, event->real);
		kinds += !smalls[event->small]++;
	}
	for (size_t seen = smalls[0]; 2 * seen < count;)
		seen += smalls[++median];

	char *values = gale_sprintf("%s%zu %" PRIu64 " %" PRId64 " %" PRId64 " %" PRId64
				    " %u %" PRId64 " %.12g %.12g %.12g %u %u",
				    shares->key, count, bytes, net, low, last, bits, high, real,
				    least, (double)bytes / (double)count, median, kinds);
	if (scenario.span)
		lines_add(rows, "%" PRId64 " %s %s", shares->window * SLIDE, values,
			  shares->late ? "true" : "false");
	else
		lines_add(rows, "%s", values);
	free(values);
}

static struct lines model(const struct rig *rig, struct scenario scenario)
{
	struct share *shares = NULL;
	size_t count = 0;
	for (size_t i = 0; i < rig->count; i++) {
		int64_t own = scenario.span ? slide_of(rig->events[i].time.ns) : 0;
		int64_t arrival = slide_of(rig_watermark(rig, i));
		for (int64_t window = own - MAX(scenario.span, 1) + 1; window <= own; window++) {
			bool late = scenario.span && window + scenario.span <= arrival;
			char *key = key_of(scenario.keying, &rig->events[i]);
			char *group =
				gale_sprintf("%" PRId64 " %d %" PRId64 " %" PRId64 " %s", window,
					     late, late ? arrival : 0, late ? own : 0, key);
			GALE_APPEND(shares, count,
				    (struct share){ group, key, window, late, &rig->events[i] });
		}
	}
	struct lines rows = { 0 };
	qsort(shares, count, sizeof(*shares), compare_shares);
	for (size_t end, first = 0; first < count; first = end) {
		for (end = first; end < count && !compare_shares(&shares[first], &shares[end]);)
			end++;
		add_model_row(&rows, scenario, shares + first, end - first);
	}
	for (size_t i = 0; i < count; i++) {
		free(shares[i].group);
		free(shares[i].key);
	}
	free(shares);
	lines_sort(&rows);
	return rows;
}

static void agree_with_model(uint64_t seed)
{
	uint64_t random = seed;
	struct scenario scenario = { seed % GALE_COUNT(keyings),
				     (int64_t[]){ 0, 1, 1, 2, 5 }[seed % 5] };
	struct rig rig = {
		.count = 1 + random_below(&random, 4000),
		.lcores = 1 + random_below(&random, 4),
		.lateness = random_below(&random, 4) * SLIDE,
		.tracked = random_below(&random, 3) == 0,
		.uses_behind = random_below(&random, 2),
		.rebalance_to = random_below(&random, 2) * random_below(&random, 5),
	};
	struct event *events = make_events(&random, rig.count);
	rig.events = events;
	rig_begin(&rig);
	if (random_below(&random, 2)) {
		gale_configure(rig.topology, "ring", "2");
		gale_configure(rig.topology, "batch", "7");
	}
	char *window = gale_sprintf("slide=10us;window=%" PRId64 "0us", scenario.span);
	char *options =
		gale_sprintf("%s;%s;%s;parallelism=%u", keyings[scenario.keying], computed,
			     scenario.span ? window : "", 1 + random_below(&random, rig.lcores));
	char *context = gale_sprintf("seed %" PRIu64 ", %u lcores: %s", seed, rig.lcores, options);
	rig_add(&rig, "aggregate", options);
	cr_assert(rig_run(&rig), "%s: %s", context, rig.error);
	cr_assert_not(rig.acked_early, "%s", context);

	struct lines expected = model(&rig, scenario);
	lines_sort(&rig.output);
	lines_expect(&rig.output, &expected, context);
	lines_free(&expected);
	rig_free(&rig);
	free(events), free(window), free(options), free(context);
}

Test(windows, random_aggregates_agree_with_a_model)
{
	const char *more = getenv("GALE_TEST_SEEDS");
	for (uint64_t seed = 0; seed < (more ? strtoull(more, NULL, 10) : 60); seed++)
		agree_with_model(seed);
}

// Runs the same bolts on one to four lcores, and returns the sorted output that they all gave.
static struct lines same_on_any_cores(struct rig base, const char *memory, const char *first,
				      const char *second)
{
	struct lines one = { 0 };
	for (base.lcores = 1; base.lcores <= 4; base.lcores++) {
		struct rig rig = base;
		rig_begin(&rig);
		gale_configure(rig.topology, "memory", memory);
		rig_add(&rig, "aggregate", first);
		if (second)
			rig_add(&rig, "aggregate", second);
		cr_assert(rig_run(&rig), "%s", rig.error);
		lines_sort(&rig.output);
		if (base.lcores == 1) {
			one = rig.output;
			rig.output = (struct lines){ 0 };
		} else {
			lines_expect(&rig.output, &one, first);
		}
		rig_free(&rig);
	}
	return one;
}

Test(windows, sketches_and_real_sums_are_the_same_on_any_cores)
{
	enum { COUNT = 100000 };
	uint64_t random = 1;
	struct event *events = gale_alloc(COUNT, sizeof(*events));
	for (size_t i = 0; i < COUNT; i++)
		events[i] = (struct event){ .port = __builtin_ctzll(random_next(&random)),
					    .size = random_next(&random),
					    .real = 1e9 / (int32_t)random_next(&random) };
	struct lines rows =
		same_on_any_cores((struct rig){ .events = events, .count = COUNT }, "256M",
				  "by=port;compute.a=distinct(size);compute.b=distinct(real, port);"
				  "compute.c=quantile(real, 0.9);compute.d=sum(real)",
				  NULL);
	cr_assert_gt(rows.count, 10);
	lines_free(&rows);
	free(events);
}

// The keys seldom repeat and the budget is small, so the first stage both fills and is bypassed.
Test(windows, a_first_stage_that_does_not_reduce_changes_nothing)
{
	enum { COUNT = 120000 };
	uint64_t random = 2;
	struct event *events = gale_alloc(COUNT, sizeof(*events));
	for (size_t i = 0; i < COUNT; i++)
		events[i] = (struct event){ .time.ns = (int64_t)i - (i % 97 ? 0 : 30000),
					    .size = random_below(&random, 20000),
					    .word = rig_word(i % 2 * 30),
					    .real = (double)i / 3 };
	struct lines rows = same_on_any_cores(
		(struct rig){ .events = events, .count = COUNT, .tracked = true }, "20M",
		"by=size;by=word;window=20us;compute.count=count;compute.a=distinct(time);"
		"compute.b=mean(real);compute.c=quantile(real, 0.5)",
		NULL);
	cr_assert_gt(rows.count, COUNT / 2);
	lines_free(&rows);
	free(events);
}

Test(windows, the_peak_of_each_second_is_two_aggregates)
{
	struct event events[3000];
	for (int64_t i = 0; i < 3000; i++) {
		// A packet a millisecond, but for a burst of 5, 6 and 7 in the middle of each
		// second.
		int64_t burst = i % 1000 - 500;
		int64_t millisecond = burst >= 0 && burst < 5 + i / 1000 ? i - burst : i;
		events[i] =
			(struct event){ .time.ns = millisecond * GALE_MILLISECOND, .size = 100 };
	}
	events[2999].time.ns = 0;
	struct lines rows = same_on_any_cores(
		(struct rig){ .events = events, .count = 3000 }, "256M",
		"by=port;window=100us;compute.bytes=sum(size);compute.speed=rate(size)",
		"window=1s;compute.peak=max(speed);compute.all=sum(bytes)");
	char *expected[] = { "0 1000000 100 true", "0 5000000 100000 false",
			     "1000000000 6000000 100000 false", "2000000000 7000000 99900 false" };
	lines_expect(&rows, &(struct lines){ expected, GALE_COUNT(expected) }, "peaks");
	lines_free(&rows);
}

Test(windows, a_late_tuple_is_acked_once_and_is_in_the_totals)
{
	struct event events[3 * RIG_TURN];
	for (int64_t i = 0; i < 3 * RIG_TURN; i++)
		events[i] = (struct event){ .time.ns = i / RIG_TURN * GALE_SECOND };
	events[3 * RIG_TURN - 1].time.ns = 5;
	struct lines rows = same_on_any_cores(
		(struct rig){ .events = events, .count = GALE_COUNT(events), .tracked = true },
		"256M", "window=1s", NULL);
	char *expected[] = { "0 1 true", "0 50 false", "1000000000 50 false",
			     "2000000000 49 false" };
	lines_expect(&rows, &(struct lines){ expected, GALE_COUNT(expected) }, "late");
	lines_free(&rows);
}

Test(windows, times_at_the_ends_of_their_range_are_counted)
{
	struct event events[] = { { .time.ns = INT64_MIN },
				  { .time.ns = INT64_MAX },
				  { .time.ns = -1 } };
	struct rig rig = { .events = events, .count = GALE_COUNT(events) };
	rig_begin(&rig);
	rig_add(&rig, "aggregate", "window=2s;slide=1s");
	cr_assert(rig_run(&rig), "%s", rig.error);
	cr_assert_eq(rig.counted, 6);
	rig_free(&rig);
}

// The spout does not end until a window has closed.
Test(windows, without_event_time_the_clock_closes_them)
{
	static const struct event events[2 * RIG_TURN];
	for (unsigned lcores = 1; lcores <= 2; lcores++) {
		struct rig rig = { .events = events,
				   .count = GALE_COUNT(events),
				   .lcores = lcores,
				   .no_event_time = true,
				   .live = true,
				   .linger_for = 1 };
		int64_t start = gale_now().ns;
		rig_begin(&rig);
		rig_add(&rig, "aggregate", "by=port;window=20ms");
		cr_assert(rig_run(&rig), "%s", rig.error);
		cr_assert_eq(rig.counted, rig.count);
		int64_t window = strtoll(rig.output.items[0], NULL, 10);
		cr_assert(window > start - 20 * GALE_MILLISECOND && window < gale_now().ns);
		cr_assert_eq(window % (20 * GALE_MILLISECOND), 0);
		rig_free(&rig);
	}
}

Test(windows, a_sum_past_64_bits_fails_the_run)
{
	const struct event events[] = { { .behind = UINT64_MAX }, { .behind = 1 } };
	struct rig rig = { .events = events, .count = GALE_COUNT(events) };
	rig_begin(&rig);
	rig_add(&rig, "aggregate", "compute.all=sum(behind)");
	cr_assert_not(rig_run(&rig));
	cr_assert(strstr(rig.error, "past 64 bits"), "%s", rig.error);
	rig_free(&rig);
}

Test(windows, mistakes_are_refused_by_name)
{
	static const char *const cases[][2] = {
		{ "by=prot", "did you mean \"port\"" },
		{ "by=port;by=port", "named twice" },
		{ "compute.a=sun(size)", "did you mean \"sum\"" },
		{ "compute.a=sum(word)", "sum needs a number, but \"word\" is text" },
		{ "compute.a=sum", "expected sum(FIELD)" },
		{ "compute.a=sum(size) * 8", "do arithmetic on results in a project" },
		{ "compute.a=quantile(size", "lacks its" },
		{ "compute.a=quantile(size, 99)", "a fraction from 0 to 1" },
		{ "compute.a=distinct(port,port,port,port,port,port,port,port,port,port)",
		  "up to 8" },
		{ "compute.a=rate", "needs a window" },
		{ "by=port;compute.port=count", "two fields named \"port\"" },
		{ "idle=1s;compute.reason=count", "two fields named \"reason\"" },
		{ "window=1s;idle=1s", "cannot be combined" },
		{ "slide=1s", "needs a window" },
		{ "window=10s;slide=3s", "whole number of slides" },
		{ "window=1s;slide=2s", "whole number of slides" },
		{ "window=1h;slide=1ms", "at most 4096" },
	};
	for (size_t i = 0; i < 2 * GALE_COUNT(cases); i++) {
		struct rig rig = { .lcores = 1 + i % 2 };
		rig_begin(&rig);
		rig_add(&rig, "aggregate", cases[i / 2][0]);
		cr_assert_not(rig_run(&rig), "%s", cases[i / 2][0]);
		cr_assert(strstr(rig.error, cases[i / 2][1]), "%s", rig.error);
		cr_assert_not(strstr(rig.error, "partial"), "%s", rig.error);
		rig_free(&rig);
	}
}
