// SPDX-License-Identifier: BSD-3-Clause
// libcsv splits the cells. It is fed a line at a time, which gives each row its line number.
#include "csv_reader.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdlib.h>

#include <gale/file.h>
#include <gale/lines.h>
#include <gale/memory.h>
#include <gale/value.h>

enum { PREAMBLE_ROWS = 32, READ_BYTES = 1 << 20 };

bool csv_reader_refuse(struct csv_reader *csv, const char *format, ...)
{
	if (csv->error != NULL)
		return false;
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	csv->error = csv->line > 0 ? gale_sprintf("%s:%zu: %s", csv->path, csv->line, message)
				   : gale_sprintf("%s: %s", csv->path, message);
	return false;
}

static bool decode_utf16(struct csv_reader *csv)
{
	gale_buffer utf8 = { 0 };
	size_t left = csv->text.size, room = 2 * left;
	char *from = csv->text.data, *to = gale_buffer_room(&utf8, room);
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	bool decoded = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
	iconv_close(converter);
	utf8.size = (size_t)(to - utf8.data);
	gale_buffer_free(&csv->text);
	csv->text = utf8;
	return decoded || csv_reader_refuse(csv, "broken UTF-16; save the file as CSV in UTF-8");
}

static bool decode(struct csv_reader *csv)
{
	const char *text = gale_buffer_string(&csv->text);
	if ((strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0) &&
	    !decode_utf16(csv))
		return false;
	text = gale_buffer_string(&csv->text);
	size_t line = 1;
	for (size_t i = 0, step; i < csv->text.size; i += step) {
		uint32_t letter = (unsigned char)text[i];
		step = letter < 0x80 ? 1 : gale_utf8_decode(text + i, csv->text.size - i, &letter);
		line += letter == '\n';
		if (step == 0 || letter == 0) {
			csv->line = line;
			return csv_reader_refuse(csv,
						 "not UTF-8 text; save the file as CSV in UTF-8");
		}
	}
	csv->next = (struct csv_position){ gale_bom_size(text, csv->text.size), 1 };
	return true;
}

// Returns the line at a position, with its line end, and advances the position.
static gale_text take_line(const struct csv_reader *csv, struct csv_position *position)
{
	const char *start = csv->text.data + position->offset,
		   *end = start + strcspn(start, "\r\n");
	end += *end == '\r';
	end += *end == '\n';
	position->offset += (size_t)(end - start);
	position->line++;
	return (gale_text){ start, (size_t)(end - start) };
}

// Chooses the separator that the most lines have outside quotes, unless Excel's `sep=;` names one.
static char choose_separator(struct csv_reader *csv)
{
	static const char separators[] = ",;\t|";
	const char *first = csv->text.data + csv->next.offset;
	if (strncmp(first, "sep=", 4) == 0 && strcspn(first, "\r\n") == 5)
		return take_line(csv, &csv->next).data[4];

	unsigned lines[sizeof(separators)] = { 0 }, best = 0;
	struct csv_position position = csv->next;
	bool quoted = false;
	for (unsigned rows = 0; rows < 2 * PREAMBLE_ROWS && position.offset < csv->text.size;) {
		gale_text line = take_line(csv, &position);
		if (line.data[0] == '#')
			continue;
		bool has[sizeof(separators)] = { 0 };
		for (size_t i = 0; i < line.size; i++) {
			const char *separator = strchr(separators, line.data[i]);
			quoted ^= line.data[i] == '"';
			if (separator != NULL && !quoted)
				has[separator - separators] = true;
		}
		for (unsigned i = 0; i < sizeof(separators); i++)
			lines[i] += has[i];
		rows++;
	}
	for (unsigned i = 0; i < sizeof(separators); i++)
		best = lines[i] > lines[best] ? i : best;
	return separators[best];
}

// The size of the space, tab or no-break space that a text starts with, or 0.
static size_t blank_at(const char *text, size_t size)
{
	if (size >= 2 && memcmp(text, "\xc2\xa0", 2) == 0)
		return 2;
	return size >= 1 && (text[0] == ' ' || text[0] == '\t');
}

static void add_cell(void *data, size_t size, void *argument)
{
	struct csv_reader *csv = argument;
	const char *text = data;
	for (size_t blank; (blank = blank_at(text, size)); size -= blank)
		text += blank;
	for (size_t blank = 1; blank <= 2 && blank <= size;) {
		bool found = blank_at(text + size - blank, blank) == blank;
		size -= found ? blank : 0;
		blank = found ? 1 : blank + 1;
	}
	if (csv->cell_count < CSV_READER_MAX_COLUMNS)
		csv->cells[csv->cell_count++].size = size;
	else if (size > 0)
		csv_reader_refuse(csv, "more than %d columns", CSV_READER_MAX_COLUMNS);
	gale_buffer_add(&csv->row, text, size);
}

static void end_row(int terminator, void *argument)
{
	(void)terminator;
	((struct csv_reader *)argument)->row_ended = true;
}

static bool read_row(struct csv_reader *csv)
{
	csv->cell_count = csv->row.size = 0;
	csv->row_ended = false;
	csv->line = csv->next.line;
	if (strncmp(csv->text.data + csv->next.offset, csv->comment, strlen(csv->comment)) == 0)
		return take_line(csv, &csv->next).size > 0;
	while (!csv->row_ended && csv->next.offset < csv->text.size) {
		gale_text line = take_line(csv, &csv->next);
		if (csv_parse(&csv->parser, line.data, line.size, add_cell, end_row, csv) !=
		    line.size)
			return csv_reader_refuse(csv,
						 "a stray quote; put the cell in quotes, and write "
						 "each quote inside it twice");
	}
	return csv->row_ended || csv_fini(&csv->parser, add_cell, end_row, csv) == 0 ||
	       csv_reader_refuse(csv, "this row's quote is never closed");
}

bool csv_reader_next(struct csv_reader *csv)
{
	do {
		if (csv->error != NULL || csv->next.offset == csv->text.size)
			return false;
	} while (!read_row(csv) || csv->row.size == 0);
	const char *data = gale_buffer_string(&csv->row);
	for (size_t i = 0; i < csv->cell_count; data += csv->cells[i++].size)
		csv->cells[i].data = data;
	return csv->error == NULL;
}

// Turns "Customer name" into customer_name. The caller frees the result.
static char *column_name(const char *text, size_t size)
{
	char *name = gale_alloc(size + 1, 1), *end = name;
	for (size_t i = 0; i < size; i++) {
		unsigned char letter = (unsigned char)text[i];
		if (isalnum(letter) || letter >= 0x80)
			*end++ = (char)tolower(letter);
		else if (end > name && end[-1] != '_')
			*end++ = '_';
	}
	if (end > name && end[-1] == '_')
		end[-1] = '\0';
	return name;
}

static void forget_names(struct csv_reader *csv)
{
	while (csv->name_count > 0)
		free(csv->names[--csv->name_count]);
}

// Returns how many columns have this name. *column gets the last of them.
static size_t count_named(const struct csv_reader *csv, const char *written, size_t *column)
{
	GALE_AUTO_FREE char *name = column_name(written, strlen(written));
	size_t count = 0;
	for (size_t i = 0; i < csv->name_count; i++) {
		if (strcmp(csv->names[i], name) == 0) {
			*column = i;
			count++;
		}
	}
	return count;
}

// Takes the next row as the header, and returns a score for how much it looks like one. Each wanted
// name counts, and so does having several cells, since a title has only one.
static size_t try_header(struct csv_reader *csv, gale_list wanted)
{
	forget_names(csv);
	if (!csv_reader_next(csv))
		return 0;
	size_t filled = 0, present = 0, column;
	for (size_t i = 0; i < csv->cell_count; i++) {
		csv->names[csv->name_count++] = column_name(csv->cells[i].data, csv->cells[i].size);
		filled += csv->cells[i].size > 0;
	}
	for (size_t i = 0; i < wanted.count; i++)
		present += count_named(csv, wanted.items[i], &column) > 0;
	return 1 + (filled > 1) + 2 * present;
}

static void find_header(struct csv_reader *csv, gale_list wanted)
{
	size_t best = 0;
	csv->comment = "#";
	csv->header = csv->next;
	for (unsigned i = 0; i < PREAMBLE_ROWS && best < 2 + 2 * wanted.count; i++) {
		struct csv_position position = csv->next;
		size_t score = try_header(csv, wanted);
		if (score > best) {
			best = score;
			csv->header = position;
		}
	}
	csv->next = csv->header;
	if (try_header(csv, wanted) == 0) {
		csv->line = 0;
		csv_reader_refuse(csv, "the file is empty");
	}
}

bool csv_reader_column(struct csv_reader *csv, const char *name, size_t *column)
{
	size_t count = count_named(csv, name, column);
	if (count > 0)
		return count == 1 ||
		       csv_reader_refuse(csv, "%zu columns are named \"%s\"", count, name);
	gale_speller speller = { .typed = name };
	for (size_t i = 0; i < csv->name_count; i++)
		gale_speller_offer(&speller, csv->names[i]);
	csv_reader_refuse(csv, "no column \"%s\"%s", name, gale_speller_advice(&speller));
	return false;
}

struct csv_reader *csv_reader_open(const char *path, gale_list wanted)
{
	struct csv_reader *csv = gale_alloc(1, sizeof(*csv));
	csv->path = path;
	csv_init(&csv->parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
	csv_set_blk_size(&csv->parser, READ_BYTES);
	const int cause = gale_read_file(path, CSV_READER_MAX_BYTES, &csv->text);
	if (cause == EFBIG) {
		csv_reader_refuse(csv, "a table may have at most %d MiB",
				  CSV_READER_MAX_BYTES >> 20);
	} else if (cause != 0) {
		csv_reader_refuse(csv, "%s", strerror(cause));
	} else if (decode(csv)) {
		csv_set_delim(&csv->parser, (unsigned char)choose_separator(csv));
		find_header(csv, wanted);
	}
	return csv;
}

void csv_reader_close(struct csv_reader *csv)
{
	forget_names(csv);
	csv_free(&csv->parser);
	gale_buffer_free(&csv->text);
	gale_buffer_free(&csv->row);
	free(csv->error);
	free(csv);
}
