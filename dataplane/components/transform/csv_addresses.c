// SPDX-License-Identifier: BSD-3-Clause
// Finds the column that holds a table's addresses, and whether a second one makes ranges of them. A
// second column is judged by its name and by the first rows, since an address may as well be
// followed by its gateway or by a score.
#include <fnmatch.h>

#include "address_cell.h"
#include "csv_layout.h"

// Patterns for the names of columns.
static const char starts[] = "*@(start|begin|first|low|min)*";
static const char ends[] = "*@(end|last|stop|high|max)*";
static const char vague_starts[] = "?(*_|ip)from?(_*|ip)", vague_ends[] = "?(*_|ip)to?(_*|ip)";
static const char masks[] = "*@(mask|wildcard|cidr|prefix|pfx)*|?(p)len|length|bits";
static const char other_hosts[] = "*@(gateway|gw|hop|router|peer|server|dns|nat|dst|dest)*";

// Decimal tables have no range that ends before this address, 0.255.255.255. Smaller numbers are
// something else.
enum { LEAST_DECIMAL = (1 << 24) - 1 };

// What the first rows say of a second column.
struct address_evidence {
	unsigned rows; // that have an address alone in the first
	unsigned valid; // rows in which the two cells make a range
	unsigned wide; // of those, the ones with more than one address
	unsigned round; // that are a prefix, or start or end as a /24 does
	unsigned apart; // that are of a plausible size, and do not run into the row before
	gale_ip_number total_span;
};

static bool is_named(const struct csv_layout *layout, size_t column, const char *pattern)
{
	char alternatives[128];
	strcpy(stpcpy(stpcpy(alternatives, "@("), pattern), ")");
	return fnmatch(alternatives, layout->names[column], FNM_EXTMATCH) == 0;
}

// Returns the first column but the key's with such a name, or else the one after the key's.
static size_t named_or_next(const struct csv_layout *layout, const char *pattern)
{
	for (size_t i = 0; i < layout->name_count; i++)
		if (i != layout->key && is_named(layout, i, pattern))
			return i;
	return layout->key + 1;
}

static bool is_decimal_range(const struct csv_reader *csv, size_t column)
{
	gale_ip_number first, last;
	return address_cell_decimal(csv_cell(csv, column), &first) &&
	       address_cell_decimal(csv_cell(csv, column + 1), &last) && first <= last &&
	       last >= LEAST_DECIMAL;
}

// Returns the first column of the current row that holds an address, or the number of cells.
static size_t first_address(const struct csv_reader *csv)
{
	size_t i = 0;
	while (i < csv->cell_count && !address_cell_is(csv_bare_cell(csv, i)))
		i++;
	return i;
}

bool csv_row_has_addresses(const struct csv_reader *csv)
{
	for (size_t i = 0; i + 1 < csv->cell_count; i++)
		if (is_decimal_range(csv, i))
			return true;
	return first_address(csv) < csv->cell_count;
}

static struct address_evidence examine(const struct csv_layout *layout, enum lookup_layout kind,
				       size_t first, size_t second)
{
	struct csv_reader *csv = layout->csv;
	struct address_evidence seen = { 0 };
	gale_ip_range range;
	gale_ip_number previous_start = 1, previous_end = 0, number;
	csv->next = layout->first_row;
	for (unsigned i = 0; i < CSV_SAMPLE_ROWS && csv_next_row(csv); i++) {
		const gale_text cell = csv_bare_cell(csv, first),
				other = csv_bare_cell(csv, second);
		const bool decimal = address_cell_decimal(cell, &number);
		if (!decimal && !address_cell_is_one(cell))
			continue;
		seen.rows++;
		if (address_cells_read(kind, cell, other, &range) != NULL ||
		    (kind == LAYOUT_RANGE && decimal != address_cell_decimal(other, &number)))
			continue;
		const gale_ip_number start = gale_ip_to_number(&range.first),
				     span = address_range_span(&range), end = start + span;
		seen.valid++;
		seen.wide += span > 0;
		seen.round += (span > 2 && (span & (span + 1)) == 0 && (start & span) == 0) ||
			      (uint8_t)start == 0 || (uint8_t)end == UINT8_MAX;
		seen.apart += (start > previous_end || end < previous_start) &&
			      (span <= LEAST_DECIMAL || !gale_ip_is4(&range.first));
		seen.total_span += span >> 8;
		previous_start = start;
		previous_end = end;
	}
	return seen;
}

// Of several pairs of numbers, such as an id and a start, the ranges are the pair that lies
// closest.
static size_t decimal_column(const struct csv_layout *layout)
{
	struct csv_reader *csv = layout->csv;
	enum { MOST_TRIED = 16 };
	size_t best = csv->cell_count;
	bool candidates[MOST_TRIED];
	gale_ip_number least = ~(gale_ip_number)0;
	for (size_t i = 0; i < MOST_TRIED; i++)
		candidates[i] = is_decimal_range(csv, i);
	for (size_t i = 0; i < MOST_TRIED; i++) {
		if (!candidates[i])
			continue;
		const struct address_evidence seen = examine(layout, LAYOUT_RANGE, i, i + 1);
		if (2 * seen.valid > seen.rows && seen.total_span < least) {
			least = seen.total_span;
			best = i;
		}
	}
	return best;
}

// Returns the first column from `from` up to `to` that has such a cell in the first rows, or `to`.
static size_t first_column_with(const struct csv_layout *layout, bool (*fits)(gale_text cell),
				size_t from, size_t to)
{
	struct csv_reader *csv = layout->csv;
	csv->next = layout->first_row;
	for (unsigned i = 0; i < CSV_SAMPLE_ROWS && from < to && csv_next_row(csv); i++)
		for (size_t column = from; column < to; column++)
			if (fits(csv_bare_cell(csv, column)))
				to = column;
	return to;
}

// Whether some key is a prefix or a range by itself, so that the keys need no second column.
static bool has_whole_keys(const struct csv_layout *layout)
{
	return first_column_with(layout, address_cell_is_block, layout->key, layout->key + 1) ==
	       layout->key;
}

// A first row whose key is empty or mistyped must not move the keys to a later column.
static bool check_earlier_columns(struct csv_layout *layout, bool found)
{
	struct lookup_table *table = layout->csv->table;
	const size_t end = found ? layout->key : layout->name_count;
	const size_t earlier = first_column_with(layout, address_cell_is, 0, end);
	if (earlier == end || (found && has_whole_keys(layout) &&
			       first_column_with(layout, address_cell_is_block, 0, end) == end))
		return true;
	if (!found) {
		layout->key = earlier;
		return true;
	}
	table->line = layout->first_row.line;
	return lookup_refuse(
		table,
		"\"%s\" has no address in the first row, but has in later ones; to say "
		"where the keys are, set column: %s or column: %s",
		layout->names[earlier], layout->names[earlier], layout->names[layout->key]);
}

static bool find_key_column(struct csv_layout *layout)
{
	struct csv_reader *csv = layout->csv;
	const char *given = csv->table->format->column;
	if (given != NULL && (layout->has_header || layout->name_count > 1))
		return csv_layout_column(layout, given, &layout->key);
	while (layout->key + 1 < layout->name_count && layout->names[layout->key][0] == '\0')
		layout->key++;
	if (!csv_next_row(csv))
		return true;
	const size_t cells = csv->cell_count, first = first_address(csv);
	const size_t found = first < cells ? first : decimal_column(layout);
	if (found < cells && found < layout->name_count)
		layout->key = found;
	if (!check_earlier_columns(layout, found < cells && found < layout->name_count))
		return false;
	const size_t start = named_or_next(layout, starts);
	if (start < layout->name_count && is_named(layout, start, starts) &&
	    is_named(layout, layout->key, ends) &&
	    examine(layout, LAYOUT_RANGE, start, layout->key).valid > 0)
		layout->key = start;
	return true;
}

static bool refuse_ambiguous(const struct csv_layout *layout, size_t second, const char *what,
			     const char *kind)
{
	struct lookup_table *table = layout->csv->table;
	table->line = layout->first_row.line;
	return lookup_refuse(table,
			     "\"%s\" may or may not hold the %s for \"%s\"; set layout: %s if it "
			     "does, or layout: prefix for single addresses",
			     layout->names[second], what, layout->names[layout->key], kind);
}

static void choose(struct csv_layout *layout, enum lookup_layout kind, size_t second)
{
	layout->kind = kind;
	layout->second = second;
}

// Each of the next three either chooses its layout, leaves it to the next, or refuses the file.

static bool try_masks(struct csv_layout *layout, size_t second)
{
	const struct address_evidence seen = examine(layout, LAYOUT_MASK, layout->key, second);
	const bool named = is_named(layout, second, masks);
	// A list of hosts may give each one's mask, or a small number that fits by chance.
	if (seen.valid == 0 || (seen.wide == 0 && !named) || 2 * seen.valid < seen.rows ||
	    (!named && seen.round == 0))
		return true;
	if (seen.valid < seen.rows)
		return refuse_ambiguous(layout, second, "prefix length or mask", "mask");
	if (named || !layout->has_header)
		choose(layout, LAYOUT_MASK, second);
	return layout->kind == LAYOUT_MASK ||
	       refuse_ambiguous(layout, second, "prefix length or mask", "mask");
}

static bool try_ranges(struct csv_layout *layout, size_t second)
{
	const struct address_evidence seen = examine(layout, LAYOUT_RANGE, layout->key, second);
	const bool named = is_named(layout, layout->key, starts) && is_named(layout, second, ends);
	const bool expected = !layout->has_header || (is_named(layout, layout->key, vague_starts) &&
						      is_named(layout, second, vague_ends));
	const bool round = 2 * seen.round > seen.rows, apart = seen.apart == seen.rows;
	if ((seen.valid == 0 && (!named || layout->has_rows)) ||
	    (!named && is_named(layout, second, other_hosts)))
		return true;
	// A row that does not fit is then refused with its line.
	if (named || round || (expected && apart))
		choose(layout, LAYOUT_RANGE, second);
	return layout->kind == LAYOUT_RANGE || (!expected && 2 * seen.apart <= seen.rows) ||
	       refuse_ambiguous(layout, second, "last address of a range", "range");
}

static bool try_counts(struct csv_layout *layout, size_t second)
{
	struct csv_reader *csv = layout->csv;
	gale_ip_range range;
	unsigned rows = 0, blocks = 0;
	for (csv->next = layout->first_row; rows < CSV_SAMPLE_ROWS && csv_next_row(csv); rows++) {
		if (address_cells_read(LAYOUT_COUNT, csv_bare_cell(csv, layout->key),
				       csv_bare_cell(csv, second), &range) != NULL)
			continue;
		const gale_ip_number span = address_range_span(&range);
		blocks += span >= UINT8_MAX && (span & (span + 1)) == 0 &&
			  (gale_ip_to_number(&range.first) & span) == 0;
	}
	return 2 * blocks <= rows ||
	       refuse_ambiguous(layout, second, "count of addresses", "count");
}

static bool guess_second_column(struct csv_layout *layout)
{
	const size_t next = layout->key + 1, end = named_or_next(layout, ends);
	const struct {
		bool (*try)(struct csv_layout *layout, size_t second);
		size_t column;
	} guesses[] = {
		{ try_masks, named_or_next(layout, masks) },
		{ try_masks, next },
		{ try_ranges, is_named(layout, layout->key, starts) ? end : next },
		{ try_ranges, next },
		{ try_counts, next },
	};
	for (size_t i = 0; i < GALE_COUNT(guesses) && layout->kind == LAYOUT_PREFIX; i++)
		if (guesses[i].column < layout->name_count &&
		    !guesses[i].try(layout, guesses[i].column))
			return false;
	return true;
}

// A list that runs along its lines would otherwise be read as one key with values.
static bool check_one_key_a_line(const struct csv_layout *layout)
{
	struct csv_reader *csv = layout->csv;
	size_t addresses = 0, blocks = 0;
	csv->next = layout->first_row;
	if (layout->has_header || csv->table->format->columns.count > 0 || !csv_next_row(csv))
		return true;
	for (size_t i = 0; i < csv->cell_count; i++) {
		if (csv->cells[i].size > 0 && !address_cell_is(csv->cells[i]))
			return true;
		addresses += csv->cells[i].size > 0;
		blocks += address_cell_is_block(csv->cells[i]);
	}
	if (blocks < 2 && (addresses < 3 || csv_next_row(csv)))
		return true;
	csv->table->line = layout->first_row.line;
	return lookup_refuse(
		csv->table,
		"several prefixes or addresses on one line; put each on a "
		"line of its own, or set column: column_1 if the others are its values");
}

// The keys are in the first column with addresses, but that may well be each prefix's gateway.
static void warn_of_later_prefixes(const struct csv_layout *layout)
{
	struct lookup_table *table = layout->csv->table;
	const size_t later = first_column_with(layout, address_cell_is_block, layout->key + 1,
					       layout->name_count);
	table->line = 0;
	if (later < layout->name_count && layout->names[later][0] != '\0')
		lookup_warn(
			table,
			"the keys are the single addresses in \"%s\", not the prefixes in \"%s\"; "
			"to choose, set column: %s or column: %s",
			layout->names[layout->key], layout->names[later], layout->names[later],
			layout->names[layout->key]);
}

static bool guess_layout(struct csv_layout *layout)
{
	const bool whole = has_whole_keys(layout);
	if (!whole && !guess_second_column(layout))
		return false;
	if (layout->kind != LAYOUT_PREFIX || layout->csv->table->format->column != NULL)
		return true;
	if (!whole)
		warn_of_later_prefixes(layout);
	return check_one_key_a_line(layout);
}

bool csv_find_addresses(struct csv_layout *layout)
{
	struct csv_reader *csv = layout->csv;
	const struct lookup_format *format = csv->table->format;
	if (!find_key_column(layout))
		return false;
	layout->second = layout->key;
	layout->decimal_keys = format->layout != LAYOUT_AUTO;
	if (format->second_column != NULL) {
		layout->kind = format->layout;
		return csv_layout_column(layout, format->second_column, &layout->second);
	}
	if (format->layout == LAYOUT_AUTO)
		return guess_layout(layout);
	if (format->layout == LAYOUT_PREFIX)
		return true;
	choose(layout, format->layout, layout->key + 1);
	return layout->second < layout->name_count ||
	       lookup_refuse(csv->table, "no column follows \"%s\"; name one in second_column",
			     layout->names[layout->key]);
}
