// SPDX-License-Identifier: BSD-3-Clause
// libcsv splits the cells. It is fed a line at a time, which gives each row its line number.
#include "sheet.h"

#include <csv.h>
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

bool sheet_refuse(struct sheet *sheet, const char *format, ...)
{
	if (sheet->error != NULL)
		return false;
	char message[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	sheet->error = sheet->line > 0
			       ? gale_sprintf("%s:%zu: %s", sheet->path, sheet->line, message)
			       : gale_sprintf("%s: %s", sheet->path, message);
	return false;
}

static bool decode_utf16(struct sheet *sheet)
{
	gale_buffer utf8 = { 0 };
	size_t left = sheet->text.size, room = 2 * left;
	char *from = sheet->text.data, *to = gale_buffer_room(&utf8, room);
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	bool decoded = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
	iconv_close(converter);
	utf8.size = (size_t)(to - utf8.data);
	gale_buffer_free(&sheet->text);
	sheet->text = utf8;
	return decoded || sheet_refuse(sheet, "broken UTF-16; save the file as CSV in UTF-8");
}

static bool decode(struct sheet *sheet)
{
	const char *text = gale_buffer_string(&sheet->text);
	if ((strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0) &&
	    !decode_utf16(sheet))
		return false;
	text = gale_buffer_string(&sheet->text);
	size_t line = 1;
	for (size_t i = 0, step; i < sheet->text.size; i += step) {
		uint32_t letter = (unsigned char)text[i];
		step = letter < 0x80 ? 1
				     : gale_utf8_decode(text + i, sheet->text.size - i, &letter);
		line += letter == '\n';
		if (step == 0 || letter == 0) {
			sheet->line = line;
			return sheet_refuse(sheet, "not UTF-8 text; save the file as CSV in UTF-8");
		}
	}
	sheet->next = (struct sheet_mark){ gale_bom_size(text, sheet->text.size), 1 };
	return true;
}

// Takes the next line, with its end.
static gale_text take_line(const struct sheet *sheet, struct sheet_mark *mark)
{
	const char *start = sheet->text.data + mark->offset, *end = start + strcspn(start, "\r\n");
	end += *end == '\r';
	end += *end == '\n';
	mark->offset += (size_t)(end - start);
	mark->line++;
	return (gale_text){ start, (size_t)(end - start) };
}

// The separator that the most lines have outside quotes, unless Excel's `sep=;` names it.
static char choose_separator(struct sheet *sheet)
{
	static const char separators[] = ",;\t|";
	const char *first = sheet->text.data + sheet->next.offset;
	if (strncmp(first, "sep=", 4) == 0 && strcspn(first, "\r\n") == 5)
		return take_line(sheet, &sheet->next).data[4];

	unsigned lines[sizeof(separators)] = { 0 }, best = 0;
	struct sheet_mark mark = sheet->next;
	bool quoted = false;
	for (unsigned rows = 0; rows < 2 * PREAMBLE_ROWS && mark.offset < sheet->text.size;) {
		gale_text line = take_line(sheet, &mark);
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

// The size of the blank, or no-break space, at a place.
static size_t blank_at(const char *text, size_t size)
{
	if (size >= 2 && memcmp(text, "\xc2\xa0", 2) == 0)
		return 2;
	return size >= 1 && (text[0] == ' ' || text[0] == '\t');
}

static void add_cell(void *data, size_t size, void *argument)
{
	struct sheet *sheet = argument;
	const char *text = data;
	for (size_t blank; (blank = blank_at(text, size)); size -= blank)
		text += blank;
	for (size_t blank = 1; blank <= 2 && blank <= size;) {
		bool found = blank_at(text + size - blank, blank) == blank;
		size -= found ? blank : 0;
		blank = found ? 1 : blank + 1;
	}
	if (sheet->cell_count < SHEET_MAX_COLUMNS)
		sheet->cells[sheet->cell_count++].size = size;
	else if (size > 0)
		sheet_refuse(sheet, "more than %d columns", SHEET_MAX_COLUMNS);
	gale_buffer_add(&sheet->row, text, size);
}

static void end_row(int terminator, void *argument)
{
	(void)terminator;
	((struct sheet *)argument)->row_ended = true;
}

static bool read_row(struct sheet *sheet)
{
	sheet->cell_count = sheet->row.size = 0;
	sheet->row_ended = false;
	sheet->line = sheet->next.line;
	if (strncmp(sheet->text.data + sheet->next.offset, sheet->comment,
		    strlen(sheet->comment)) == 0)
		return take_line(sheet, &sheet->next).size > 0;
	while (!sheet->row_ended && sheet->next.offset < sheet->text.size) {
		gale_text line = take_line(sheet, &sheet->next);
		if (csv_parse(sheet->parser, line.data, line.size, add_cell, end_row, sheet) !=
		    line.size)
			return sheet_refuse(sheet,
					    "a stray quote; put the cell in quotes, and write "
					    "each quote inside it twice");
	}
	return sheet->row_ended || csv_fini(sheet->parser, add_cell, end_row, sheet) == 0 ||
	       sheet_refuse(sheet, "this row's quote is never closed");
}

bool sheet_next(struct sheet *sheet)
{
	do {
		if (sheet->error != NULL || sheet->next.offset == sheet->text.size)
			return false;
	} while (!read_row(sheet) || sheet->row.size == 0);
	const char *data = gale_buffer_string(&sheet->row);
	for (size_t i = 0; i < sheet->cell_count; data += sheet->cells[i++].size)
		sheet->cells[i].data = data;
	return sheet->error == NULL;
}

// "Customer name" is customer_name. To be freed.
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

static void forget_names(struct sheet *sheet)
{
	while (sheet->name_count > 0)
		free(sheet->names[--sheet->name_count]);
}

// How many columns have a name, and the last of them.
static size_t count_named(const struct sheet *sheet, const char *written, size_t *column)
{
	char *name = column_name(written, strlen(written));
	size_t count = 0;
	for (size_t i = 0; i < sheet->name_count; i++) {
		if (strcmp(sheet->names[i], name) == 0) {
			*column = i;
			count++;
		}
	}
	free(name);
	return count;
}

// Takes the next row as the header, and says how much it looks like one: a title has one cell.
static size_t try_header(struct sheet *sheet, gale_list wanted)
{
	forget_names(sheet);
	if (!sheet_next(sheet))
		return 0;
	size_t filled = 0, present = 0, column;
	for (size_t i = 0; i < sheet->cell_count; i++) {
		sheet->names[sheet->name_count++] =
			column_name(sheet->cells[i].data, sheet->cells[i].size);
		filled += sheet->cells[i].size > 0;
	}
	for (size_t i = 0; i < wanted.count; i++)
		present += count_named(sheet, wanted.items[i], &column) > 0;
	return 1 + (filled > 1) + 2 * present;
}

static void find_header(struct sheet *sheet, gale_list wanted)
{
	size_t best = 0;
	sheet->comment = "#";
	sheet->header = sheet->next;
	for (unsigned i = 0; i < PREAMBLE_ROWS && best < 2 + 2 * wanted.count; i++) {
		struct sheet_mark mark = sheet->next;
		size_t score = try_header(sheet, wanted);
		if (score > best) {
			best = score;
			sheet->header = mark;
		}
	}
	sheet_unread_header(sheet);
	if (try_header(sheet, wanted) == 0) {
		sheet->line = 0;
		sheet_refuse(sheet, "the file is empty");
	}
}

void sheet_unread_header(struct sheet *sheet)
{
	sheet->next = sheet->header;
}

bool sheet_column(struct sheet *sheet, const char *name, size_t *column)
{
	size_t count = count_named(sheet, name, column);
	if (count > 0)
		return count == 1 ||
		       sheet_refuse(sheet, "%zu columns are named \"%s\"", count, name);
	gale_speller speller = { .typed = name };
	for (size_t i = 0; i < sheet->name_count; i++)
		gale_speller_offer(&speller, sheet->names[i]);
	sheet_refuse(sheet, "no column \"%s\"%s", name, gale_speller_advice(&speller));
	return false;
}

static struct sheet *sheet_new(const char *path, gale_buffer text)
{
	struct sheet *sheet = gale_alloc(1, sizeof(*sheet));
	sheet->path = path;
	sheet->text = text;
	sheet->names = gale_alloc(SHEET_MAX_COLUMNS, sizeof(*sheet->names));
	sheet->parser = gale_alloc(1, sizeof(*sheet->parser));
	csv_init(sheet->parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
	csv_set_blk_size(sheet->parser, READ_BYTES);
	return sheet;
}

struct sheet *sheet_of(const char *path, gale_buffer text, gale_list wanted)
{
	struct sheet *sheet = sheet_new(path, text);
	if (text.size > SHEET_MAX_BYTES)
		sheet_refuse(sheet, "a table may have at most %d MiB", SHEET_MAX_BYTES >> 20);
	else if (decode(sheet)) {
		csv_set_delim(sheet->parser, (unsigned char)choose_separator(sheet));
		find_header(sheet, wanted);
	}
	return sheet;
}

struct sheet *sheet_open(const char *path, gale_list wanted)
{
	gale_buffer text = { 0 };
	int cause = gale_read_file(path, SHEET_MAX_BYTES, &text);
	if (cause == 0 || cause == EFBIG)
		return sheet_of(path, text, wanted);
	struct sheet *sheet = sheet_new(path, text);
	sheet_refuse(sheet, "%s", strerror(cause));
	return sheet;
}

void sheet_close(struct sheet *sheet)
{
	forget_names(sheet);
	free(sheet->names);
	csv_free(sheet->parser);
	free(sheet->parser);
	gale_buffer_free(&sheet->text);
	gale_buffer_free(&sheet->row);
	free(sheet->error);
	free(sheet);
}
