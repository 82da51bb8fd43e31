// SPDX-License-Identifier: BSD-3-Clause
// Declares the streams dns, tls and http, and emits their rows.
#include "logs.h"

#include <sys/param.h>

#include <gale/declare.h>
#include <gale/task.h>
#include <gale/time.h>

#include "protocols.h"

#include "cursor.h"

#define FIELD(member, text, ...)                                                                   \
	GALE_FIELD(struct protocol_row, member, .help = (text), __VA_ARGS__)

#define LEADING_FIELDS                                                                             \
	FIELD(time, "when the request was complete, or else the answer"),                          \
		FIELD(src, "address of the client"), FIELD(dst, "address of the server"),          \
		FIELD(proto, "6 for TCP, 17 for UDP", .meaning = GALE_PROTOCOL),                   \
		FIELD(sport, "port of the client"), FIELD(dport, "port of the server")

// A request may wait long for its answer, so windows go by the time at which the row is known.
#define TRAILING_FIELDS                                                                            \
	FIELD(answered, "an answer was seen"),                                                     \
		FIELD(delay, "nanoseconds from the request to the answer; else 0",                 \
		      .meaning = GALE_DURATION),                                                   \
		FIELD(logged, "when the answer came, or the wait for it ended",                    \
		      .event_time = true, .hidden = true),                                         \
		FIELD(partial, "the wait for the answer was cut short, or answers are left out",   \
		      .role = GALE_MARK_PARTIAL, .hidden = true),                                  \
		FIELD(lossy, "some input of its time was dropped", .role = GALE_MARK_LOSSY,        \
		      .hidden = true)

static const gale_field dns_fields[] = {
	LEADING_FIELDS,
	FIELD(id, "transaction id"),
	FIELD(question, "the name that was asked for, in lower case"),
	FIELD(name, "the same as question", .hidden = true),
	FIELD(type, "type of the question, such as AAAA"),
	FIELD(code, "response code, such as NXDOMAIN"),
	FIELD(answers, "the answer section, with commas between records"),
	TRAILING_FIELDS,
};

static const gale_field tls_fields[] = {
	LEADING_FIELDS,
	FIELD(name, "server name that the client asked for"),
	FIELD(alpn, "application protocols that the client offered, with commas between them"),
	FIELD(version, "the version that the server chose, or else the highest that was offered"),
	FIELD(ja3, "JA3 fingerprint of the client"),
	FIELD(ja4, "JA4 fingerprint of the client"),
	TRAILING_FIELDS,
};

static const gale_field http_fields[] = {
	LEADING_FIELDS,
	FIELD(method, "such as GET"),
	FIELD(host, "the Host header"),
	FIELD(name, "the host without its port", .hidden = true),
	FIELD(path, "the request's target, with its query"),
	FIELD(user_agent, "the User-Agent header"),
	FIELD(status, "status code of the final response; else 0"),
	TRAILING_FIELDS,
};

const gale_schema protocol_log_schemas[LOG_COUNT] = {
	[LOG_OF_DNS] = GALE_SCHEMA(struct protocol_row, dns_fields),
	[LOG_OF_TLS] = GALE_SCHEMA(struct protocol_row, tls_fields),
	[LOG_OF_HTTP] = GALE_SCHEMA(struct protocol_row, http_fields),
};

unsigned protocols_declare(gale_node *node)
{
	const unsigned first = gale_declare_stream(node, "dns", &protocol_log_schemas[LOG_OF_DNS]);
	gale_declare_stream(node, "tls", &protocol_log_schemas[LOG_OF_TLS]);
	gale_declare_stream(node, "http", &protocol_log_schemas[LOG_OF_HTTP]);
	return first;
}

bool logs_want_field(const struct protocol_logs *logs, enum protocol_log log, const char *field)
{
	const unsigned stream = logs->first_stream + log;
	return gale_subscribed(logs->task, stream) &&
	       !gale_schema_find(gale_output(logs->task, stream), field)->unused;
}

void logs_emit(struct protocol_logs *logs, enum protocol_log log, struct protocol_row *row)
{
	gale_out *out = &logs->outs[log];
	if (!(logs->open & 1U << log))
		*out = gale_out_begin(logs->task, logs->first_stream + log);
	logs->open |= 1U << log;

	row->lossy =
		logs->live && gale_coverage_of(logs->task, row->time,
					       (gale_time){ MAX(row->time.ns, row->logged.ns) + 1 })
				      .lossy;
	gale_text *const texts[] = { &row->name, &row->question, &row->type, &row->code,
				     &row->answers };
	size_t size = 0;
	for (size_t i = 0; i < GALE_COUNT(texts); i++)
		size += texts[i]->size;
	char *copy = gale_scratch(logs->task, size);
	for (size_t i = 0; i < GALE_COUNT(texts); i++) {
		if (texts[i]->size)
			memcpy(copy, texts[i]->data, texts[i]->size);
		texts[i]->data = copy;
		copy += texts[i]->size;
	}
	fold_name((char *)row->name.data, row->name.size);
	memcpy(gale_emit(out, GALE_UNANCHORED), row, out->row_size);
}

bool logs_flush(struct protocol_logs *logs)
{
	bool blocked = false;
	for (; logs->open; logs->open &= logs->open - 1) {
		gale_out *out = &logs->outs[__builtin_ctz(logs->open)];
		gale_out_end(out);
		blocked |= gale_out_blocked(out);
	}
	return blocked;
}
