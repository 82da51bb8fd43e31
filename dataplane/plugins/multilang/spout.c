// SPDX-License-Identifier: BSD-3-Clause
// The shell_spout sends its child a turn of commands, and waits for a sync for each. A turn is any
// number of acks and then one command that may emit, so the child's next input is its task ids.
//
// It has no gale_feed, because the exchange is two-way: the child does its own replays, and waits
// for an answer to each emit that only the lcore can give.
#include <stdlib.h>
#include <sys/queue.h>

#include "shell.h"

#define IDLE_PAUSE GALE_MILLISECOND
#define FLUSH_LIMIT (2 * GALE_SECOND)
// Storm's JavaScript library does not answer activate and deactivate unless a script makes it.
#define ACTIVATION_LIMIT (200 * GALE_MILLISECOND)

enum { ACKS_PER_TURN = 256 };

// A message id as the child gave it. Its address is the tree's id.
struct shell_message_id {
	TAILQ_ENTRY(shell_message_id) link;
	uint64_t process; // the number of the child that gave it
	bool acked;
	char json[];
};

struct shell_spout_task {
	struct shell shell;
	TAILQ_HEAD(, shell_message_id) pending; // their trees are open
	TAILQ_HEAD(, shell_message_id) results; // acked or failed, and the child has yet to be told
	uint64_t process, emits_before;
	unsigned owed; // syncs
	bool active, told_active;
	bool asked_next; // this turn ends with "next"
	int64_t activation_until, pause_until, flush_until;
};

static void command(struct shell_spout_task *spout, const char *name, const char *id)
{
	gale_buffer_printf(&spout->shell.outgoing, "{\"command\":\"%s\",\"id\":%s}" MULTILANG_END,
			   name, id);
	spout->owed++;
}

// True if it was an ack, so that the turn may go on.
static bool send_result(struct shell_spout_task *spout)
{
	GALE_AUTO_FREE struct shell_message_id *id = TAILQ_FIRST(&spout->results);
	TAILQ_REMOVE(&spout->results, id, link);
	bool stale = id->process != spout->process, acked = id->acked;
	if (!stale)
		command(spout, acked ? "ack" : "fail", id->json);
	return stale || acked;
}

static void fill_output(struct shell *shell)
{
	struct shell_spout_task *spout = (struct shell_spout_task *)shell;
	int64_t now = gale_clock();
	if (spout->owed && spout->activation_until && now >= spout->activation_until)
		spout->owed = 0;
	if (spout->owed)
		return;
	spout->activation_until = 0;
	if (spout->told_active != spout->active) {
		spout->told_active = spout->active;
		command(spout, spout->active ? "activate" : "deactivate", "\"\"");
		spout->activation_until = now + ACTIVATION_LIMIT;
		gale_wake_after(shell->task, ACTIVATION_LIMIT);
		return;
	}
	while (!TAILQ_EMPTY(&spout->results))
		if (!send_result(spout) || spout->owed == ACKS_PER_TURN)
			return;
	if (!spout->active || !gale_track_room(shell->task))
		return;
	if (now < spout->pause_until) {
		gale_wake_after(shell->task, spout->pause_until - now);
		return;
	}
	command(spout, "next", "\"\"");
	spout->asked_next = true;
	spout->emits_before = shell->emits;
}

static void synced(struct shell *shell)
{
	struct shell_spout_task *spout = (struct shell_spout_task *)shell;
	if (!spout->owed || --spout->owed)
		return;
	if (spout->asked_next && shell->emits == spout->emits_before)
		spout->pause_until = shell->read_at + IDLE_PAUSE;
	spout->asked_next = false;
}

static gale_anchor anchor(struct shell *shell, const struct multilang_message *emit)
{
	struct shell_spout_task *spout = (struct shell_spout_task *)shell;
	if (!emit->id)
		return GALE_UNANCHORED;
	const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII;
	GALE_AUTO_FREE char *json = json_dumps(emit->id, flags);
	struct shell_message_id *id = gale_alloc(1, sizeof *id + strlen(json) + 1);
	id->process = spout->process;
	strcpy(id->json, json);
	TAILQ_INSERT_TAIL(&spout->pending, id, link);
	return gale_track(shell->task, (uintptr_t)id);
}

static uint64_t owed(const struct shell *shell)
{
	return ((const struct shell_spout_task *)shell)->owed;
}

// The next child is not told of this one's tuples, whose ids it would not know.
static void lost(struct shell *shell)
{
	struct shell_spout_task *spout = (struct shell_spout_task *)shell;
	spout->process++;
	spout->owed = 0;
	spout->told_active = false;
}

static void add_result(gale_task *task, uint64_t message_id, bool acked)
{
	struct shell_spout_task *spout = gale_state(task);
	struct shell_message_id *id = (struct shell_message_id *)(uintptr_t)message_id;
	TAILQ_REMOVE(&spout->pending, id, link);
	id->acked = acked;
	TAILQ_INSERT_TAIL(&spout->results, id, link);
	gale_wake(task);
}

static void ack(gale_task *task, uint64_t message_id)
{
	add_result(task, message_id, true);
}

static void fail(gale_task *task, uint64_t message_id, gale_failure why)
{
	(void)why;
	add_result(task, message_id, false);
}

static void set_active(gale_task *task, bool active)
{
	struct shell_spout_task *spout = gale_state(task);
	spout->active = active;
	gale_wake(task);
}

static void activate(gale_task *task)
{
	set_active(task, true);
}

static void deactivate(gale_task *task)
{
	set_active(task, false);
}

// The child must be subscribed while the spout is inactive too, so all happens in resume.
static gale_step next(gale_task *task)
{
	(void)task;
	return GALE_WAITING;
}

// Lets the child finish its turn, and hear that it is deactivated.
static gale_step flush(gale_task *task)
{
	struct shell_spout_task *spout = gale_state(task);
	if (!spout->flush_until)
		spout->flush_until = gale_clock() + FLUSH_LIMIT;
	return (spout->owed || spout->told_active) && gale_clock() < spout->flush_until ? GALE_IDLE
											: GALE_DONE;
}

static bool open_spout(gale_task *task)
{
	static const struct shell_role role = { .lost = lost,
						.anchor = anchor,
						.synced = synced,
						.fill_output = fill_output,
						.owed = owed };
	struct shell_spout_task *spout = gale_state(task);
	TAILQ_INIT(&spout->pending);
	TAILQ_INIT(&spout->results);
	return shell_open(task, &role);
}

static void close_spout(gale_task *task)
{
	struct shell_spout_task *spout = gale_state(task);
	while (!TAILQ_EMPTY(&spout->results))
		send_result(spout);
	shell_close(task);
	for (struct shell_message_id *id = TAILQ_FIRST(&spout->pending), *after; id; id = after) {
		after = TAILQ_NEXT(id, link);
		free(id);
	}
}

GALE_SPOUT(shell_spout, .help = "runs a spout in any language, over Storm's multilang protocol",
	   .traits = GALE_EXTERNAL | GALE_LIVE | GALE_TRACKED,
	   .options = GALE_OPTIONS(struct shell_options, shell_option_table),
	   .state_size = sizeof(struct shell_spout_task), .declare = shell_declare,
	   .open = open_spout, .close = close_spout, .activate = activate, .deactivate = deactivate,
	   .next = next, .ack = ack, .fail = fail, .resume = shell_resume, .reload = shell_reload,
	   .flush = flush);
GALE_EXPORT(shell_spout_spout)
