// SPDX-License-Identifier: BSD-3-Clause
// `gale top`: a topology's statistics, live, in a terminal or a browser.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include <event2/event.h>
#include <event2/http.h>

#include <gale/memory.h>

#include "apps/cli/operate.h"
#include "apps/cli/screen.h"
#include "apps/cli/top_view.h"
#include "control/observe/fields.h"
#include "control/observe/stats.h"
#include "control/observe/web.h"

enum { REFRESH_MS = 1000, PRINTED_WIDTH = 80, SIDEWAYS_STEP = 8 };

// The key p goes through the periods in this order: last second, last minute, whole run.
static const char *const span_names[] = { "whole run", "last second", "last minute" };

struct top_screen {
	struct client *client;
	char *name;
	json_t *reply; // to the last request
	struct snapshot *snapshot; // from the last request that succeeded
	enum snapshot_span span;
	struct screen_corner corner;
};

// Switches to the next running topology, or to the first. Returns the reply to `list`.
static json_t *choose_next(struct top_screen *top)
{
	json_t *reply = client_ask(top->client, "{ss}", "verb", "list");
	const json_t *topologies = member(reply, "topologies");
	const size_t count = json_array_size(topologies);
	size_t next = 0;
	for (size_t i = 0; top->name && i < count; i++)
		if (text_is(json_array_get(topologies, i), "name", top->name))
			next = (i + 1) % count;
	if (count) {
		free(top->name);
		top->name = gale_strdup(text_at(json_array_get(topologies, next), "name"));
	} else if (!reply_error(reply)) {
		json_object_set_new(reply, "error", json_string("no topology is running"));
	}
	return reply;
}

static void fetch(struct top_screen *top)
{
	json_decref(top->reply);
	top->reply = client_ask(top->client, "{ss ss}", "verb", "stats", "name", top->name);
	if (reply_error(top->reply) == NULL) {
		snapshot_free(top->snapshot);
		top->snapshot = snapshot_from_json(top->reply);
	}
}

static void draw(struct top_screen *top)
{
	struct sheet sheet = { 0 }, footer = { 0 };
	if (reply_error(top->reply)) {
		sheet_write(&sheet, ALARM, "%s; these are the last figures",
			    reply_error(top->reply));
		sheet_newline(&sheet);
	}
	top_view(&sheet, top->snapshot, top->span, COLS);
	sheet_write(&footer, QUIET, "q quit   p period: %s   tab next topology   arrows scroll",
		    span_names[top->span]);
	screen_draw(&sheet, &top->corner, &footer);
	sheet_free(&sheet);
	sheet_free(&footer);
}

static void handle_key(struct top_screen *top, int key)
{
	top->corner.row += (key == KEY_DOWN) - (key == KEY_UP);
	top->corner.row += ((key == KEY_NPAGE) - (key == KEY_PPAGE)) * (LINES - 2);
	top->corner.column += ((key == KEY_RIGHT) - (key == KEY_LEFT)) * SIDEWAYS_STEP;
	if (key == 'p')
		top->span = (top->span + 1) % SNAPSHOT_SPANS;
	if (key == '\t')
		json_decref(choose_next(top));
	if (key == '\t' || key == ERR)
		fetch(top);
}

// Redraws until the user quits. Returns false if ncurses does not know the type of terminal.
static bool run_interactive(struct top_screen *top)
{
	screen_catch_stops();
	if (!screen_open(stdin))
		return false;
	for (int key = 0; key != 'q' && !screen_is_ending(); key = screen_key(REFRESH_MS)) {
		handle_key(top, key);
		draw(top);
	}
	screen_close();
	return true;
}

static int show(const cli_call *call, struct client *client)
{
	struct top_screen top = { .client = client, .span = LAST_SECOND };
	if (call->arguments.count)
		top.name = gale_strdup(call->arguments.items[0]);
	else
		top.reply = choose_next(&top);
	if (top.name)
		fetch(&top);

	const int status = operate_check(call, top.reply);
	const bool live = !cli_flag(call, "once") && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	if (status == CLI_OK && !(live && run_interactive(&top))) {
		struct sheet sheet = { 0 };
		top_view(&sheet, top.snapshot, top.span, PRINTED_WIDTH);
		sheet_print(&sheet, stdout);
		sheet_free(&sheet);
	}
	snapshot_free(top.snapshot);
	json_decref(top.reply);
	free(top.name);
	return status;
}

static void on_stop(int number, short what, void *base)
{
	(void)number, (void)what;
	event_base_loopbreak(base);
}

static int serve(const cli_call *call, struct client *client)
{
	struct event_base *base = event_base_new();
	struct event *stops[] = { evsignal_new(base, SIGINT, on_stop, base),
				  evsignal_new(base, SIGTERM, on_stop, base) };
	for (size_t i = 0; i < GALE_COUNT(stops); i++)
		event_add(stops[i], NULL);
	signal(SIGPIPE, SIG_IGN);

	GALE_AUTO_FREE char *why = NULL;
	struct web *web = web_start(base, cli_value(call, "http"), client, NULL, &why);
	const int status = web ? CLI_OK : cli_fail(call, "%s", why);
	if (web) {
		const bool named = call->arguments.count;
		GALE_AUTO_FREE char *name =
			evhttp_encode_uri(named ? call->arguments.items[0] : "");
		fprintf(stderr, "gale top: serving %s%s%s%s\n", web_url(web), named ? "?name=" : "",
			name, web_remark(web));
		event_base_dispatch(base);
	}
	web_stop(web);
	for (size_t i = 0; i < GALE_COUNT(stops); i++)
		event_free(stops[i]);
	event_base_free(base);
	return status;
}

static int run(const cli_call *call)
{
	struct client *client;
	int status = operate_connect(call, &client);
	if (status == CLI_OK)
		status = cli_value(call, "http") ? serve(call, client) : show(call, client);
	client_close(client);
	return status;
}

static const cli_option options[] = {
	{ "once", NULL, "print the view and exit, as happens without a terminal" },
	{ "http", "ADDRESS:PORT", "serve the web page and metrics of every topology instead" },
	{ 0 },
};

CLI_VERB(top, .section = CLI_OPERATE, .summary = "watch cores, tasks and ports, and the bottleneck",
	 .arguments = "[NAME]", .max_arguments = 1,
	 .description =
		 "Without NAME, it starts at the first running topology. docs/reference/metrics.md "
		 "defines each column.",
	 .options = CLI_OPTIONS(options, operate_options),
	 .examples = CLI_EXAMPLES({ "top", "watch what is running" },
				  { "top --http 8080", "the same at http://localhost:8080/" }),
	 .run = run);
