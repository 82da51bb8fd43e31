// SPDX-License-Identifier: BSD-3-Clause
// Asks a running topology about its tuning until that ends, or a signal cancels it.
#include "apps/cli/tune_live.h"

#include <signal.h>
#include <stdio.h>

#include <gale/duration.h>

#include "control/observe/client.h"
#include "control/observe/fields.h"

#define POLL_PERIOD (100 * GALE_MILLISECOND)

bool tune_live_is_running(const cli_call *call)
{
	json_auto_t *reply = client_ask(client_local(), "{ss ss}", "verb", "placement", "name",
					call->arguments.items[0]);
	return !reply_error(reply);
}

// Returns the last reply. The `signals` are blocked, and one of them cancels the session.
static json_t *follow_session(const char *name, json_int_t session, const sigset_t *signals)
{
	const struct timespec period = gale_timespec(POLL_PERIOD);
	for (;;) {
		const bool cancel = sigtimedwait(signals, NULL, &period) > 0;
		json_t *reply = client_ask(client_local(), "{ss ss sI sb}", "verb", "tune", "name",
					   name, "session", session, "cancel", cancel);
		size_t i;
		json_t *line;
		json_array_foreach(member(reply, "progress"), i, line)
			fprintf(stderr, "gale tune: %s\n", json_string_value(line) ?: "");
		if (reply_error(reply) || member(reply, "result"))
			return reply;
		json_decref(reply);
	}
}

static struct tune_samples unpack_side(const json_t *json)
{
	struct tune_samples side = { json_incref(member(json, "placement")) };
	for (unsigned i = 0; i < COMPARISON_ROUNDS; i++)
		side.samples[i] = json_number_value(json_array_get(member(json, "samples"), i));
	return side;
}

bool tune_live(const cli_call *call, const struct tune_request *request, struct tune_result *result)
{
	const char *name = call->arguments.items[0];
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	json_auto_t *begun =
		client_ask(client_local(), "{ss ss ss sI}", "verb", "tune", "name", name, "goal",
			   request->goal == GOAL_P999 ? "p999" : "throughput", "sample_ns",
			   (json_int_t)request->trial_ns);
	if (!reply_error(begun))
		fprintf(stderr, "gale tune: measuring %s as it runs\n", name);
	json_auto_t *reply = reply_error(begun)
				     ? json_incref(begun)
				     : follow_session(name, integer_at(begun, "session"), &signals);
	const json_t *outcome = member(reply, "result");
	*result = (struct tune_result){
		.before = unpack_side(member(outcome, "before")),
		.after = unpack_side(member(outcome, "after")),
		.improved = json_is_true(member(outcome, "improved")),
		.error = outcome ? NULL : gale_strdup(reply_error(reply)),
		.refused = json_is_true(member(reply, "usage")),
	};
	return outcome;
}
