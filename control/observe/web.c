// SPDX-License-Identifier: BSD-3-Clause
// Routes HTTP requests to the built-in page's files and to the client.
#include "control/observe/web.h"

#include <stdlib.h>

#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#include <gale/memory.h>
#include <gale/net.h>

#include "control/observe/fields.h"
#include "control/observe/metrics.h"
#include "control/observe/observer.h"
#include "control/observe/stats.h"
#include "dataplane/components/output/prometheus_text.h"

struct web {
	struct client *client;
	struct observer *observer; // NULL if the topologies run in other processes
	gale_address address;
	gale_http_server server;
	struct evhttp *http;
	char *url;
};

static const struct page_file {
	const char *name, *type;
	const unsigned char *content;
	size_t size;
} page_files[] = {
#include "control/observe/page_files.h"
};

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

static void send_stats(struct web *web, struct evhttp_request *request)
{
	const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	struct evkeyvalq query;
	evhttp_parse_query_str(text ? text : "", &query);
	const char *name = evhttp_find_header(&query, "name");
	json_auto_t *list =
		name || web->observer ? NULL : client_ask(web->client, "{ss}", "verb", "list");
	if (name == NULL)
		name = text_at(json_array_get(member(list, "topologies"), 0), "name");
	send_json(request, ask_stats(web->client, name, evhttp_find_header(&query, "history")));
	evhttp_clear_headers(&query);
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
				  "default-src 'self'; base-uri 'none'; frame-ancestors 'none'");
		gale_http_reply(request, HTTP_OK, file->type, file->content, file->size);
		return;
	}
	send_json(request, reply_failure("no such page; try /, /stats.json or /metrics"));
}

static void handle(struct evhttp_request *request, void *argument)
{
	struct web *web = argument;
	if (!gale_http_check_host(request, &web->address))
		return;
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	const char *name = path && path[0] == '/' && path[1] ? path + 1 : "index.html";
	if (strcmp(name, "metrics") == 0)
		send_metrics(web, request);
	else if (strcmp(name, "stats.json") == 0 || strcmp(name, "stats") == 0)
		send_stats(web, request);
	else if (strcmp(name, "topologies.json") == 0)
		send_json(request, client_ask(web->client, "{ss}", "verb", "list"));
	else
		send_file(request, name);
}

struct web *web_start(struct event_base *base, const char *address, struct client *client,
		      struct observer *observer, char **why)
{
	struct web *web = gale_alloc(1, sizeof(*web));
	web->client = client;
	web->observer = observer;
	web->server = (gale_http_server){ .handle = handle, .argument = web };
	const char *cause = gale_parse_address(address, 0, &web->address);
	if (cause == NULL)
		web->http = gale_http_listen(base, &web->address, &web->server, &cause);
	if (web->http == NULL) {
		*why = gale_sprintf("cannot serve HTTP on %s: %s", address, cause);
		free(web);
		return NULL;
	}
	const char *host = web->address.host;
	web->url = gale_sprintf(strchr(host, ':') ? "http://[%s]:%u/" : "http://%s:%u/", host,
				web->server.port);
	return web;
}

const char *web_url(const struct web *web)
{
	return web->url;
}

void web_stop(struct web *web)
{
	if (web == NULL)
		return;
	evhttp_free(web->http);
	free(web->url);
	free(web);
}
