// SPDX-License-Identifier: BSD-3-Clause
// libcsv splits the cells. It is fed a line at a time, which gives each row its line number.
#include "csv_reader.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/param.h>

#include <gale/lines.h>
#include <gale/memory.h>

// libcsv's cell and our row each hold a row's text, and each may be copied as it grows.
enum { ROW_COPIES = 4, LEAST_ROW_BYTES = 1024 };

static bool refuse_text(struct csv_reader *csv)
{
	return lookup_refuse(csv->table, "not UTF-8 text; save the file as CSV in UTF-8");
}

// A character that is cut by the end of a read stays in `raw` for the next.
static bool decode_utf16(struct csv_reader *csv, char *to)
{
	char *from = csv->raw;
	size_t room = 2 * sizeof(csv->raw);
	const bool whole = iconv(csv->converter, &from, &csv->raw_size, &to, &room) != (size_t)-1;
	memmove(csv->raw, from, csv->raw_size);
	csv->text.size = (size_t)(to - csv->text.data);
	return whole || (errno == EINVAL && !csv->ended) ||
	       lookup_refuse(csv->table, "broken UTF-16; save the file as CSV in UTF-8");
}

bool csv_read_more(struct csv_reader *csv)
{
	struct lookup_table *table = csv->table;
	if (csv->ended || table->error != NULL)
		return false;
	char *to = lookup_room(table, &csv->text, 2 * sizeof(csv->raw) + 1);
	if (to == NULL)
		return false;
	const int got = gzread(csv->file, csv->raw + csv->raw_size,
			       (unsigned)(sizeof(csv->raw) - csv->raw_size));
	int status;
	gzerror(csv->file, &status);
	if (status != Z_OK)
		return lookup_refuse(table, "%s",
				     status == Z_ERRNO ? strerror(errno)
						       : "its gzip data is broken or cut short");
	if (csv->bytes_read == 0 && got >= 2 &&
	    (memcmp(csv->raw, "\xff\xfe", 2) == 0 || memcmp(csv->raw, "\xfe\xff", 2) == 0)) {
		csv->converter = iconv_open("UTF-8", "UTF-16");
		csv->is_utf16 = true;
	}
	csv->ended = got == 0;
	csv->raw_size += (size_t)got;
	csv->bytes_read += (size_t)got;
	if (csv->bytes_read > CSV_MAX_BYTES)
		return lookup_refuse(table, "a table may have at most %d MiB", CSV_MAX_BYTES >> 20);
	if (csv->is_utf16) {
		decode_utf16(csv, to);
	} else {
		memcpy(to, csv->raw, csv->raw_size);
		csv->text.size += csv->raw_size;
		csv->raw_size = 0;
	}
	csv->text.data[csv->text.size] = '\0';
	return !csv->ended && table->error == NULL;
}

// Takes the next line with its line end. It is valid until the next call.
static bool take_line(struct csv_reader *csv, gale_text *line)
{
	struct mapped_array *text = &csv->text;
	size_t size = 0;
	for (;;) {
		size += strcspn(text->data + csv->next.offset + size, "\r\n");
		// One more byte shows whether an LF follows a CR.
		if (csv->next.offset + size + 1 < text->size || csv->ended)
			break;
		if (csv->streaming && csv->next.offset > 0) {
			text->size -= csv->next.offset;
			memmove(text->data, text->data + csv->next.offset, text->size + 1);
			csv->next.offset = 0;
		}
		if (!csv_read_more(csv) && csv->table->error != NULL)
			return false;
	}
	const char *start = text->data + csv->next.offset;
	if (start[size] == '\0' && csv->next.offset + size < text->size) {
		refuse_text(csv);
		return false;
	}
	size += start[size] == '\r';
	size += start[size] == '\n';
	csv->next.offset += size;
	csv->next.line++;
	*line = (gale_text){ start, size };
	return size > 0;
}

static bool check_utf8(struct csv_reader *csv, gale_text line)
{
	uint32_t letter;
	for (size_t i = 0, step; i < line.size; i += step) {
		step = (unsigned char)line.data[i] < 0x80
			       ? 1
			       : gale_utf8_decode(line.data + i, line.size - i, &letter);
		if (step == 0)
			return refuse_text(csv);
	}
	return true;
}

static bool is_blank(char letter)
{
	return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

// This also removes no-break spaces, which come with text that is copied from web pages.
gale_text csv_trim(gale_text text)
{
	while (text.size > 0) {
		const char *end = text.data + text.size;
		if (is_blank(end[-1]))
			text.size--;
		else if (is_blank(text.data[0]))
			text = (gale_text){ text.data + 1, text.size - 1 };
		else if (text.size > 1 && memcmp(end - 2, "\xc2\xa0", 2) == 0)
			text.size -= 2;
		else if (text.size > 1 && memcmp(text.data, "\xc2\xa0", 2) == 0)
			text = (gale_text){ text.data + 2, text.size - 2 };
		else
			break;
	}
	return text;
}

gale_text csv_cut_comment(gale_text text, const char *marks, bool spaced)
{
	bool quoted = false;
	for (size_t i = 0; i < text.size; i++) {
		quoted ^= text.data[i] == '"';
		if (!quoted && strchr(marks, text.data[i]) != NULL &&
		    (!spaced || (i > 0 && is_blank(text.data[i - 1]) &&
				 (i + 1 == text.size || is_blank(text.data[i + 1])))))
			return (gale_text){ text.data, i };
	}
	return text;
}

static bool skips_comment(const struct csv_reader *csv, gale_text line)
{
	for (const char *const *mark = csv->comments; *mark != NULL; mark++) {
		if (**mark != *line.data || strncmp(line.data, *mark, strlen(*mark)) != 0)
			continue;
		if (csv->on_comment != NULL)
			csv->on_comment(csv->context, line);
		return true;
	}
	return false;
}

bool csv_next_line(struct csv_reader *csv, gale_text *line)
{
	do {
		csv->table->line = csv->unnumbered ? 0 : csv->next.line;
		if (csv->table->error != NULL || !take_line(csv, line))
			return false;
	} while (csv_trim(*line).size == 0 || skips_comment(csv, *line));
	return check_utf8(csv, *line);
}

void csv_add_cell(struct csv_reader *csv, gale_text cell)
{
	cell = csv_trim(cell);
	if (csv->cell_count < CSV_MAX_COLUMNS)
		csv->cells[csv->cell_count++].size = cell.size;
	else if (cell.size > 0)
		lookup_refuse(csv->table, "more than %d columns", CSV_MAX_COLUMNS);
	gale_buffer_add(&csv->row, cell.data, cell.size);
}

// The size of the first word, which may be in quotes or be a range with blanks around its hyphen.
static size_t word_size(gale_text text)
{
	const char *quote = text.data[0] == '"' ? memchr(text.data + 1, '"', text.size - 1) : NULL;
	size_t size = quote ? (size_t)(quote - text.data) : 0;
	while (size < text.size && !is_blank(text.data[size]))
		size++;
	if (text.size - size > 3 && memcmp(text.data + size, " - ", 3) == 0 &&
	    gale_parse_value(GALE_IP, text.data, size, &(gale_ip){ 0 }))
		for (size += 3; size < text.size && !is_blank(text.data[size]);)
			size++;
	return size;
}

static void split_at_blanks(struct csv_reader *csv, gale_text rest)
{
	while ((rest = csv_trim(rest)).size > 0) {
		const size_t size =
			csv->cell_count + 1 == csv->most_cells ? rest.size : word_size(rest);
		const size_t quotes = size > 1 && rest.data[0] == '"' && rest.data[size - 1] == '"';
		csv_add_cell(csv, (gale_text){ rest.data + quotes, size - 2 * quotes });
		rest = (gale_text){ rest.data + size, rest.size - size };
	}
}

void csv_split_plainly(struct csv_reader *csv, gale_text line)
{
	if (csv->separator == ' ') {
		split_at_blanks(csv, line);
		return;
	}
	const char *at = line.data, *end = at + line.size;
	for (const char *stop; (stop = memchr(at, csv->separator, (size_t)(end - at)));
	     at = stop + 1)
		csv_add_cell(csv, (gale_text){ at, (size_t)(stop - at) });
	csv_add_cell(csv, (gale_text){ at, (size_t)(end - at) });
}

static bool charge_row(struct csv_reader *csv, size_t bytes)
{
	const size_t charge = ROW_COPIES * MAX(bytes, (size_t)LEAST_ROW_BYTES);
	if (charge <= csv->row_charge)
		return true;
	if (!lookup_charge(csv->table, charge - csv->row_charge))
		return false;
	csv->row_charge = charge;
	csv_set_blk_size(&csv->parser, charge / ROW_COPIES);
	return true;
}

bool csv_begin_row(struct csv_reader *csv, size_t bytes)
{
	csv->cell_count = csv->row.size = 0;
	csv->row_ended = false;
	return charge_row(csv, bytes);
}

void csv_end_row(struct csv_reader *csv)
{
	const char *data = gale_buffer_string(&csv->row);
	for (size_t i = 0; i < csv->cell_count; data += csv->cells[i++].size)
		csv->cells[i].data = data;
}

static void on_cell(void *data, size_t size, void *csv)
{
	csv_add_cell(csv, (gale_text){ data, size });
}

static void on_row_end(int terminator, void *csv)
{
	(void)terminator;
	((struct csv_reader *)csv)->row_ended = true;
}

static void reset_parser(struct csv_reader *csv)
{
	csv_free(&csv->parser);
	csv_init(&csv->parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
	csv_set_blk_size(&csv->parser, csv->row_charge / ROW_COPIES);
}

// A cell in quotes may go on over further lines, unless a comment was `cut` from the first.
static void split_quoted(struct csv_reader *csv, gale_text line, bool cut)
{
	csv_set_delim(&csv->parser, (unsigned char)csv->separator);
	for (size_t bytes = line.size;; bytes += line.size) {
		if (!charge_row(csv, bytes))
			return;
		if (csv_parse(&csv->parser, line.data, line.size, on_cell, on_row_end, csv) !=
		    line.size) {
			// Most programs that separate with tabs write a quote as any other letter.
			if (csv->separator != '\t' || bytes != line.size)
				lookup_refuse(csv->table,
					      "a stray quote; put the cell in quotes, and "
					      "write each quote inside it twice");
			reset_parser(csv);
			csv_begin_row(csv, 0);
			csv_split_plainly(csv, line);
			return;
		}
		if (csv->row_ended)
			return;
		if (cut || !take_line(csv, &line) || !check_utf8(csv, line))
			break;
	}
	if (csv_fini(&csv->parser, on_cell, on_row_end, csv) != 0)
		lookup_refuse(csv->table, "this row's quote is never closed");
}

bool csv_next_row(struct csv_reader *csv)
{
	gale_text whole;
	while (csv_next_line(csv, &whole) && csv_begin_row(csv, whole.size)) {
		const gale_text line =
			csv->trailing ? csv_cut_comment(whole, csv->trailing, csv->trailing_spaced)
				      : whole;
		if (csv->split != NULL)
			csv->split(csv, csv_trim(line));
		else if (csv->separator != ' ' && memchr(line.data, '"', line.size))
			split_quoted(csv, line, line.size < whole.size);
		else
			csv_split_plainly(csv, line);
		csv_end_row(csv);
		if (csv->row.size > 0)
			return csv->table->error == NULL;
	}
	return false;
}

// MaxMind's downloads come in these forms, and libmaxminddb maps only a plain file.
static bool check_unpacked(struct csv_reader *csv)
{
	enum { TAR_MAGIC_AT = 257 };
	const char *magic = csv->text.size > TAR_MAGIC_AT + 8 ? csv->text.data + TAR_MAGIC_AT : "";
	if (strcmp(magic, "ustar") == 0 || strcmp(magic, "ustar  ") == 0)
		return lookup_refuse(csv->table, "it is a tar archive; unpack it with tar -xf, and "
						 "name the table or database inside");
	return fnmatch("*.mmdb.gz", csv->table->format->file, 0) != 0 ||
	       lookup_refuse(csv->table,
			     "it is a compressed MaxMind database; unpack it with gunzip");
}

bool csv_open(struct csv_reader *csv, struct lookup_table *table)
{
	csv->table = table;
	csv->text.account = &table->account;
	reset_parser(csv);
	csv->file = gzopen(table->format->file, "rbe");
	if (csv->file == NULL)
		return lookup_refuse(table, "%s", strerror(errno));
	csv_read_more(csv);
	csv->next = (struct csv_position){ gale_bom_size(csv->text.data, csv->text.size), 1 };
	return table->error == NULL && check_unpacked(csv);
}

void csv_close(struct csv_reader *csv)
{
	gzclose(csv->file);
	if (csv->is_utf16)
		iconv_close(csv->converter);
	csv_free(&csv->parser);
	gale_buffer_free(&csv->row);
	gale_refund(&csv->table->account, csv->row_charge);
	mapped_array_free(&csv->text);
}
