// SPDX-License-Identifier: BSD-3-Clause
// The shell_spout: gives a child one turn of commands at a time, and waits for its syncs. A turn is
// any number of acks and then one command that may emit, so task ids always come next in its input.
#include <stdlib.h>
#include <sys/queue.h>

#include "shell.h"

#define IDLE_PAUSE GALE_MILLISECOND
#define FLUSH_LIMIT (2 * GALE_SECOND)
// Storm's JavaScript library does not answer activate and deactivate unless a script makes it.
#define NOTICE_LIMIT (200 * GALE_MILLISECOND)

enum { ACKS_PER_TURN = 256 };

// A message id as the child gave it.
struct id {
	TAILQ_ENTRY(id) link;
	uint64_t process; // which child's it is
	bool acked;
	char json[];
};

struct spout {
	struct shell shell;
	TAILQ_HEAD(, id)
	pending, verdicts; // the tree is open; the child has yet to hear its result
	uint64_t process, emits_before;
	unsigned owed; // syncs
	bool active, told_active, wanted;
	int64_t notice_until, pause_until, flush_until;
};

static void command(struct spout *spout, const char *name, const char *id)
{
	gale_buffer_printf(&spout->shell.outgoing, "{\"command\":\"%s\",\"id\":%s}" MULTILANG_END,
			   name, id);
	spout->owed++;
}

// True if it was an ack, so that the turn may go on.
static bool tell_verdict(struct spout *spout)
{
	struct id *id = TAILQ_FIRST(&spout->verdicts);
	TAILQ_REMOVE(&spout->verdicts, id, link);
	bool stale = id->process != spout->process, acked = id->acked;
	if (!stale)
		command(spout, acked ? "ack" : "fail", id->json);
	free(id);
	return stale || acked;
}

static void speak(struct shell *shell)
{
	struct spout *spout = (struct spout *)shell;
	int64_t now = gale_clock();
	if (spout->owed && spout->notice_until && now >= spout->notice_until)
		spout->owed = 0;
	if (spout->owed)
		return;
	spout->notice_until = 0;
	if (spout->told_active != spout->active) {
		spout->told_active = spout->active;
		command(spout, spout->active ? "activate" : "deactivate", "\"\"");
		spout->notice_until = now + NOTICE_LIMIT;
		gale_wake_after(shell->task, NOTICE_LIMIT);
		return;
	}
	while (!TAILQ_EMPTY(&spout->verdicts))
		if (!tell_verdict(spout) || spout->owed == ACKS_PER_TURN)
			return;
	if (!spout->active || !gale_track_room(shell->task))
		return;
	if (now < spout->pause_until) {
		gale_wake_after(shell->task, spout->pause_until - now);
		return;
	}
	command(spout, "next", "\"\"");
	spout->wanted = true;
	spout->emits_before = shell->emits;
}

static void synced(struct shell *shell)
{
	struct spout *spout = (struct spout *)shell;
	if (!spout->owed || --spout->owed)
		return;
	if (spout->wanted && shell->emits == spout->emits_before)
		spout->pause_until = shell->heard_at + IDLE_PAUSE;
	spout->wanted = false;
}

static gale_anchor anchor(struct shell *shell, const struct multilang_message *emit)
{
	struct spout *spout = (struct spout *)shell;
	if (!emit->id)
		return GALE_UNANCHORED;
	const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII;
	char *json = json_dumps(emit->id, flags);
	struct id *id = gale_alloc(1, sizeof *id + strlen(json) + 1);
	id->process = spout->process;
	strcpy(id->json, json);
	free(json);
	TAILQ_INSERT_TAIL(&spout->pending, id, link);
	return gale_track(shell->task, (uintptr_t)id);
}

static uint64_t owed(const struct shell *shell)
{
	return ((const struct spout *)shell)->owed;
}

// The next child is not told of this one's tuples, whose ids it would not know.
static void lost(struct shell *shell)
{
	struct spout *spout = (struct spout *)shell;
	spout->process++;
	spout->owed = 0;
	spout->told_active = false;
}

static void add_verdict(gale_task *task, uint64_t message_id, bool acked)
{
	struct spout *spout = gale_state(task);
	struct id *id = (struct id *)(uintptr_t)message_id;
	TAILQ_REMOVE(&spout->pending, id, link);
	id->acked = acked;
	TAILQ_INSERT_TAIL(&spout->verdicts, id, link);
	gale_wake(task);
}

static void ack(gale_task *task, uint64_t message_id)
{
	add_verdict(task, message_id, true);
}

static void fail(gale_task *task, uint64_t message_id, gale_failure why)
{
	(void)why;
	add_verdict(task, message_id, false);
}

static void set_active(gale_task *task, bool active)
{
	struct spout *spout = gale_state(task);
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

// The child must be heard while the spout is inactive too, so all happens in resume.
static gale_step next(gale_task *task)
{
	(void)task;
	return GALE_WAITING;
}

// Lets the child finish its turn, and hear that it is deactivated.
static gale_step flush(gale_task *task)
{
	struct spout *spout = gale_state(task);
	if (!spout->flush_until)
		spout->flush_until = gale_clock() + FLUSH_LIMIT;
	return (spout->owed || spout->told_active) && gale_clock() < spout->flush_until ? GALE_IDLE
											: GALE_DONE;
}

static bool open_spout(gale_task *task)
{
	static const struct shell_role role = {
		.lost = lost, .anchor = anchor, .synced = synced, .speak = speak, .owed = owed
	};
	struct spout *spout = gale_state(task);
	TAILQ_INIT(&spout->pending);
	TAILQ_INIT(&spout->verdicts);
	return shell_open(task, &role);
}

static void close_spout(gale_task *task)
{
	struct spout *spout = gale_state(task);
	while (!TAILQ_EMPTY(&spout->verdicts))
		tell_verdict(spout);
	shell_close(task);
	for (struct id *id = TAILQ_FIRST(&spout->pending), *after; id; id = after) {
		after = TAILQ_NEXT(id, link);
		free(id);
	}
}

GALE_SPOUT(shell_spout, .help = "runs a spout in any language, over Storm's multilang protocol",
	   .traits = GALE_EXTERNAL | GALE_LIVE | GALE_TRACKED,
	   .options = GALE_OPTIONS(struct shell_options, shell_option_table),
	   .state_size = sizeof(struct spout), .declare = shell_declare, .open = open_spout,
	   .close = close_spout, .activate = activate, .deactivate = deactivate, .next = next,
	   .ack = ack, .fail = fail, .resume = shell_resume, .flush = flush);
GALE_EXPORT(shell_spout_spout)
