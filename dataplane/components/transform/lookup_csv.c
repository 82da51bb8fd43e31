// SPDX-License-Identifier: BSD-3-Clause
// Fills the lookup bolt's table from the rows of a text file.
#include <ctype.h>
#include <strings.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "address_cell.h"
#include "csv_layout.h"

enum { LONGEST_JOINED = 4096, LONGEST_NUMBER = 400 };

struct lookup_csv {
	struct lookup_table *table;
	struct csv_reader csv;
	struct csv_layout layout;
	size_t columns[GALE_MAX_FIELDS]; // in the file, of each added column
	size_t last_column; // that is needed
	enum lookup_repeats repeats;
	char decimal_mark; // as the option says or the numbers have shown; or 0
	bool guessed_point; // a number like 1.234 was taken as written
};

// A key of any kind. A range's value is no part of it.
union lookup_key {
	gale_ip_range range;
	gale_text text; // as large and as aligned as any other kind
};

static bool refuse_cell(struct lookup_csv *file, size_t column, gale_text cell, const char *problem,
			const char *what)
{
	enum { SHOWN = 80 };
	GALE_AUTO_BUFFER gale_buffer shown = { 0 };
	gale_format_printable(&shown, cell.data, MIN(cell.size, (size_t)SHOWN));
	return lookup_refuse(file->table, "column %zu: %s%s, found \"%s\"", column + 1, problem,
			     what, gale_buffer_string(&shown));
}

// Whether a number has one mark, where both a decimal and a thousands mark could stand: 1,234.
static bool is_ambiguous(gale_text number, char mark)
{
	const size_t sign = number.data[0] == '-' || number.data[0] == '+';
	size_t digits = 0;
	for (size_t i = sign; i < number.size; i++)
		digits += isdigit((unsigned char)number.data[i]) != 0;
	return digits >= 4 && digits <= 6 && number.size == sign + digits + 1 &&
	       number.data[number.size - 4] == mark && number.data[sign] != '0';
}

// Returns the decimal mark that a number shows by itself, or 0.
static char shown_mark(gale_text number)
{
	const char *comma = memrchr(number.data, ',', number.size);
	const char *point = memrchr(number.data, '.', number.size);
	const char *last = !comma || (point && point > comma) ? point : comma;
	if (last == NULL || is_ambiguous(number, *last))
		return '\0';
	const bool repeated = memchr(number.data, *last, number.size) != last;
	return (char)(repeated ? ',' + '.' - *last : *last);
}

// Parses a number with this decimal mark, and with the other one between its thousands.
static bool parse_marked(gale_kind kind, gale_text number, char mark, void *value)
{
	char plain[LONGEST_NUMBER];
	size_t size = 0;
	bool fraction = false;
	for (size_t i = 0; i < number.size; i++) {
		const char letter = number.data[i];
		if (letter == ',' + '.' - mark) {
			size_t digits = 0;
			while (i + 1 + digits < number.size &&
			       isdigit((unsigned char)number.data[i + 1 + digits]))
				digits++;
			if (fraction || i == 0 || digits != 3)
				return false;
		} else if (size < sizeof(plain)) {
			fraction |= letter == mark;
			plain[size++] = (char)(letter == mark ? '.' : letter);
		}
	}
	while (kind != GALE_DOUBLE && fraction && size > 2 && plain[size - 1] == '0' &&
	       plain[size - 2] != '.')
		size--;
	return size < sizeof(plain) && gale_parse_value(kind, plain, size, value);
}

static bool parse_number(struct lookup_csv *file, size_t column, gale_text cell, gale_kind kind,
			 void *value)
{
	static const char advice[] = "; set decimal: point or decimal: comma";
	const char shown = shown_mark(cell);
	char mark = file->decimal_mark;
	if (file->table->format->decimal == DECIMAL_AUTO) {
		if (shown == ',' && file->guessed_point)
			return refuse_cell(file, column, cell,
					   "expected a decimal point, as in an earlier row",
					   advice);
		if (shown != '\0' && (mark == '\0' || mark == shown))
			mark = file->decimal_mark = shown;
		const bool point = is_ambiguous(cell, '.');
		// 12.000 is twelve to some spreadsheets, and twelve thousand to others.
		if ((point && kind != GALE_DOUBLE && mark != ',') ||
		    (!mark && is_ambiguous(cell, ',')))
			return refuse_cell(file, column, cell,
					   "expected a number that has one meaning", advice);
		file->guessed_point |= point && !mark;
	}
	return parse_marked(kind, cell, (char)(mark ?: '.'), value) ||
	       refuse_cell(file, column, cell, "expected ", gale_kind_expects(kind));
}

static bool parse_cell(struct lookup_csv *file, size_t column, gale_kind kind, void *value)
{
	if (gale_kind_is_view(kind)) {
		*(gale_text *)value = csv_cell(&file->csv, column);
		return true;
	}
	gale_text cell = csv_bare_cell(&file->csv, column);
	const char *expects = gale_kind_expects(kind);
	if (gale_kind_is_integer(kind) && cell.size > 2 && strncasecmp(cell.data, "AS", 2) == 0)
		cell = (gale_text){ cell.data + 2, cell.size - 2 };
	if (gale_kind_is_number(kind) &&
	    (memchr(cell.data, '.', cell.size) || memchr(cell.data, ',', cell.size)))
		return parse_number(file, column, cell, kind, value);
	if (kind == GALE_TIME) {
		// Rows are in no order, so no time says anything about the next.
		gale_time_reader reader = gale_time_reader_new(file->table->format->times);
		expects = gale_read_time(&reader, cell, value);
	} else if (gale_parse_value(kind, cell.data, cell.size, value)) {
		expects = NULL;
	}
	return expects == NULL || refuse_cell(file, column, cell, "expected ", expects);
}

static bool read_record(struct lookup_csv *file, char *record)
{
	const struct lookup_format *format = file->table->format;
	for (size_t i = 0; i < format->added_count; i++) {
		const struct lookup_column *column = &format->added[i];
		if (csv_cell(&file->csv, file->columns[i]).size == 0)
			continue;
		if (!parse_cell(file, file->columns[i], column->kind, record + column->offset) ||
		    (gale_kind_is_view(column->kind) &&
		     !lookup_keep_text(file->table, (gale_text *)(record + column->offset))))
			return false;
	}
	return true;
}

static bool read_key(struct lookup_csv *file, union lookup_key *key)
{
	const struct csv_layout *layout = &file->layout;
	const gale_kind kind = file->table->format->key_kind;
	if (kind != GALE_IP)
		return parse_cell(file, layout->key, kind, key);
	gale_text cell = csv_cell(&file->csv, layout->key);
	if (layout->kind == LAYOUT_PREFIX &&
	    !address_cell_read(cell, layout->decimal_keys, &key->range))
		return true;
	cell = csv_bare_cell(&file->csv, layout->key);
	const gale_text second = csv_bare_cell(&file->csv, layout->second);
	const bool alone = layout->kind == LAYOUT_PREFIX || second.size == 0;
	const char *problem = alone ? address_cell_read(cell, layout->decimal_keys, &key->range)
				    : address_cells_read(layout->kind, cell, second, &key->range);
	if (problem == NULL)
		return true;
	gale_ip_number number;
	const bool decimal = address_cell_decimal(cell, &number);
	if (!alone && (decimal || address_cell_is_one(cell)))
		return refuse_cell(file, layout->second, second, problem, "");
	const char *advice = decimal ? " (for decimal addresses, set layout: prefix)"
			     : file->table->rows == 0 && !address_cell_is(cell)
				     ? " (the options separator and column say where they are)"
				     : "";
	return refuse_cell(file, layout->key, cell, problem, advice);
}

// Whether a text is one of the values that have been joined with commas.
static bool is_among(gale_text joined, gale_text text)
{
	const char *end = joined.data + joined.size;
	for (const char *at = joined.data;
	     (at = memmem(at, (size_t)(end - at), text.data, text.size)); at++)
		if ((at == joined.data || at[-1] == ',') &&
		    (at + text.size == end || at[text.size] == ','))
			return true;
	return false;
}

static bool join_text(struct lookup_table *table, gale_text *kept, gale_text more)
{
	char joined[LONGEST_JOINED + GALE_VIEW_PADDING] = "";
	if (kept->size + 1 + more.size > LONGEST_JOINED)
		return lookup_refuse(table,
				     "the values of this key would pass %d bytes; set repeats: "
				     "first or repeats: last",
				     LONGEST_JOINED);
	char *comma = mempcpy(joined, kept->data, kept->size);
	*comma = ',';
	memcpy(comma + 1, more.data, more.size);
	*kept = (gale_text){ joined, kept->size + 1 + more.size };
	return lookup_keep_text(table, kept);
}

// Returns false, without an error, if the records differ in more than their texts.
static bool join_records(struct lookup_table *table, char *kept, const char *record)
{
	const struct lookup_format *format = table->format;
	for (size_t i = 0; i < format->added_count; i++) {
		const size_t offset = format->added[i].offset,
			     size = gale_kind_size(format->added[i].kind);
		const char *absent = (const char *)format->defaults + offset;
		if (!memcmp(kept + offset, record + offset, size))
			continue;
		if (!gale_kind_is_view(format->added[i].kind))
			return false;
		gale_text *old = (gale_text *)(kept + offset),
			  more = *(const gale_text *)(record + offset);
		if (memcmp(old, absent, size) == 0)
			*old = more;
		else if (memcmp(&more, absent, size) != 0 && !is_among(*old, more) &&
			 !join_text(table, old, more))
			return false;
	}
	return true;
}

static bool merge_repeat(struct lookup_csv *file, const struct lookup_entry *entry,
			 const char *record)
{
	struct lookup_table *table = file->table;
	const size_t size = table->format->record_size;
	char *kept = table->records.data + entry->record * size;
	if (file->repeats == REPEATS_LAST)
		memcpy(kept, record, size);
	if (file->repeats == REPEATS_FIRST || memcmp(kept, record, size) == 0 ||
	    (file->repeats == REPEATS_JOIN && join_records(table, kept, record)))
		return true;
	GALE_AUTO_FREE char *earlier = file->csv.unnumbered ? gale_strdup("an earlier entry")
							    : gale_sprintf("line %u", entry->line);
	const gale_text key = csv_cell(&file->csv, file->layout.key);
	GALE_AUTO_BUFFER gale_buffer shown = { 0 };
	gale_format_printable(&shown, key.data, MIN(key.size, (size_t)GALE_SHOWN_MAX));
	return lookup_refuse(table, "%s has the same key (%s), with other values; set repeats: %s",
			     earlier, gale_buffer_string(&shown),
			     file->repeats == REPEATS_JOIN
				     ? "first or last, since only text can be joined"
				     : "first, last or join");
}

// Rows may be short only where no header says how long they are, and between blanks.
static bool check_cell_count(struct lookup_csv *file)
{
	const struct csv_reader *csv = &file->csv;
	const struct csv_layout *layout = &file->layout;
	size_t filled = csv->cell_count;
	while (csv->cells[filled - 1].size == 0)
		filled--;
	if (!layout->has_header)
		return filled <= layout->name_count ||
		       lookup_refuse(file->table,
				     "expected at most %zu cells, found %zu; if there are more "
				     "columns, name them in the option columns",
				     layout->name_count, filled);
	return (filled <= layout->name_count &&
		(file->last_column < csv->cell_count || csv->separator == ' ')) ||
	       (csv->row.data[0] != '#' &&
		lookup_refuse(file->table, "expected %zu cells, as in the header, found %zu",
			      layout->name_count, csv->cell_count));
}

static void read_row(struct lookup_csv *file)
{
	struct lookup_table *table = file->table;
	const struct lookup_format *format = table->format;
	// An indented comment is no row either.
	if ((file->csv.row.data[0] == '#' && !gale_kind_is_view(format->key_kind) &&
	     file->layout.key == 0) ||
	    !check_cell_count(file))
		return;
	union lookup_key key;
	char *record = lookup_next_record(table);
	if (record == NULL || !read_key(file, &key) || !read_record(file, record))
		return;
	struct lookup_entry *entry = lookup_find_or_add(table, table->keys, &key);
	if (entry == NULL)
		return;
	if (entry->line != 0) {
		merge_repeat(file, entry, record);
		return;
	}
	if (table->rows == LOOKUP_MAX_ROWS)
		lookup_refuse(table, "a table may have at most %d rows", LOOKUP_MAX_ROWS);
	*entry = (struct lookup_entry){ (uint32_t)table->rows++, (uint32_t)MAX(table->line, 1) };
	table->records.size += format->record_size;
	if (format->key_kind == GALE_IP) {
		key.range.value = entry->record;
		lookup_add_range(table, &key.range);
	}
}

// A name such as "#1 Hosting" in the first column makes its row a comment.
static void warn_if_row(void *handle, gale_text comment)
{
	struct lookup_csv *file = handle;
	struct csv_reader *csv = &file->csv;
	if (comment.size < 2 || comment.size > CSV_MAX_COLUMNS || comment.data[0] != '#' ||
	    isspace((unsigned char)comment.data[1]) || !csv_begin_row(csv, comment.size))
		return;
	csv_split_plainly(csv, comment);
	csv_end_row(csv);
	if (csv->cell_count >= file->layout.name_count &&
	    address_cell_is(csv_bare_cell(csv, file->layout.key)))
		lookup_warn(file->table,
			    "this line is skipped as a comment; if it is a row, put its "
			    "first cell in quotes, and if not, put a blank after the #");
}

static void read_rows(void *handle)
{
	static const char *const spaced_comments[] = { "# ", NULL };
	struct lookup_csv *file = handle;
	struct lookup_table *table = file->table;
	const struct lookup_format *format = table->format;
	file->last_column = MAX(file->layout.key, file->layout.second);
	for (size_t i = 0; i < format->added_count; i++) {
		if (!csv_layout_column(&file->layout, format->added[i].name, &file->columns[i]))
			return;
		file->last_column = MAX(file->last_column, file->columns[i]);
	}
	// A published list names a prefix once for each of its uses. A table with a header is more
	// often the user's own, where a second row is a mistake.
	const bool own = file->layout.has_header && !file->csv.unnumbered;
	file->repeats = format->repeats ?: own ? REPEATS_REFUSE : REPEATS_JOIN;
	file->decimal_mark = "\0.,"[format->decimal];

	const gale_kind kind = format->key_kind;
	const size_t key_size = kind == GALE_IP           ? offsetof(gale_ip_range, value)
				: gale_kind_is_view(kind) ? GALE_TEXT_KEY
							  : gale_kind_size(kind);
	table->keys = gale_table_new_on(&table->account, key_size, sizeof(struct lookup_entry));
	if (gale_kind_is_view(kind))
		file->csv.comments = spaced_comments; // "#tag" may well be a key
	if (kind == GALE_IP && own && file->layout.key > 0) {
		file->csv.on_comment = warn_if_row;
		file->csv.context = file;
	}
	file->csv.streaming = true;
	while (csv_next_row(&file->csv))
		read_row(file);
	if (kind == GALE_IP) {
		gale_table_free(table->keys); // it only served to find repeated prefixes
		table->keys = NULL;
	}
}

static void *open_file(struct lookup_table *table)
{
	struct lookup_csv *file = gale_alloc(1, sizeof(*file));
	file->table = table;
	if (csv_open(&file->csv, table))
		csv_layout_find(&file->layout, &file->csv);
	return file;
}

// Every column that has a name is added, except those of the key.
static const char *default_column(void *handle, size_t index)
{
	const struct csv_layout *layout = &((struct lookup_csv *)handle)->layout;
	for (size_t i = 0; i < layout->name_count; i++)
		if (i != layout->key && i != layout->second && layout->names[i][0] != '\0' &&
		    index-- == 0)
			return layout->names[i];
	return NULL;
}

static gale_kind kind_of(void *handle, const char *column)
{
	(void)handle, (void)column;
	return GALE_TEXT;
}

static void close_file(void *handle)
{
	struct lookup_csv *file = handle;
	csv_layout_free(&file->layout);
	csv_close(&file->csv);
	free(file);
}

const struct lookup_source lookup_csv = { open_file, default_column, kind_of, read_rows,
					  close_file };
