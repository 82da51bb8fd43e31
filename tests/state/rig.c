// SPDX-License-Identifier: BSD-3-Clause
// The spout and sink of the test rig.
#include "tests/state/rig.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/value.h>

#include "control/worker/worker.h"

void lines_add(struct lines *lines, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *line;
	if (vasprintf(&line, format, arguments) < 0)
		abort();
	va_end(arguments);
	GALE_APPEND(lines->items, lines->count, line);
}

static int compare_lines(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

void lines_sort(struct lines *lines)
{
	if (lines->count)
		qsort(lines->items, lines->count, sizeof(char *), compare_lines);
}

void lines_free(struct lines *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		free(lines->items[i]);
	free(lines->items);
}

void lines_expect(const struct lines *found, const struct lines *expected, const char *context)
{
	size_t same = 0;
	while (same < MIN(found->count, expected->count) &&
	       strcmp(found->items[same], expected->items[same]) == 0)
		same++;
	cr_assert(same == found->count && same == expected->count,
		  "%s\nline %zu is  %s\nexpected     %s", context, same,
		  same < found->count ? found->items[same] : "missing",
		  same < expected->count ? expected->items[same] : "none");
}

gale_text rig_word(unsigned number)
{
	static const char letters[] = "the-quick-brown-fox-jumps-over-the-lazy-dog-again-and-again";
	return (gale_text){ letters + number % 7, number % 41 };
}

static size_t turns(const struct rig *rig)
{
	return howmany(rig->count, RIG_TURN);
}

int64_t rig_watermark(const struct rig *rig, size_t event)
{
	return rig->watermarks[event / RIG_TURN];
}

static gale_step linger(gale_task *task, struct rig *rig)
{
	if (!rig->linger_for)
		return GALE_DONE;
	gale_advance(task, (gale_time){ rig->linger_at });
	return rig->rows_out < rig->linger_for ? GALE_IDLE : GALE_DONE;
}

struct player {
	size_t turns;
	bool waiting;
};

static gale_step play(gale_task *task)
{
	struct rig *rig = gale_argument(task);
	struct player *player = gale_state(task);
	size_t turn = player->turns * gale_task_count(task) + gale_task_index(task);
	if (rig->rebalance_to && turn >= turns(rig) / 2 && !rig->rebalanced) {
		rig->halfway += !player->waiting;
		player->waiting = true;
		return GALE_IDLE;
	}
	player->turns++;
	if (turn >= turns(rig))
		return linger(task, rig);

	int64_t watermark = rig->watermarks[turn];
	if (turn && (!rig->uses_behind || gale_clock() % 3 == 0))
		gale_advance(task, (gale_time){ watermark });
	gale_anchor anchor = rig->tracked ? gale_track(task, turn) : GALE_UNANCHORED;
	gale_out out = gale_out_begin(task, 0);
	for (size_t i = turn * RIG_TURN; i < MIN((turn + 1) * RIG_TURN, rig->count); i++) {
		struct event event = rig->events[i];
		if (rig->uses_behind && event.time.ns < watermark)
			event.behind = (uint64_t)watermark - (uint64_t)event.time.ns;
		GALE_EMIT(&out, anchor, event);
	}
	gale_out_end(&out);
	return GALE_BUSY;
}

static void ack(gale_task *task, uint64_t turn)
{
	struct rig *rig = gale_argument(task);
	rig->acks[turn]++;
	size_t events = MIN(RIG_TURN, rig->count - turn * RIG_TURN);
	if (atomic_fetch_add(&rig->events_acked, events) + events > rig->counted)
		rig->acked_early = true;
}

static void fail(gale_task *task, uint64_t turn, gale_failure why)
{
	(void)turn, (void)why;
	((struct rig *)gale_argument(task))->failed = true;
}

#define FIELDS_BESIDES_TIME                                                                        \
	GALE_FIELD(struct event, behind, .role = GALE_ROLE_BEHIND),                                \
		GALE_FIELD(struct event, address), GALE_FIELD(struct event, word),                 \
		GALE_FIELD(struct event, size), GALE_FIELD(struct event, port),                    \
		GALE_FIELD(struct event, small), GALE_FIELD(struct event, delta),                  \
		GALE_FIELD(struct event, real), GALE_FIELD(struct event, other)

static const gale_field timed[] = { GALE_FIELD(struct event, time, .event_time = true),
				    FIELDS_BESIDES_TIME };
static const gale_field untimed[] = { GALE_FIELD(struct event, time), FIELDS_BESIDES_TIME };

static bool declare_sink(gale_node *node, void *options)
{
	(void)options;
	gale_use_all(node);
	return gale_declare_key(node, NULL, (gale_list){ 0 });
}

static void format_field(gale_buffer *line, const gale_field *field, const void *row)
{
	const void *value = gale_field_in(row, field);
	if (field->kind == GALE_TIME)
		gale_buffer_printf(line, "%" PRId64, *(const int64_t *)value);
	else if (field->kind == GALE_DOUBLE)
		gale_buffer_printf(line, "%.12g", *(const double *)value);
	else
		gale_format_text(line, field->kind, value);
}

static unsigned collect(gale_task *task, const void *rows, unsigned count)
{
	struct rig *rig = gale_argument(task);
	const int64_t *watermark = gale_state(task);
	const gale_schema *schema = gale_input(task);
	const gale_field *counted = gale_schema_find(schema, "count");
	const gale_field *time = gale_schema_event_time(schema);
	const gale_field *late = gale_schema_find(schema, "late");
	gale_buffer line = { 0 };
	for (unsigned i = 0; i < count; i++, line.size = 0) {
		const char *row = (const char *)rows + i * schema->size;
		for (unsigned f = 0; f < schema->count; f++) {
			if (schema->fields[f].role >= GALE_MARK_PARTIAL)
				continue; // test_time.py covers those marks
			gale_buffer_add(&line, " ", f > 0);
			format_field(&line, &schema->fields[f], row);
		}
		lines_add(&rig->output, "%s", gale_buffer_string(&line));
		rig->counted += counted ? *(const uint64_t *)gale_field_in(row, counted) : 0;
		if (time && *watermark && *(const int64_t *)gale_field_in(row, time) < *watermark &&
		    !(late && row[late->offset]))
			rig->out_of_time = true;
	}
	gale_buffer_free(&line);
	rig->rows_out += count;
	return count;
}

static void note_watermark(gale_task *task, gale_time time)
{
	*(int64_t *)gale_state(task) = time.ns;
}

GALE_BOLT(collector, .traits = GALE_UNORDERED, .state_size = sizeof(int64_t),
	  .declare = declare_sink, .execute = collect, .watermark = note_watermark);

// Where there are fewer CPUs than lcores, they share them.
static void choose_cores(struct rig *rig)
{
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	gale_buffer list = { 0 };
	for (unsigned cpu = 0, chosen = 0; chosen < rig->lcores; cpu = (cpu + 1) % CPU_SETSIZE)
		if (CPU_ISSET(cpu, &allowed))
			gale_buffer_printf(&list, "%s%u", chosen++ ? "," : "", cpu);
	gale_configure(rig->topology, "cores", gale_buffer_string(&list));
	gale_buffer_free(&list);
}

void rig_begin(struct rig *rig)
{
	rig->lcores = MAX(rig->lcores, 1);
	rig->acks = gale_alloc(turns(rig) + 1, sizeof(*rig->acks));
	rig->watermarks = gale_alloc(turns(rig) + 1, sizeof(*rig->watermarks));
	int64_t watermark = INT64_MIN;
	for (size_t i = 0; i < rig->count; i++) {
		if (i % RIG_TURN == 0)
			rig->watermarks[i / RIG_TURN] = watermark;
		watermark = MAX(watermark, rig->events[i].time.ns - rig->lateness);
	}

	static gale_type player;
	player = (gale_type){
		.name = "player",
		.traits = (rig->tracked ? GALE_TRACKED : 0) | (rig->live ? GALE_LIVE : 0),
		.output = { rig->no_event_time ? untimed : timed, GALE_COUNT(timed),
			    sizeof(struct event) },
		.state_size = sizeof(struct player),
		.next = play,
		.ack = ack,
		.fail = fail,
	};
	char *name = gale_sprintf("rig%d", getpid());
	rig->topology = gale_topology_new(name);
	free(name);
	choose_cores(rig);
	gale_node *spout = gale_add(rig->topology, rig->last = "events", &player);
	gale_set(spout, "parallelism", gale_show(GALE_U32, &rig->lcores).text);
	gale_set_argument(spout, rig);
}

void rig_add(struct rig *rig, const char *type, const char *options)
{
	const char *name = strcmp(rig->last, "events") == 0 ? "first" : "second";
	gale_node *bolt = gale_add_named(rig->topology, name, type);
	GALE_FROM(bolt, rig->last);
	rig->last = name;

	char *copy = gale_strdup(options);
	for (char *value, *rest = copy; (value = strsep(&rest, ";"));) {
		char *key = strsep(&value, "="), *option = strsep(&key, ".");
		if (key)
			gale_set_entry(bolt, option, key, value);
		else if (value)
			gale_set(bolt, option, value);
	}
	free(copy);
}

static void rebalance_halfway(struct rig *rig, gale_worker *worker)
{
	while (rig->halfway < rig->lcores)
		usleep(100);
	const char *refusal = worker_rebalance(worker, "first", rig->rebalance_to);
	cr_assert_null(refusal, "%s", refusal);
	rig->rebalanced = true;
}

bool rig_run(struct rig *rig)
{
	gale_node *sink = gale_add(rig->topology, "sink", &collector_bolt);
	gale_set_argument(sink, rig);
	GALE_FROM(sink, rig->last);

	gale_worker *worker = gale_start(rig->topology);
	if (worker && rig->rebalance_to)
		rebalance_halfway(rig, worker);
	bool good = worker && gale_wait(worker);
	if (!good)
		rig->error = gale_strdup(gale_error(rig->topology));
	if (worker)
		gale_worker_free(worker);
	gale_topology_free(rig->topology);

	cr_assert_not(rig->out_of_time, "a row came behind the output's watermark");
	size_t acked_once = 0;
	for (size_t turn = 0; turn < turns(rig); turn++)
		acked_once += rig->acks[turn] == 1;
	cr_assert(!good || !rig->tracked || (acked_once == turns(rig) && !rig->failed));
	return good;
}

void rig_free(struct rig *rig)
{
	lines_free(&rig->output);
	free(rig->acks);
	free(rig->watermarks);
	free(rig->error);
}
