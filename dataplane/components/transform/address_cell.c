// SPDX-License-Identifier: BSD-3-Clause
// See address_cell.h.
#include "address_cell.h"

#include <ctype.h>

#include "csv_reader.h"

static const char no_address[] = "expected an address, a prefix such as 192.0.2.0/24, or a range";

bool address_cell_decimal(gale_text cell, gale_ip_number *number)
{
	*number = 0;
	for (size_t i = 0; i < cell.size; i++)
		if (!isdigit((unsigned char)cell.data[i]) ||
		    __builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, cell.data[i] - '0', number))
			return false;
	return cell.size > 0;
}

// Block lists pad each part to three digits, as in 192.000.002.010. Elsewhere a leading zero may
// mean octal, and is refused.
static bool read_padded(gale_text text, gale_ip *ip)
{
	uint8_t parts[4];
	if (text.size != sizeof("000.000.000.000") - 1)
		return false;
	for (size_t i = 0; i < sizeof(parts); i++)
		if (!gale_parse_value(GALE_U8, text.data + 4 * i, 3, &parts[i]) ||
		    (i > 0 && text.data[4 * i - 1] != '.'))
			return false;
	*ip = gale_ip4(parts);
	return true;
}

static bool read_address(gale_text text, bool decimal, gale_ip *ip)
{
	gale_ip_number number;
	if (gale_parse_value(GALE_IP, text.data, text.size, ip) || read_padded(text, ip))
		return true;
	if (!decimal || !address_cell_decimal(text, &number))
		return false;
	*ip = gale_ip_from_number(number, number <= UINT32_MAX);
	return true;
}

bool address_cell_is_one(gale_text cell)
{
	return read_address(cell, false, &(gale_ip){ 0 });
}

static gale_ip_number all_ones(const gale_ip *ip)
{
	return gale_ip_is4(ip) ? UINT32_MAX : ~(gale_ip_number)0;
}

static const char *extend_by(gale_ip_range *range, gale_ip_number span)
{
	const gale_ip_number first = gale_ip_to_number(&range->first);
	if (span > all_ones(&range->first) - first)
		return "expected a range that ends within its family of addresses";
	range->last = gale_ip_from_number(first + span, gale_ip_is4(&range->first));
	return NULL;
}

static const char *extend_to(gale_ip_range *range, gale_text last, bool decimal)
{
	gale_ip_number number;
	if (!read_address(last, decimal, &range->last))
		return "expected a range's last address";
	// Tables of IPv6 in decimal begin at 0, and hold IPv4 as mapped addresses.
	if (address_cell_decimal(last, &number) && number > UINT32_MAX)
		range->first = gale_ip_from_number(gale_ip_to_number(&range->first), false);
	if (gale_ip_is_mapped(&range->first) && gale_ip_is_mapped(&range->last))
		*range = (gale_ip_range){ gale_ip_unmap(&range->first),
					  gale_ip_unmap(&range->last) };
	if (gale_ip_is4(&range->first) != gale_ip_is4(&range->last))
		return "expected a range whose ends are both IPv4 or both IPv6";
	return memcmp(&range->first, &range->last, sizeof(gale_ip)) > 0
		       ? "expected a range that does not end before it starts"
		       : NULL;
}

// Takes a length, a mask, or the inverted mask of an access list.
static const char *extend_by_mask(gale_ip_range *range, gale_text text)
{
	const bool is4 = gale_ip_is4(&range->first);
	const gale_ip_number all = all_ones(&range->first),
			     first = gale_ip_to_number(&range->first);
	gale_ip_number hosts;
	gale_ip mask;
	uint8_t length;
	if (gale_parse_value(GALE_U8, text.data, text.size, &length) &&
	    length <= (is4 ? 32 : 128)) {
		hosts = length < 128 ? all >> length : 0;
	} else if (read_address(text, false, &mask) && gale_ip_is4(&mask) == is4) {
		hosts = all & ~gale_ip_to_number(&mask);
		// A mask of all zeros or all ones is read in the way that suits the address.
		if (hosts & (hosts + 1) || (hosts == all && first != 0) ||
		    (hosts == 0 && first == 0))
			hosts ^= all;
		if (hosts & (hosts + 1))
			return "expected a mask whose bits are contiguous";
	} else {
		return is4 ? "expected a prefix length from 0 to 32, or a mask"
			   : "expected a prefix length from 0 to 128";
	}
	return first & hosts ? "expected a prefix with no address bits set beyond its length"
			     : extend_by(range, hosts);
}

const char *address_cells_read(enum lookup_layout layout, gale_text first, gale_text second,
			       gale_ip_range *range)
{
	*range = (gale_ip_range){ 0 };
	if (!read_address(first, true, &range->first))
		return "expected an address";
	if (layout == LAYOUT_RANGE)
		return extend_to(range, second, true);
	if (layout == LAYOUT_MASK) {
		const size_t slash = second.size > 0 && second.data[0] == '/';
		return extend_by_mask(range,
				      (gale_text){ second.data + slash, second.size - slash });
	}
	gale_ip_number count;
	return address_cell_decimal(second, &count) && count > 0 ? extend_by(range, count - 1)
								 : "expected a count of addresses";
}

// Reads 192.0.2.* and 192.0.*.*.
static const char *read_wildcard(gale_text cell, gale_ip_range *range)
{
	char zeroed[sizeof("255.255.255.255")];
	unsigned bits = 0;
	if (cell.size >= sizeof(zeroed))
		return no_address;
	memcpy(zeroed, cell.data, cell.size);
	for (size_t end = cell.size; end > 2 && memcmp(zeroed + end - 2, ".*", 2) == 0; end -= 2) {
		zeroed[end - 1] = '0';
		bits += 8;
	}
	return read_address((gale_text){ zeroed, cell.size }, false, &range->first)
		       ? extend_by(range, ((gale_ip_number)1 << bits) - 1)
		       : no_address;
}

// The size of the address that a cell starts with.
static size_t head_size(gale_text cell)
{
	size_t size = 0;
	while (size < cell.size && cell.data[size] != '/' && cell.data[size] != '-' &&
	       cell.data[size] != ' ')
		size++;
	return size;
}

const char *address_cell_read(gale_text cell, bool decimal, gale_ip_range *range)
{
	*range = (gale_ip_range){ 0 };
	if (cell.size > 0 && cell.data[cell.size - 1] == '*')
		return read_wildcard(cell, range);
	const size_t size = head_size(cell);
	if (!read_address((gale_text){ cell.data, size }, decimal, &range->first))
		return no_address;
	range->last = range->first;
	if (size == cell.size)
		return NULL;
	const gale_text rest = csv_trim((gale_text){ cell.data + size, cell.size - size });
	const gale_text after =
		rest.size ? csv_trim((gale_text){ rest.data + 1, rest.size - 1 }) : rest;
	if (rest.size > 0 && rest.data[0] == '-')
		return extend_to(range, after, decimal);
	if (rest.size > 0 && rest.data[0] == '/')
		return extend_by_mask(range, after);
	return address_cell_is_one(rest) && !extend_by_mask(range, rest) ? NULL : no_address;
}

bool address_cell_is(gale_text cell)
{
	if (address_cell_read(cell, false, &(gale_ip_range){ 0 }) == NULL)
		return true;
	const gale_text head = { cell.data, head_size(cell) };
	size_t dots = 0, digits = 0;
	for (size_t i = 0; i < head.size; i++) {
		dots += head.data[i] == '.';
		digits += isdigit((unsigned char)head.data[i]) != 0;
	}
	// A cell that holds a separator is more likely a row that was split at the wrong one.
	for (size_t i = head.size; i < cell.size; i++)
		if (strchr(" \t,;|", cell.data[i]) != NULL)
			return false;
	return (dots == 3 && dots + digits == head.size) || address_cell_is_one(head);
}

bool address_cell_is_block(gale_text cell)
{
	return !address_cell_is_one(cell) && !address_cell_read(cell, false, &(gale_ip_range){ 0 });
}

bool address_cell_resembles(gale_text cell)
{
	const size_t head = head_size(cell);
	size_t dots = 0, colons = 0, digits = 0, hex_digits = 0;
	for (size_t i = 0; i < head; i++) {
		dots += cell.data[i] == '.';
		colons += cell.data[i] == ':';
		digits += isdigit((unsigned char)cell.data[i]) != 0;
		hex_digits += isxdigit((unsigned char)cell.data[i]) != 0;
	}
	// A date, a time of day and a version have too few parts to count without a length.
	const bool has_length = head + 1 < cell.size && cell.data[head] == '/' &&
				isdigit((unsigned char)cell.data[head + 1]);
	if (digits < 2 || (head < cell.size && cell.data[head] == ' '))
		return false;
	if (colons >= 2)
		return hex_digits + colons + dots + 1 >= head &&
		       (has_length || colons > 3 || memmem(cell.data, head, "::", 2) != NULL);
	return dots >= (has_length ? 1 : 3) && digits + dots + 1 >= head;
}
