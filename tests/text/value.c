// SPDX-License-Identifier: BSD-3-Clause
// Formatting and parsing, against the C library and by round trips on seeded values.
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include <gale/json.h>
#include <gale/memory.h>
#include <gale/value.h>

enum { SAMPLES = 20000 };

static uint64_t random_bits(void)
{
	static unsigned short seed[3] = { 1, 2, 3 };
	return (uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed);
}

static void same(const char *got, const char *expected)
{
	if (strcmp(got, expected) != 0)
		cr_assert_fail("got %s, expected %s", got, expected);
}

// `expected` is the value as it is then shown, or NULL if the text must be refused.
static void parses(gale_kind kind, const char *text, const char *expected)
{
	uint64_t value[2];
	bool parsed = gale_parse_value(kind, text, strlen(text), value);
	if (parsed != (expected != NULL))
		cr_assert_fail("%s as %s: %s", text, gale_kind_name(kind),
			       parsed ? "taken" : "refused");
	if (parsed)
		same(gale_show(kind, value).text, expected);
}

Test(value, integers_match_printf)
{
	char expected[32];
	for (unsigned i = 0; i < SAMPLES; i++) {
		uint64_t number = random_bits() >> i % 64;
		if (i < 40)
			number = (uint64_t)pow(10, floor(i / 2.0)) - i % 2;
		sprintf(expected, "%" PRIu64, number);
		same(gale_show(GALE_U64, &number).text, expected);
		parses(GALE_U64, expected, expected);
		sprintf(expected, "%" PRId64, (int64_t)-number);
		parses(GALE_I64, expected, expected);
	}
}

Test(value, integers_keep_to_their_range)
{
	parses(GALE_U8, "255", "255");
	parses(GALE_U8, "256", NULL);
	parses(GALE_U8, "-1", NULL);
	parses(GALE_U16, "0x1F", "31");
	parses(GALE_U16, "010", "10");
	parses(GALE_U32, "1.0", "1");
	parses(GALE_U32, "1.000", NULL);
	parses(GALE_U32, " 1", NULL);
	parses(GALE_I32, "-2147483648", "-2147483648");
	parses(GALE_I32, "2147483648", NULL);
	parses(GALE_I64, "-9223372036854775808", "-9223372036854775808");
	parses(GALE_U64, "18446744073709551616", NULL);
	parses(GALE_U64, "", NULL);
}

Test(value, doubles_are_shortest_and_read_back)
{
	for (unsigned i = 0; i < SAMPLES; i++) {
		double number =
			ldexp((double)(random_bits() >> (11 + i % 53)), (int)(i % 101) - 90);
		gale_shown shown = gale_show(GALE_DOUBLE, &number);
		if (strtod(shown.text, NULL) != number)
			cr_assert_fail("%a became %s", number, shown.text);
		const char *point = strchr(shown.text, '.');
		if (!point || strchr(point, 'e'))
			continue;
		char shorter[64];
		sprintf(shorter, "%.*f", (int)strlen(point) - 2, number);
		if (strtod(shorter, NULL) == number)
			cr_assert_fail("%s could be %s", shown.text, shorter);
	}
	parses(GALE_DOUBLE, "0.1", "0.1");
	parses(GALE_DOUBLE, "-1e3", "-1000");
	parses(GALE_DOUBLE, "1e300", "1e+300");
	parses(GALE_DOUBLE, "1e999", NULL);
	parses(GALE_DOUBLE, "nan", NULL);
}

Test(value, times_match_gmtime)
{
	for (unsigned i = 0; i < SAMPLES; i++) {
		gale_time time = { i < 2 ? (i ? INT64_MAX : INT64_MIN) : (int64_t)random_bits() };
		int64_t ns = time.ns % GALE_SECOND;
		time_t seconds = time.ns / GALE_SECOND - (ns < 0);
		char expected[64];
		size_t size = strftime(expected, sizeof expected, "%FT%T", gmtime(&seconds));
		sprintf(expected + size, ".%09" PRId64 "Z", ns < 0 ? ns + GALE_SECOND : ns);
		same(gale_show(GALE_TIME, &time).text, expected);
		parses(GALE_TIME, expected, expected);
	}
}

Test(value, a_column_of_times_crosses_seconds)
{
	static const gale_field field = { "t", GALE_TIME };
	const int64_t second = 1700000000 * GALE_SECOND;
	const int64_t times[] = { second + 5,
				  second + GALE_SECOND - 1,
				  second,
				  second - 1,
				  second + GALE_SECOND,
				  1,
				  0,
				  -1,
				  -2,
				  3,
				  INT64_MAX,
				  INT64_MIN,
				  INT64_MIN + 1 };
	GALE_AUTO_FREE gale_json_writer *writer =
		gale_json_writer_new(&(gale_schema){ &field, 1, sizeof *times });
	GALE_AUTO_BUFFER gale_buffer out = { 0 }, expected = { 0 };
	gale_json_write(writer, &out, times, GALE_COUNT(times));
	for (size_t i = 0; i < GALE_COUNT(times); i++)
		gale_buffer_printf(&expected, "{\"t\":\"%s\"}\n",
				   gale_show(GALE_TIME, &times[i]).text);
	same(gale_buffer_string(&out), gale_buffer_string(&expected));
}

Test(value, times_as_people_write_them)
{
	parses(GALE_TIME, "2024-02-29", "2024-02-29T00:00:00.000000000Z");
	parses(GALE_TIME, "2024-05-01 12:30", "2024-05-01T12:30:00.000000000Z");
	parses(GALE_TIME, "2024-05-01T00:00:01,5+05:30", "2024-04-30T18:30:01.500000000Z");
	parses(GALE_TIME, "2024-05-01 00:00:00 -0100", "2024-05-01T01:00:00.000000000Z");
	parses(GALE_TIME, "10/Oct/2000:13:55:36 -0700", "2000-10-10T20:55:36.000000000Z");
	parses(GALE_TIME, "1700000000.000000001", "2023-11-14T22:13:20.000000001Z");
	parses(GALE_TIME, "2023-02-29", NULL);
	parses(GALE_TIME, "2024-00-10", NULL);
	parses(GALE_TIME, "2024-05-01T24:00:00Z", NULL);
	parses(GALE_TIME, "2500-01-01", NULL);
	parses(GALE_TIME, "1700000000000", NULL);
}

Test(value, addresses_match_inet_ntop)
{
	for (unsigned i = 0; i < SAMPLES; i++) {
		char expected[INET6_ADDRSTRLEN];
		uint16_t groups[8];
		for (unsigned group = 0; group < 8; group++)
			groups[group] =
				i >> group & 1 ? htons((uint16_t)random_bits() >> i % 13) : 0;
		inet_ntop(AF_INET6, groups, expected, sizeof expected);
		if (!strchr(expected, '.'))
			parses(GALE_IP, expected, expected);
		inet_ntop(AF_INET, &(uint64_t){ random_bits() }, expected, sizeof expected);
		parses(GALE_IP, expected, expected);
	}
	parses(GALE_IP, "::FFFF:1.2.3.4", "::ffff:102:304");
	parses(GALE_IP, "1.2.3", NULL);
	parses(GALE_MAC, "02-00-5E-10-00-01", "02:00:5e:10:00:01");
	parses(GALE_MAC, "02:00:5e-10:00:01", NULL);
}

Test(value, text_stays_text)
{
	static const char text[] = "a\"\\\n\x1b[2J\xff é\xed\xa0\x80\xe2\x80\xae界";
	gale_buffer out = { 0 };
	gale_format_json_string(&out, text, sizeof text - 1);
	same(gale_buffer_string(&out),
	     "\"a\\\"\\\\\\n\\u001b[2J\ufffd é\ufffd\ufffd\ufffd\xe2\x80\xae界\"");
	out.size = 0;
	cr_assert_eq(gale_format_printable(&out, text, sizeof text - 1), 38);
	same(gale_buffer_string(&out), "a\"\\\\n\\x1b[2J\\xff é\\xed\\xa0\\x80\\u202e界");
	out.size = 0;
	gale_format_prometheus(&out, "\"\\\n\t\xff", 5);
	same(gale_buffer_string(&out), "\\\"\\\\\\n\t\ufffd");
	gale_buffer_free(&out);
}

Test(value, order)
{
	gale_ip four = gale_ip4("\xff\xff\xff\xff"), six = { { 0 } };
	cr_assert_lt(gale_compare(GALE_IP, &four, &six), 0);
	cr_assert_gt(gale_compare(GALE_U64, &(uint64_t){ UINT64_MAX }, &(uint64_t){ 1 }), 0);
	cr_assert_lt(gale_compare(GALE_I32, &(int32_t){ -1 }, &(int32_t){ 1 }), 0);
	cr_assert_lt(gale_compare(GALE_DOUBLE, &(double){ NAN }, &(double){ -INFINITY }), 0);
	cr_assert_lt(gale_compare(GALE_TEXT, &(gale_text){ "ab", 1 }, &(gale_text){ "ab", 2 }), 0);
}

Test(value, human_units)
{
	same(gale_human(999, "B").text, "999 B");
	same(gale_human(999.6, "B").text, "1.00 kB");
	same(gale_human(12345678, "").text, "12.3 M");
	same(gale_human(1.5, "").text, "1.50");
	same(gale_human(0.00012, "s").text, "0.00012 s");
	same(gale_human(-NAN, "").text, "nan");
	same(gale_human_duration(1500).text, "1.50 µs");
	same(gale_human_duration(7200e9).text, "2.00 h");
}

struct row {
	bool late;
	gale_text a_name_longer_than_a_block;
	gale_bytes raw;
	gale_ip ip;
	gale_time time;
	double real;
	int32_t small;
};

Test(value, a_quote_is_escaped_at_any_place_in_short_text)
{
	static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
	for (int size = 0; size < (int)sizeof letters; size++) {
		for (int at = 0; at <= size; at++) {
			const bool has_quote = at < size;
			GALE_AUTO_FREE char *text = gale_strdup(letters);
			text[at] = '"';
			GALE_AUTO_FREE char *expected =
				gale_sprintf("\"%.*s%s%.*s\"", at, letters, has_quote ? "\\\"" : "",
					     size - at - has_quote, letters + at + has_quote);
			GALE_AUTO_BUFFER gale_buffer out = { 0 };
			gale_format_json_string(&out, text, size);
			cr_assert_str_eq(gale_buffer_string(&out), expected);
		}
	}
}

Test(value, only_printable_ascii_is_plain_at_any_place_in_long_text)
{
	enum { SIZE = 40 };
	GALE_AUTO_BUFFER gale_buffer out = { 0 };
	bool right = true;
	for (int byte = 0; byte <= UINT8_MAX; byte++) {
		const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
		for (int at = 0; at < SIZE; at++) {
			char text[SIZE];
			memset(text, 'a', SIZE);
			text[at] = (char)byte;
			out.size = 0;
			gale_format_json_string(&out, text, SIZE);
			right &= (out.size == SIZE + 2 && !memcmp(out.data + 1, text, SIZE)) ==
				 plain;
		}
	}
	cr_assert(right);
}

Test(value, rows_as_json)
{
	const gale_schema schema = GALE_FIELDS(struct row, late, a_name_longer_than_a_block, raw,
					       ip, time, real, small);
	((gale_field *)schema.fields)->role = GALE_MARK_LATE;
	struct row rows[] = {
		{ true,
		  { "a\0b", 3 },
		  { (const uint8_t *)"\0\xff", 2 },
		  gale_ip4("\1\2\3\4"),
		  { 5 },
		  0.5,
		  -7 },
		{ .real = NAN },
	};
	gale_json_writer *writer = gale_json_writer_new(&schema);
	gale_buffer out = { 0 }, again = { 0 };
	gale_json_write(writer, &out, rows, 2);
	same(gale_buffer_string(&out),
	     "{\"late\":true,\"a_name_longer_than_a_block\":\"a\\u0000b\",\"raw\":\"00ff\","
	     "\"ip\":\"1.2.3.4\",\"time\":\"1970-01-01T00:00:00.000000005Z\",\"real\":0.5,"
	     "\"small\":-7}\n"
	     "{\"a_name_longer_than_a_block\":\"\",\"raw\":\"\",\"ip\":\"::\","
	     "\"time\":\"1970-01-01T00:00:00.000000000Z\",\"real\":null,\"small\":0}\n");

	json_t *object = gale_row_to_object(&schema, &rows[0]);
	struct row back;
	cr_assert_null(gale_row_from_json(object, &schema, &back));
	gale_json_write(writer, &again, &back, 1);
	cr_assert_arr_eq(again.data, out.data, again.size);
	json_decref(object);

	json_t *array = gale_row_to_array(&schema, &rows[0]);
	json_array_set_new(array, 6, json_integer(INT64_C(1) << 31));
	same(gale_row_from_json(array, &schema, &back)->name, "small");
	json_decref(array);
	free(writer);
	gale_buffer_free(&out);
	gale_buffer_free(&again);
}

Test(value, rows_of_any_length_are_written_alike_together_and_alone)
{
	enum { ROWS = 300, LONGEST = 8000 };
	const gale_schema schema =
		GALE_FIELDS(struct row, late, a_name_longer_than_a_block, raw, small);
	((gale_field *)schema.fields)->role = GALE_MARK_LATE;
	static char text[LONGEST];
	memset(text, 'a', LONGEST / 2); // the rest needs the longest escape
	struct row rows[ROWS];
	GALE_AUTO_BUFFER gale_buffer out = { 0 }, expected = { 0 };
	for (struct row *row = rows; row < rows + ROWS; row++) {
		const size_t size = random_bits() % (LONGEST >> random_bits() % 10);
		*row = (struct row){ random_bits() % 2,
				     { text + random_bits() % (LONGEST - size), size },
				     { (const uint8_t *)text, random_bits() % 20 },
				     .small = (int32_t)random_bits() };
		gale_buffer_printf(&expected, "{%s\"a_name_longer_than_a_block\":",
				   row->late ? "\"late\":true," : "");
		gale_format_json(&expected, GALE_TEXT, &row->a_name_longer_than_a_block);
		gale_buffer_add_string(&expected, ",\"raw\":");
		gale_format_json(&expected, GALE_BYTES, &row->raw);
		gale_buffer_printf(&expected, ",\"small\":%" PRId32 "}\n", row->small);
	}
	GALE_AUTO_FREE gale_json_writer *writer = gale_json_writer_new(&schema);
	gale_json_write(writer, &out, rows, ROWS);
	cr_assert(strcmp(gale_buffer_string(&out), gale_buffer_string(&expected)) == 0);
}
