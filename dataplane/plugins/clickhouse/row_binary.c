// SPDX-License-Identifier: BSD-3-Clause
// RowBinary is each row's values one after the other. Numbers are little-endian, and a string
// follows its length, which is a varint.
#include "row_binary.h"

#include <arpa/inet.h>
#include <endian.h>

#include <gale/value.h>

_Static_assert(__BYTE_ORDER == __LITTLE_ENDIAN, "numbers are copied as they are");

// A value of any kind but a view. Its bytes beyond those of the kind mean nothing.
union fixed_value {
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
	double number;
	gale_ip ip;
	gale_time time;
};

// A buffer is padded, so the copy can have one size for all kinds.
static union fixed_value take_value(const char **at, const struct conversion *conversion)
{
	union fixed_value value;
	memcpy(&value, *at, sizeof value);
	*at += conversion->field_size;
	return value;
}

static void add_bytes(gale_buffer *out, union fixed_value value, size_t size)
{
	memcpy(gale_buffer_room(out, sizeof value), &value, sizeof value);
	out->size += size;
}

static void add_number(gale_buffer *out, uint64_t number, size_t size)
{
	memcpy(gale_buffer_room(out, sizeof number), &number, sizeof number);
	out->size += size;
}

void row_binary_add_size(gale_buffer *out, uint64_t size)
{
	for (; size >= 0x80; size >>= 7)
		gale_buffer_add_char(out, (char)(size | 0x80));
	gale_buffer_add_char(out, (char)size);
}

void row_binary_add_string(gale_buffer *out, const char *text, size_t size)
{
	row_binary_add_size(out, size);
	gale_buffer_add(out, text, size);
}

static bool add_integer(gale_buffer *out, const struct conversion *to, union fixed_value value)
{
	const int64_t number = gale_load_integer(to->kind, &value);
	add_number(out, number, to->size);
	if (!to->is_signed)
		return number >= 0 || to->kind == GALE_U64;
	return !gale_kind_is_unsigned(to->kind) || (uint64_t)number >> (8 * to->size - 1) == 0;
}

static void add_float(gale_buffer *out, const struct conversion *to, union fixed_value value)
{
	const double number = gale_load_double(to->kind, &value);
	if (to->size == sizeof number)
		gale_buffer_add(out, &number, sizeof number);
	else
		gale_buffer_add(out, &(float){ (float)number }, sizeof(float));
}

static int64_t ticks_of(gale_time time, int64_t tick)
{
	return tick == 1 ? time.ns : time.ns / tick - (time.ns % tick < 0);
}

static const char mapped_prefix[GALE_IP4_OFFSET] = { [10] = '\xff', '\xff' };

static bool add_ipv4(gale_buffer *out, gale_ip ip)
{
	uint32_t address;
	memcpy(&address, ip.bytes + GALE_IP4_OFFSET, sizeof address);
	add_number(out, ntohl(address), sizeof address);
	return gale_ip_is4(&ip) || memcmp(ip.bytes, mapped_prefix, sizeof mapped_prefix) == 0;
}

static void add_ipv6(gale_buffer *out, union fixed_value value)
{
	add_bytes(out, value, sizeof value.ip);
	if (gale_ip_is4(&value.ip))
		memcpy(out->data + out->size - sizeof value.ip, mapped_prefix,
		       sizeof mapped_prefix);
}

static bool add_fixed_string(gale_buffer *out, gale_text text, size_t size)
{
	if (text.size > size)
		return false;
	gale_buffer_add(out, text.data, text.size);
	memset(gale_buffer_room(out, size - text.size), 0, size - text.size);
	out->size += size - text.size;
	return true;
}

// The text is shorter than GALE_SHOWN_MAX, so its length takes one byte.
static void add_shown(gale_buffer *out, gale_kind kind, union fixed_value value)
{
	const size_t start = out->size;
	gale_buffer_add_char(out, 0);
	gale_format_text(out, kind, &value);
	out->data[start] = (char)(out->size - start - 1);
}

// Returns false if the column cannot hold the value.
static bool add_column(gale_buffer *out, const struct conversion *to, const char **at)
{
	if (to->nullable)
		gale_buffer_add_char(out, 0);
	switch (to->method) {
	case CONVERT_COPY:
		add_bytes(out, take_value(at, to), to->field_size);
		return true;
	case CONVERT_INTEGER:
		return add_integer(out, to, take_value(at, to));
	case CONVERT_FLOAT:
		add_float(out, to, take_value(at, to));
		return true;
	case CONVERT_TICKS:
		add_number(out, ticks_of(take_value(at, to).time, to->tick), sizeof(int64_t));
		return true;
	case CONVERT_SECONDS: {
		const int64_t seconds = ticks_of(take_value(at, to).time, GALE_SECOND);
		add_number(out, seconds, sizeof(uint32_t));
		return seconds >= 0 && seconds <= UINT32_MAX;
	}
	case CONVERT_IPV6:
		add_ipv6(out, take_value(at, to));
		return true;
	case CONVERT_IPV4:
		return add_ipv4(out, take_value(at, to).ip);
	case CONVERT_MAC_NUMBER:
		add_number(out, be64toh(take_value(at, to).u64) >> 16, sizeof(uint64_t));
		return true;
	case CONVERT_STRING: {
		const gale_text text = batch_take_text(at);
		row_binary_add_string(out, text.data, text.size);
		return true;
	}
	case CONVERT_FIXED_STRING:
		return add_fixed_string(out, batch_take_text(at), to->size);
	case CONVERT_SHOWN:
		add_shown(out, to->kind, take_value(at, to));
		return true;
	default:
		return !*(*at)++;
	}
}

struct row_binary_result row_binary_write(gale_buffer *out, const struct batch_view *batch,
					  const struct conversion *conversions,
					  const struct refused_rows *refused)
{
	struct row_binary_result result = { 0 };
	unsigned passed = 0; // of the refused rows
	for (const char *at = batch->rows; at < batch->end;) {
		const size_t start = out->size;
		bool fits = true;
		for (unsigned i = 0; i < batch->field_count; i++) {
			const char *value = at;
			if (add_column(out, &conversions[i], &at))
				continue;
			if (conversions[i].method == CONVERT_DROP_MARK) {
				result.dropped_mark = batch->fields[i].name;
				continue;
			}
			fits = false;
			if (!result.misfit_value) {
				result.misfit = i;
				result.misfit_value = value;
			}
		}
		result.left_out += !fits;
		if (fits && passed < refused->count &&
		    refused->numbers[passed] == result.rows + passed) {
			passed++;
			fits = false;
		}
		result.rows += fits;
		if (!fits)
			out->size = start;
	}
	return result;
}

void row_binary_show(gale_buffer *out, const struct conversion *conversion, const char *value)
{
	if (gale_kind_is_view(conversion->kind)) {
		const gale_text text = batch_take_text(&value);
		gale_format_text(out, conversion->kind, &text);
	} else {
		const union fixed_value fixed = take_value(&value, conversion);
		gale_format_text(out, conversion->kind, &fixed);
	}
}
