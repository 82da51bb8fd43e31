// SPDX-License-Identifier: BSD-3-Clause
// The conversation with one ClickHouse server about one table. It belongs to the I/O thread.
#pragma once

#include <gale/http_client.h>

#include "row_binary.h"
#include "sql.h"

// By default, a replicated table of an old server remembers the last 100 inserts.
enum { REMEMBERED_INSERTS = 128 };

struct clickhouse_server {
	gale_http_client *client;
	const gale_url *url;
	const char *user, *password; // or NULL
	int64_t timeout;
	struct table_name name;
	const gale_schema *columns; // those of a new table
	bool creates;

	gale_buffer trouble; // why the last call failed
	int64_t retry_after;
	unsigned culprit; // the row of that call that broke a constraint, from 1; or 0
	struct refused_rows refused; // by the last server_insert

	enum { AGE_UNKNOWN, AGE_OLD, AGE_MODERN } age;
	struct json_t *table; // its columns, as last listed
	gale_buffer body;
	struct clickhouse_insert {
		struct batch_token token;
		uint64_t hash;
	} inserts[REMEMBERED_INSERTS];
	unsigned insert_count;
};

enum clickhouse_outcome {
	CLICKHOUSE_DONE,
	CLICKHOUSE_DOWN, // it may pass by itself
	CLICKHOUSE_MISCONFIGURED, // somebody has to correct the table, the user or the URL
	CLICKHOUSE_BAD_ROWS, // the server will never take these
};

// How a batch's fields go into the table.
struct clickhouse_plan {
	struct conversion conversions[GALE_MAX_FIELDS];
	const char *names[GALE_MAX_FIELDS], *types[GALE_MAX_FIELDS]; // of the columns written
	size_t count;
};

// Lists the table's columns, after creating it if that is wanted, and matches them to the fields.
// The plan lasts until the next call.
enum clickhouse_outcome server_plan(struct clickhouse_server *server, gale_io *io,
				    const struct batch_view *batch, struct clickhouse_plan *plan);

// Leaves out the rows that break a constraint. `trouble` then describes the last of them.
enum clickhouse_outcome server_insert(struct clickhouse_server *server, gale_io *io,
				      const struct batch_view *batch,
				      const struct clickhouse_plan *plan,
				      struct row_binary_result *result);

void server_free(struct clickhouse_server *server);
