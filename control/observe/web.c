// SPDX-License-Identifier: BSD-3-Clause
// Routes HTTP requests to the built-in page's files and to the client.
#include "control/observe/web.h"

#include <stdlib.h>

#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#include <gale/memory.h>
#include <gale/net.h>

#include "control/observe/end_log.h"
#include "control/observe/fields.h"
#include "control/observe/metrics.h"
#include "control/observe/observer.h"
#include "control/observe/stats.h"
#include "control/observe/web_access.h"
#include "control/observe/web_waiters.h"
#include "dataplane/components/output/prometheus_text.h"

struct web {
	struct client *client;
	struct observer *observer; // NULL if the topologies run in other processes
	gale_address address;
	gale_http_server server;
	struct evhttp *http;
	char *url;
	struct web_access access;
	struct web_waiters *waiters;
	struct end_log *ends; // NULL unless the topologies are other processes of this machine
};

static const struct page_file {
	const char *name, *type;
	const unsigned char *content;
	size_t size;
} page_files[] = {
#include "control/observe/page_files.h"
};

enum { STATUS_UNAUTHORIZED = 401, STATUS_FORBIDDEN = 403 };

static void send_json(struct evhttp_request *request, json_t *reply)
{
	GALE_AUTO_FREE char *text = stats_dump(reply);
	gale_http_reply(request, reply_error(reply) ? HTTP_NOTFOUND : HTTP_OK, "application/json",
			text, strlen(text));
	json_decref(reply);
}

static json_t *ask_stats(struct client *client, const char *name, bool history)
{
	return client_ask(client, "{ss ss sb}", "verb", "stats", "name", name, "history", history);
}

static json_t *ask_results(struct client *client, const char *name)
{
	return client_ask(client, "{ss ss}", "verb", "results", "name", name);
}

// Returns the name that the query gives, else that of the first topology. It is to be freed.
static char *choose_name(struct web *web, const struct evkeyvalq *query)
{
	const char *name = evhttp_find_header(query, "name");
	json_auto_t *list =
		name || web->observer ? NULL : client_ask(web->client, "{ss}", "verb", "list");
	return gale_strdup(name ?: text_at(json_array_get(member(list, "topologies"), 0), "name"));
}

static void send_stats(struct web *web, struct evhttp_request *request,
		       const struct evkeyvalq *query)
{
	GALE_AUTO_FREE char *name = choose_name(web, query);
	send_json(request, ask_stats(web->client, name, evhttp_find_header(query, "history")));
}

static void send_results(struct web *web, struct evhttp_request *request,
			 const struct evkeyvalq *query)
{
	const char *refusal = web_access_refusal(&web->access, request);
	if (refusal == NULL) {
		GALE_AUTO_FREE char *name = choose_name(web, query);
		send_json(request, ask_results(web->client, name));
		return;
	}
	if (web->access.has_token)
		evhttp_add_header(evhttp_request_get_output_headers(request), "WWW-Authenticate",
				  "Bearer");
	json_auto_t *reply = reply_failure("%s", refusal);
	GALE_AUTO_FREE char *text = stats_dump(reply);
	gale_http_reply(request, web->access.has_token ? STATUS_UNAUTHORIZED : STATUS_FORBIDDEN,
			"application/json", text, strlen(text));
}

// The cause of a failure may quote the input, so it is as private as the results.
static void remove_private(json_t *view)
{
	json_object_del(view, "results");
	json_object_del(member(view, "end"), "why");
	json_object_del(member(view, "previous_end"), "why");
}

// Returns {stats, results?, previous_end?}, or a run's last reply (ending.h), or an error.
static json_t *view_topology(struct web *web, const char *name, bool trusted)
{
	json_t *stats = ask_stats(web->client, name, true);
	const json_t *ended = web->ends ? end_log_find(web->ends, name) : NULL;
	if (reply_error(stats) && (ended == NULL || end_log_is_watching(web->ends, name)))
		return stats;
	if (reply_error(stats)) {
		json_decref(stats);
		return json_deep_copy(ended);
	}
	if (web->ends)
		end_log_watch(web->ends, name);
	return json_pack("{so so* so*}", "stats", stats, "results",
			 trusted ? ask_results(web->client, name) : NULL, "previous_end",
			 json_deep_copy(member(ended, "end")));
}

// All that the page draws, in one reply.
static void send_view(struct web *web, struct evhttp_request *request,
		      const struct evkeyvalq *query)
{
	const char *refusal = web_access_refusal(&web->access, request);
	GALE_AUTO_FREE char *name = choose_name(web, query);
	json_auto_t *view = *name || web->observer ? view_topology(web, name, refusal == NULL)
						   : reply_failure("no topology is running");
	json_auto_t *list = web->observer ? NULL : client_ask(web->client, "{ss}", "verb", "list");
	if (reply_error(list) && reply_error(view))
		json_object_update(view, list);
	if (refusal)
		remove_private(view);
	json_object_update_new(view, json_pack("{sO* ss* sb sb}", "topologies",
					       member(list, "topologies"), "refusal", refusal,
					       "takes_token", web->access.has_token, "own_server",
					       web->observer != NULL));
	GALE_AUTO_FREE char *text = json_dumps(view, JSON_COMPACT);
	gale_http_reply(request, HTTP_OK, "application/json", text, strlen(text));
}

static char *last_view(void *client, bool trusted)
{
	json_auto_t *view = client_ask(client, "{ss}", "verb", "end");
	if (!trusted)
		remove_private(view);
	return json_dumps(view, JSON_COMPACT);
}

static void send_metrics(struct web *web, struct evhttp_request *request)
{
	GALE_AUTO_FREE struct snapshot **snapshots = NULL;
	size_t count = 0, i;
	json_t *list = web->observer ? NULL : client_ask(web->client, "{ss}", "verb", "list"),
	       *item;
	if (web->observer)
		GALE_APPEND(snapshots, count, observer_snapshot(web->observer, false));
	json_array_foreach(member(list, "topologies"), i, item) {
		json_auto_t *stats = ask_stats(web->client, text_at(item, "name"), false);
		if (!reply_error(stats))
			GALE_APPEND(snapshots, count, snapshot_from_json(stats));
	}
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	if (reply_error(list))
		gale_buffer_printf(&text, "%s\n", reply_error(list));
	else
		metrics_write(&text, snapshots, count);
	gale_http_reply(request, reply_error(list) ? HTTP_SERVUNAVAIL : HTTP_OK,
			PROMETHEUS_CONTENT_TYPE, text.data, text.size);
	while (count)
		snapshot_free(snapshots[--count]);
	json_decref(list);
}

static void send_file(struct evhttp_request *request, const char *name)
{
	for (const struct page_file *file = page_files; file < page_files + GALE_COUNT(page_files);
	     file++) {
		if (strcmp(file->name, name) != 0)
			continue;
		evhttp_add_header(evhttp_request_get_output_headers(request),
				  "Content-Security-Policy",
				  "default-src 'self'; base-uri 'none'; form-action 'none'; "
				  "frame-ancestors 'none'");
		gale_http_reply(request, HTTP_OK, file->type, file->content, file->size);
		return;
	}
	send_json(request,
		  reply_failure("no such page; try /, /stats.json, /results.json or /metrics"));
}

static void handle(struct evhttp_request *request, void *argument)
{
	struct web *web = argument;
	if (!gale_http_check_host(request, &web->address))
		return;
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
	const char *path = evhttp_uri_get_path(uri);
	const char *name = path && path[0] == '/' && path[1] ? path + 1 : "index.html";
	struct evkeyvalq query;
	evhttp_parse_query_str(evhttp_uri_get_query(uri) ?: "", &query);
	if (strcmp(name, "metrics") == 0)
		send_metrics(web, request);
	else if (strcmp(name, "stats.json") == 0 || strcmp(name, "stats") == 0)
		send_stats(web, request, &query);
	else if (strcmp(name, "results.json") == 0)
		send_results(web, request, &query);
	else if (strcmp(name, "view.json") == 0)
		send_view(web, request, &query);
	else if (strcmp(name, "end.json") == 0 && web->observer)
		web_waiters_add(web->waiters, request, !web_access_refusal(&web->access, request));
	else if (strcmp(name, "topologies.json") == 0)
		send_json(request, client_ask(web->client, "{ss}", "verb", "list"));
	else
		send_file(request, name);
	evhttp_clear_headers(&query);
}

struct web *web_start(struct event_base *base, const char *address, struct client *client,
		      struct observer *observer, char **why)
{
	struct web *web = gale_alloc(1, sizeof(*web));
	web->client = client;
	web->observer = observer;
	web->server = (gale_http_server){ .handle = handle, .argument = web };
	const char *cause = gale_parse_address(address, 0, &web->address);
	cause = cause ?: web_access_init(&web->access, &web->address);
	if (cause == NULL)
		web->http = gale_http_listen(base, &web->address, &web->server, &cause);
	if (web->http == NULL) {
		*why = gale_sprintf("cannot serve HTTP on %s: %s", address, cause);
		free(web);
		return NULL;
	}
	web->waiters = web_waiters_new(base);
	web->ends = client == client_local() ? end_log_new(base) : NULL;
	const char *host = web->address.host;
	web->url = gale_sprintf(strchr(host, ':') ? "http://[%s]:%u/" : "http://%s:%u/", host,
				web->server.port);
	return web;
}

const char *web_url(const struct web *web)
{
	return web->url;
}

const char *web_remark(const struct web *web)
{
	return web->access.has_token     ? " (results need the token)"
	       : web->access.on_loopback ? ""
					 : " (without results: beyond loopback they need a token "
					   "in " WEB_TOKEN_VARIABLE ")";
}

void web_stop(struct web *web)
{
	if (web == NULL)
		return;
	web_waiters_finish(web->waiters, last_view, web->client);
	end_log_free(web->ends);
	evhttp_free(web->http);
	free(web->url);
	free(web);
}
