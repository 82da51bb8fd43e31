// SPDX-License-Identifier: BSD-3-Clause
// Writes statements in ClickHouse's SQL.
#include "sql.h"

#include "types.h"

// A table that is not replicated remembers so many inserts, to know one that is repeated.
enum { DEDUPLICATION_WINDOW = 1000 };

static void add_quoted(gale_buffer *sql, char quote, const char *text)
{
	gale_buffer_add_char(sql, quote);
	for (; *text; text++) {
		if (*text == quote || *text == '\\' || (unsigned char)*text < ' ')
			gale_buffer_printf(sql, "\\x%02x", *text);
		else
			gale_buffer_add_char(sql, *text);
	}
	gale_buffer_add_char(sql, quote);
}

static void add_name(gale_buffer *sql, const char *before, const char *name)
{
	gale_buffer_add_string(sql, before);
	add_quoted(sql, '`', name);
}

static void add_table(gale_buffer *sql, const char *before, struct table_name name)
{
	if (name.database)
		add_name(sql, before, name.database);
	add_name(sql, name.database ? "." : before, name.table);
}

static const gale_field *time_column(const gale_schema *columns)
{
	const gale_field *time = gale_schema_event_time(columns);
	for (uint32_t i = 0; !time && i < columns->count; i++)
		if (columns->fields[i].kind == GALE_TIME)
			time = &columns->fields[i];
	return time;
}

char *sql_create_table(struct table_name name, const gale_schema *columns, bool modern)
{
	gale_buffer sql = { 0 };
	add_table(&sql, "CREATE TABLE IF NOT EXISTS ", name);
	for (uint32_t i = 0; i < columns->count; i++) {
		add_name(&sql, i ? ",\n    " : " (\n    ", columns->fields[i].name);
		gale_buffer_printf(&sql, " %s", type_for_field(&columns->fields[i], modern));
	}
	gale_buffer_add_string(&sql, "\n) ENGINE = MergeTree");
	const gale_field *time = time_column(columns);
	if (time && modern) {
		add_name(&sql, "\nPARTITION BY toYYYYMM(", time->name);
		gale_buffer_add_char(&sql, ')');
	}
	if (time)
		add_name(&sql, "\nORDER BY ", time->name);
	else
		gale_buffer_add_string(&sql, "\nORDER BY tuple()");
	if (modern)
		gale_buffer_printf(&sql, "\nSETTINGS non_replicated_deduplication_window = %d",
				   DEDUPLICATION_WINDOW);
	return gale_buffer_string(&sql);
}

char *sql_list_columns(struct table_name name)
{
	gale_buffer sql = { 0 };
	gale_buffer_add_string(
		&sql, "SELECT name, type, default_kind FROM system.columns WHERE database = ");
	if (name.database)
		add_quoted(&sql, '\'', name.database);
	else
		gale_buffer_add_string(&sql, "currentDatabase()");
	gale_buffer_add_string(&sql, " AND table = ");
	add_quoted(&sql, '\'', name.table);
	gale_buffer_add_string(&sql, " FORMAT JSONCompact");
	return gale_buffer_string(&sql);
}

char *sql_insert(struct table_name name, const char *const *columns, size_t count,
		 const char *format)
{
	gale_buffer sql = { 0 };
	add_table(&sql, "INSERT INTO ", name);
	for (size_t i = 0; i < count; i++)
		add_name(&sql, i ? ", " : " (", columns[i]);
	gale_buffer_printf(&sql, ") FORMAT %s", format);
	return gale_buffer_string(&sql);
}
