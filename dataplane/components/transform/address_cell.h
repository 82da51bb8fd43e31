// SPDX-License-Identifier: BSD-3-Clause
// Reads the addresses, prefixes and ranges in a table's cells, in the ways that lists write them.
#pragma once

#include "lookup_table.h"

// Each of these returns NULL, or what is wrong with the text. With `decimal`, an address may also
// be written as one number.

// Reads an address, ADDRESS/LENGTH, ADDRESS/MASK, ADDRESS MASK, FIRST-LAST or 192.0.2.*.
const char *address_cell_read(gale_text cell, bool decimal, gale_ip_range *range);

// Reads an address, and the last address, the mask or the count that goes with it.
const char *address_cells_read(enum lookup_layout layout, gale_text first, gale_text second,
			       gale_ip_range *range);

// Whether a cell is meant as an address, prefix or range, even if it has a mistake.
bool address_cell_is(gale_text cell);

// A wider test, for a cell that might otherwise pass for a title: 10.0.0/24, 10.0.0.O or
// 2001:db8::g.
bool address_cell_resembles(gale_text cell);

bool address_cell_is_block(gale_text cell); // a valid prefix or range
bool address_cell_is_one(gale_text cell); // a valid address, alone
bool address_cell_decimal(gale_text cell, gale_ip_number *number);

// The number of addresses in a range, less one.
static inline gale_ip_number address_range_span(const gale_ip_range *range)
{
	return gale_ip_to_number(&range->last) - gale_ip_to_number(&range->first);
}
