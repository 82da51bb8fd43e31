// SPDX-License-Identifier: BSD-3-Clause
// Queries and inserts over ClickHouse's HTTP interface.
#include "server.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/param.h>

#include <event2/http.h>

#include <gale/deal.h>
#include <gale/memory.h>
#include <gale/value.h>

enum { RESPONSE_MAX = 4 << 20, SHOWN_BYTES = 500, HASHED_BYTES = 4096 };
// ClickHouse's error codes. It sends these with the status 500, as it does those that may pass.
enum {
	THROW_IF = 395,
	VIOLATED_CONSTRAINT = 469,
	ACCESS_DENIED = 497,
	AUTHENTICATION_FAILED = 516
};

enum { BLOCK_ROWS = 1 << 27 }; // more than any batch has

static long number_after(const char *text, const char *words)
{
	const char *found = strstr(text, words);
	return found ? strtol(found + strlen(words), NULL, 10) : 0;
}

// If a view's table has the constraint, the row is one of that view's, and ours may be stored
// already. The server says so after the row's values, which are quoted if they are text.
static unsigned culprit_of(const char *error)
{
	if (number_after(error, "Code: ") != VIOLATED_CONSTRAINT ||
	    strstr(strrchr(error, '\'') ?: error, "while pushing to view"))
		return 0;
	return number_after(error, " is violated at row ");
}

static enum clickhouse_outcome outcome_of(const gale_http_response *response)
{
	const long number = number_after(response->body.data, "Code: ");
	if (number == THROW_IF || number == VIOLATED_CONSTRAINT)
		return CLICKHOUSE_BAD_ROWS;
	if (number == ACCESS_DENIED || number == AUTHENTICATION_FAILED || response->bad_certificate)
		return CLICKHOUSE_MISCONFIGURED;
	return gale_http_is_temporary(response->status) ? CLICKHOUSE_DOWN
							: CLICKHOUSE_MISCONFIGURED;
}

// The server may be another after a failure, so its age is asked again.
static enum clickhouse_outcome failure(struct clickhouse_server *server,
				       const gale_http_response *response)
{
	gale_buffer *trouble = &server->trouble;
	const size_t line = MIN(strcspn(response->body.data, "\r\n"), (size_t)SHOWN_BYTES);
	trouble->size = 0;
	if (!response->status)
		gale_buffer_add_string(trouble, response->error ?: "no response in time");
	else if (strncmp(response->body.data, "Code: ", strlen("Code: ")) != 0)
		gale_buffer_printf(trouble, "not an answer of ClickHouse's HTTP port: status %d%s",
				   response->status, line ? ", " : "");
	gale_format_printable(trouble, response->body.data, line);
	server->retry_after = response->retry_after;
	server->culprit = server->age == AGE_MODERN ? culprit_of(response->body.data) : 0;
	if (!server->culprit)
		server->age = AGE_UNKNOWN;
	return outcome_of(response);
}

static gale_http_response post(struct clickhouse_server *server, gale_io *io,
			       const char *parameters, gale_text body)
{
	const char *const names[] = { "X-ClickHouse-User", "X-ClickHouse-Key" };
	const char *const values[] = { server->user ?: "default", server->password };
	const char *base = server->url->target;
	// Without the first parameter, an error could follow the status 200.
	GALE_AUTO_FREE char *target = gale_sprintf("%s%cwait_end_of_query=1%s", base,
						   strchr(base, '?') ? '&' : '?', parameters);
	const gale_http_request request = {
		.target = target,
		.headers = { { values, names, server->password ? 2 : server->user != NULL } },
		.body = body,
		.timeout = server->timeout,
		.response_max = RESPONSE_MAX,
	};
	return gale_http_post(server->client, io, &request);
}

// Success has no body.
static enum clickhouse_outcome command(struct clickhouse_server *server, gale_io *io,
				       const char *parameters, gale_text body)
{
	const gale_http_response response = post(server, io, parameters, body);
	return response.status == HTTP_OK && !response.body.size ? CLICKHOUSE_DONE
								 : failure(server, &response);
}

// Replaces *rows with the rows of a result in the format JSONCompact.
static enum clickhouse_outcome select_rows(struct clickhouse_server *server, gale_io *io,
					   const char *sql, json_t **rows)
{
	const gale_http_response response = post(server, io, "", (gale_text){ sql, strlen(sql) });
	json_auto_t *result = json_loadb(response.body.data, response.body.size, 0, NULL);
	json_decref(*rows);
	*rows = json_incref(json_object_get(result, "data"));
	return response.status == HTTP_OK && json_is_array(*rows) ? CLICKHOUSE_DONE
								  : failure(server, &response);
}

static enum clickhouse_outcome learn_age(struct clickhouse_server *server, gale_io *io)
{
	json_auto_t *rows = NULL;
	const enum clickhouse_outcome outcome =
		select_rows(server, io,
			    "SELECT name FROM system.settings "
			    "WHERE name = 'insert_deduplication_token' FORMAT JSONCompact",
			    &rows);
	if (outcome == CLICKHOUSE_DONE)
		server->age = json_array_size(rows) ? AGE_MODERN : AGE_OLD;
	return outcome;
}

#define MISCONFIGURED(server, ...)                                                                 \
	((server)->trouble.size = 0, gale_buffer_printf(&(server)->trouble, __VA_ARGS__),          \
	 CLICKHOUSE_MISCONFIGURED)

static enum clickhouse_outcome list_columns(struct clickhouse_server *server, gale_io *io)
{
	GALE_AUTO_FREE char *list = sql_list_columns(server->name);
	enum clickhouse_outcome outcome = select_rows(server, io, list, &server->table);
	if (outcome != CLICKHOUSE_DONE || json_array_size(server->table))
		return outcome;
	GALE_AUTO_FREE char *create =
		sql_create_table(server->name, server->columns, server->age == AGE_MODERN);
	if (!server->creates)
		return MISCONFIGURED(
			server,
			"there is no table %s that this user may see; set create: true, "
			"or make it with\n%s",
			server->name.table, create);
	outcome = command(server, io, "", (gale_text){ create, strlen(create) });
	return outcome == CLICKHOUSE_DONE ? select_rows(server, io, list, &server->table) : outcome;
}

static const char *cell(const json_t *row, size_t index)
{
	return json_string_value(json_array_get(row, index)) ?: "";
}

static enum clickhouse_outcome plan_field(struct clickhouse_server *server,
					  const struct batch_field *field,
					  struct conversion *conversion,
					  struct clickhouse_plan *plan)
{
	enum { NAME, TYPE, DEFAULT_KIND };
	const json_t *column = NULL;
	gale_speller speller = { field->name };
	for (size_t i = 0; !column && i < json_array_size(server->table); i++) {
		const json_t *row = json_array_get(server->table, i);
		column = strcmp(cell(row, NAME), field->name) == 0 ? row : NULL;
		gale_speller_offer(&speller, cell(row, NAME));
	}
	if (!column && field->mark) {
		*conversion = (struct conversion){ .method = CONVERT_DROP_MARK };
		return CLICKHOUSE_DONE;
	}
	const char *fitting =
		type_for_field(&(gale_field){ .kind = field->kind }, server->age == AGE_MODERN);
	if (!column)
		return MISCONFIGURED(
			server,
			"table %s has no column \"%s\"; add one of type %s, or leave the "
			"field out with `fields`%s",
			server->name.table, field->name, fitting, speller.hint);
	const char *computed = cell(column, DEFAULT_KIND);
	if (strcmp(computed, "MATERIALIZED") == 0 || strcmp(computed, "ALIAS") == 0)
		return MISCONFIGURED(server,
				     "column \"%s\" of table %s is %s, so the server computes it; "
				     "leave the field out with `fields`",
				     field->name, server->name.table, computed);
	if (!type_conversion(cell(column, TYPE), field->kind, conversion))
		return MISCONFIGURED(
			server,
			"column \"%s\" of table %s is %s, which cannot hold a field of "
			"kind %s; %s can",
			field->name, server->name.table, cell(column, TYPE),
			gale_kind_name(field->kind), fitting);
	plan->names[plan->count] = field->name;
	plan->types[plan->count++] = cell(column, TYPE);
	return CLICKHOUSE_DONE;
}

// RowBinary has no structure of its own, so the server would misread it after an ALTER TABLE. That
// is why the columns are listed anew for each insert.
enum clickhouse_outcome server_plan(struct clickhouse_server *server, gale_io *io,
				    const struct batch_view *batch, struct clickhouse_plan *plan)
{
	enum clickhouse_outcome outcome =
		server->age == AGE_UNKNOWN ? learn_age(server, io) : CLICKHOUSE_DONE;
	if (outcome == CLICKHOUSE_DONE)
		outcome = list_columns(server, io);
	plan->count = 0;
	for (unsigned i = 0; outcome == CLICKHOUSE_DONE && i < batch->field_count; i++)
		outcome = plan_field(server, &batch->fields[i], &plan->conversions[i], plan);
	return outcome;
}

// With this header, the server refuses the rows if a type has changed since it was listed.
static void add_names_and_types(gale_buffer *body, const struct clickhouse_plan *plan)
{
	row_binary_add_size(body, plan->count);
	for (size_t i = 0; i < plan->count; i++)
		row_binary_add_string(body, plan->names[i], strlen(plan->names[i]));
	for (size_t i = 0; i < plan->count; i++)
		row_binary_add_string(body, plan->types[i], strlen(plan->types[i]));
}

// An old server knows a repeat only by its content, so it would drop a new batch that equals an
// earlier one. This says whether the body may be such a batch.
static bool equals_earlier_insert(struct clickhouse_server *server, struct batch_token token)
{
	const gale_buffer *body = &server->body;
	const uint64_t hash =
		gale_stable_hash(body->data, MIN(body->size, (size_t)HASHED_BYTES)) + body->size;
	bool equals = false, known = false;
	for (unsigned i = 0; i < MIN(server->insert_count, (unsigned)REMEMBERED_INSERTS); i++) {
		const bool same = memcmp(&server->inserts[i].token, &token, sizeof token) == 0;
		equals |= !same && server->inserts[i].hash == hash;
		known |= same;
	}
	if (!known)
		server->inserts[server->insert_count++ % REMEMBERED_INSERTS] =
			(struct clickhouse_insert){ token, hash };
	return equals;
}

static enum clickhouse_outcome send_rows(struct clickhouse_server *server, gale_io *io,
					 const struct batch_view *batch,
					 const struct clickhouse_plan *plan,
					 struct row_binary_result *result)
{
	const bool modern = server->age == AGE_MODERN;
	server->body.size = 0;
	if (modern)
		add_names_and_types(&server->body, plan);
	*result = row_binary_write(&server->body, batch, plan->conversions, &server->refused);
	if (!result->rows)
		return CLICKHOUSE_DONE;

	GALE_AUTO_FREE char *sql = sql_insert(server->name, plan->names, plan->count,
					      modern ? "RowBinaryWithNamesAndTypes" : "RowBinary");
	GALE_AUTO_FREE char *query = evhttp_uriencode(sql, -1, 0);
	GALE_AUTO_BUFFER gale_buffer parameters = { 0 };
	gale_buffer_printf(&parameters, "&query=%s", query);
	// An asynchronous insert, which a profile may make the default, is not checked for repeats.
	// A few rows with wrong times could otherwise have the whole batch refused for its
	// partitions. In one block, the rows are all checked before any is stored.
	if (modern)
		gale_buffer_printf(&parameters,
				   "&async_insert=0&max_partitions_per_insert_block=0"
				   "&max_insert_block_size=%d"
				   "&insert_deduplication_token=gale-%016" PRIx64 "-%" PRIu64,
				   BLOCK_ROWS, batch->token.nonce, batch->token.number);
	else if (equals_earlier_insert(server, batch->token))
		gale_buffer_add_string(&parameters, "&insert_deduplicate=0");
	return command(server, io, gale_buffer_string(&parameters),
		       (gale_text){ server->body.data, server->body.size });
}

// `sent` counts, from 0, only the rows that were not left out before.
static void add_refused(struct refused_rows *refused, unsigned sent)
{
	unsigned at = 0;
	while (at < refused->count && refused->numbers[at] <= sent + at)
		at++;
	memmove(&refused->numbers[at + 1], &refused->numbers[at],
		(refused->count++ - at) * sizeof *refused->numbers);
	refused->numbers[at] = sent + at;
}

// The server names one row at a time. It does not remember the token of an insert that it refused.
enum clickhouse_outcome server_insert(struct clickhouse_server *server, gale_io *io,
				      const struct batch_view *batch,
				      const struct clickhouse_plan *plan,
				      struct row_binary_result *result)
{
	for (server->refused.count = 0;;) {
		const enum clickhouse_outcome outcome = send_rows(server, io, batch, plan, result);
		if (outcome != CLICKHOUSE_BAD_ROWS || !server->culprit ||
		    server->culprit > result->rows || server->refused.count == REFUSED_ROWS_MAX)
			return outcome;
		add_refused(&server->refused, server->culprit - 1);
	}
}

void server_free(struct clickhouse_server *server)
{
	gale_http_client_free(server->client);
	json_decref(server->table);
	gale_buffer_free(&server->trouble);
	gale_buffer_free(&server->body);
}
