// SPDX-License-Identifier: BSD-3-Clause
// The rows of the streams dns, tls and http.
#pragma once

#include <gale/emit.h>
#include <gale/packet.h>

enum protocol_log { LOG_OF_DNS, LOG_OF_TLS, LOG_OF_HTTP, LOG_COUNT };

// Each log's fields are a part of this struct.
struct protocol_row {
	gale_time time, logged;
	gale_ip src, dst;
	uint16_t sport, dport;
	uint8_t proto;
	bool answered, partial, lossy;
	union {
		uint16_t id, status;
	};
	uint64_t delay;
	gale_text name;
	union {
		struct {
			gale_text question, type, code, answers;
		};
		struct {
			gale_text alpn, version, ja3, ja4;
		};
		struct {
			gale_text method, host, path, user_agent;
		};
	};
};

extern const gale_schema protocol_log_schemas[LOG_COUNT];

// The output of one task. Its cursors stay open from a callback's first row to logs_flush.
struct protocol_logs {
	gale_task *task;
	unsigned first_stream;
	bool live; // only such input can be lossy
	unsigned open; // a bit for each log
	gale_out outs[LOG_COUNT];
};

// Whether a subscriber of a log reads a field.
bool logs_want_field(const struct protocol_logs *logs, enum protocol_log log, const char *field);

// Emits a row with copies of its texts, and points the row at those.
void logs_emit(struct protocol_logs *logs, enum protocol_log log, struct protocol_row *row);

bool logs_flush(struct protocol_logs *logs); // returns true if output is blocked
