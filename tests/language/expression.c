// SPDX-License-Identifier: BSD-3-Clause
// Expressions: their values, their kinds and their errors.
#include <criterion/criterion.h>
#include <stdlib.h>

#include <gale/expr.h>
#include <gale/memory.h>
#include <gale/value.h>

#include "tests/state/random.h"

struct row {
	gale_ip src, src6;
	uint16_t port;
	uint8_t flags;
	uint64_t big;
	int32_t cold;
	double ratio;
	gale_text name;
	gale_bytes payload;
	gale_time time;
	gale_mac mac;
	bool up;
};

static const gale_schema schema = GALE_FIELDS(struct row, src, src6, port, flags, big, cold, ratio,
					      name, payload, time, mac, up);

static struct row sample(void)
{
	return (struct row){ .src = gale_ip4("\x0a\x01\x02\x03"),
			     .src6 = { "\x20\x01\x0d\xb8\0\1\0\2\0\0\0\0\0\0\0\x09" },
			     .port = 443,
			     .flags = 0x12,
			     .big = UINT64_MAX,
			     .cold = -7,
			     .ratio = 0.25,
			     .name = { "gale \"9\"", 8 },
			     .payload = { (const uint8_t *)"\x80\x01\x02\x03\x04", 5 },
			     .time = { 1700000000 * GALE_SECOND },
			     .mac = { "\x02\0\0\0\0\xab" },
			     .up = true };
}

// "kind value", or the error.
static char *outcome(const char *source, gale_expr_role role)
{
	char *error;
	gale_expr *expr = gale_expr_compile(source, role, &schema, &error);
	if (expr == NULL)
		return error;
	struct row row = sample();
	gale_text value;
	gale_buffer text = { 0 };
	gale_expr_store(expr, &row, 1, &value, 0);
	gale_buffer_printf(&text, "%s ", gale_kind_name(gale_expr_kind(expr)));
	gale_format_text(&text, gale_expr_kind(expr), &value);
	gale_expr_free(expr);
	return gale_buffer_string(&text);
}

Test(expression, values)
{
	static const char *const cases[][2] = {
		{ "port", "u16 443" },
		{ "(`port`)", "u16 443" },
		{ "1 + 2 * port", "u64 887" },
		{ "(1 + 2) * 3 - 10 - 1", "i64 -2" },
		{ "flags - port", "i64 -425" },
		{ "port / 2", "double 221.5" },
		{ "int(port / 2)", "i64 221" },
		{ "round(ratio * 10)", "i64 3" },
		{ "int(1 / 0)", "i64 9223372036854775807" },
		{ "port % 0", "u64 0" },
		{ "cold % 4", "i64 -3" },
		{ "(-9223372036854775807 - 1) % -1", "i64 0" },
		{ "cold >> 1", "i64 -4" },
		{ "port << 64", "u64 0" },
		{ "1.5M + 2k", "u64 1502000" },
		{ "1.1k", "u64 1100" },
		{ "1e-3 + .5", "double 0.501" },
		{ "0x1e+1", "u64 31" },
		{ "1.5ms", "u64 1500000" },
		{ "abs(cold)", "u64 7" },
		{ "min(cold, port)", "i64 -7" },
		{ "max(ratio, 1)", "double 1" },
		{ "time + 90s", "time 2023-11-14T22:14:50.000000000Z" },
		{ "(time + 1m - time) / 1s", "double 60" },
		{ "prefix(src, 24, 64)", "ip 10.1.2.0" },
		{ "prefix(src6, 24, 48)", "ip 2001:db8:1::" },
		{ "prefix(src, 0, 0)", "ip 0.0.0.0" },
		{ "prefix(src, 99, 999)", "ip 10.1.2.3" },
		{ "prefix(::ffff:10.1.2.3, 9, 0)", "ip 10.0.0.0" },
		{ "cidr(src, 24, 64)", "text 10.1.2.0/24" },
		{ "cidr(src6, 24, 48) + '!'", "text 2001:db8:1::/48!" },
		{ "cidr(::ffff:10.1.2.3, 99, 8)", "text 10.1.2.3/32" },
		{ "text(port) + text(cold) + text(ratio) + text(up) + text(flags & ACK)",
		  "text 443-70.25true16" },
		{ "text(src) + text(src6) + text(mac)",
		  "text 10.1.2.32001:db8:1:2::902:00:00:00:00:ab" },
		{ "text(time) + text(payload)", "text 2023-11-14T22:13:20.000000000Z8001020304" },
		{ "text(name)", "text gale \"9\"" },
		{ "text('10.0.0.01') + text(1.5k)", "text 10.0.0.011500" },
		{ "human(1.2G, 'b/s') + ', ' + human(port, '') + ', ' + human(big)",
		  "text 1.20 Gb/s, 443, 18.4 E" },
		{ "human(cold, name) + human_duration(56.2ms)", "text -7 gale \"9\"56.2 ms" },
		{ "format('{src}:{port + 1} {{up}} is {if(up, \"}\", \"down\")}')",
		  "text 10.1.2.3:444 {up} is }" },
		{ "format('{port}')", "text 443" },
		{ "format('') + format('{1}{2}') + name", "text 12gale \"9\"" },
		{ "time(1700000000, 1s) == time and time(int(time), 1ns) == time", "bool true" },
		{ "time(1700000000.25, 1s)", "time 2023-11-14T22:13:20.250000000Z" },
		{ "time(cold, 1ms)", "time 1969-12-31T23:59:59.993000000Z" },
		{ "time(big, 1s) == time(1 / 0, 1h)", "bool true" },
		{ "min(src6, src)", "ip 10.1.2.3" },
		{ "max(src, 9.255.255.255)", "ip 10.1.2.3" },
		{ "max(src, ::1)", "ip ::1" },
		{ "src > 10.1.2.2 and src <= 10.1.2.3 and src < :: and src6 >= '2001:db8::'",
		  "bool true" },
		{ "src < 10.1.2.3 or src6 < 255.255.255.255", "bool false" },
		{ "min(02:00:00:00:01:00, 02:00:00:00:00:ff)", "mac 02:00:00:00:00:ff" },
		{ "if(up, 'in', \"out\")", "text in" },
		{ "if(not up, 1, ratio)", "double 0.25" },
		{ "if(up, src6, src)", "ip 2001:db8:1:2::9" },
		{ "be16(payload, 1) + byte(payload, 0)", "u64 386" },
		{ "be32(payload, 2) + be32(payload, big)", "u64 0" },
		{ "length(name)", "u64 8" },
	};
	for (size_t i = 0; i < GALE_COUNT(cases); i++) {
		char *got = outcome(cases[i][0], GALE_EXPR_VALUE);
		cr_expect(strcmp(got, cases[i][1]) == 0 ||
				  (strncmp(got, cases[i][1], strlen(cases[i][1])) == 0 &&
				   strcmp(got + strlen(cases[i][1]), ".0") == 0),
			  "%s gave %s", cases[i][0], got);
		free(got);
	}
}

Test(expression, conditions_that_hold)
{
	static const char *const cases[] = {
		"port > 100 and not src in 192.168.0.0/16",
		"not port == 1 and up",
		"false and false or true",
		"!(port < 443) && (up || false)",
		"big > -1 and cold < big and big != -1 and big > 1e18",
		"flags & SYN and not flags & FIN",
		"flags & (SYN | ACK) == SYN | ACK",
		"port in [80, 443,] and port not in [] and port in 1..1023",
		"port not in 444..500",
		"port in [1, 3, 5, 7, 9, 11, 13, 440..450, 441..442, 60000]",
		"port not in [1, 3, 5, 7, 9, 11, 13, 442, 444]",
		"cold in [-10..-5, 3] and ratio in 0..1",
		"src in [2001:db8::/32, 10.1.2.3] and src6 in '2001:db8::/32' and src not in ::/0",
		"src == 10.1.2.3 and src != ::ffff:10.1.2.3 and src6 == \"2001:db8:1:2::9\"",
		"is_ipv4(src) and is_ipv6(src6)",
		"mac == 02:00:00:00:00:AB and mac in ['02-00-00-00-00-ab']",
		"name == 'gale \"9\"' and name == \"gale \\\"9\\\"\"",
		"name > 'gal' and name != '' and contains(name, 'e ')",
		"name in ['a', 'gale \"9\"', 'z'] and name not in ['gale']",
		"starts_with(payload, '\\x80\\x01') and ends_with(name, '\"')",
		"not ends_with(name, 'longer than the name') and contains(name, '')",
		"time > '2023-11-14T00:00:00Z' and time in '2023-01-01'..'2024-01-01'",
	};
	for (size_t i = 0; i < GALE_COUNT(cases); i++) {
		char *got = outcome(cases[i], GALE_EXPR_CONDITION);
		cr_expect_str_eq(got, "bool true", "%s gave %s", cases[i], got);
		free(got);
	}
}

Test(expression, errors)
{
	static const char *const cases[][2] = {
		{ "", "at the end: expected a field or a value" },
		{ "prot == 1", "at `prot == 1`: no field \"prot\"; did you mean \"port\"?" },
		{ "format('a {prot}') == ''", "at `prot`: no field \"prot\"" },
		{ "format('a {port') == ''", "never closed" },
		{ "format('a } b') == ''", "write }}" },
		{ "format('{}') == ''", "no expression" },
		{ "format(name) == ''", "one text in quotes" },
		{ "format('%d', port) == ''", "values go in the text" },
		{ "format('{format(\"a\")}') == ''", "no other format" },
		{ "time(port) > time", "time(seconds, 1s)" },
		{ "xyzzy", "there are src, src6, port" },
		{ "port = 1", "did you mean \"==\"?" },
		{ "port + 1", "expected a condition, found a value of kind u64" },
		{ "src > 5", "\">\" does not take (ip, u64)" },
		{ "port - src > 5", "\"-\" does not take (u16, ip)" },
		{ "bool(port, port)", "does not take (u16, u16)" },
		{ "prefix(src, 24) == src", "does not take (ip, u64), but (ip, u64, u64)" },
		{ "prefx(src, 24, 64)", "did you mean \"prefix\"?" },
		{ "1 < port < 5", "between comparisons" },
		{ "src == 10.0.0.0/8", "can only follow \"in\"" },
		{ "src in 10.0.0.1/8", "no address bits set" },
		{ "src == 10.0.0.256", "expected an address" },
		{ "src == 'home'", "found \"home\"" },
		{ "port in [flags]", "expected a constant u64" },
		{ "port in 9..1", "ends before it starts" },
		{ "port in [1 2]", "at `2]`: expected \",\" or \"]\"" },
		{ "port > 18446744073709551616", "at most 64 bits" },
		{ "name == 'open", "never closed" },
		{ "(up", "expected \")\"" },
		{ "up up", "expected an operator" },
	};
	for (size_t i = 0; i < GALE_COUNT(cases); i++) {
		char *got = outcome(cases[i][0], GALE_EXPR_CONDITION);
		cr_expect_not_null(strstr(got, cases[i][1]), "%s gave %s", cases[i][0], got);
		free(got);
	}
}

static char *outcome_of_repeated(const char *start, const char *piece, size_t count,
				 const char *end)
{
	gale_buffer source = { 0 };
	gale_buffer_add_string(&source, start);
	while (count-- > 0)
		gale_buffer_add_string(&source, piece);
	gale_buffer_add_string(&source, end);
	char *got = outcome(gale_buffer_string(&source), GALE_EXPR_CONDITION);
	gale_buffer_free(&source);
	return got;
}

Test(expression, limits)
{
	char *got[] = { outcome_of_repeated("", "(", 100000, ""),
			outcome_of_repeated("", "up or ", 100000, "up"),
			outcome_of_repeated("", " ", 2 << 20, "up"),
			outcome_of_repeated("port in [", "1+1, ", 100000, "443]") };
	const char *wanted[] = { "nested more than", "more than 1024", "at most", "bool true" };
	for (size_t i = 0; i < GALE_COUNT(got); i++) {
		cr_expect_not_null(strstr(got[i], wanted[i]), "%s", got[i]);
		free(got[i]);
	}
}

Test(expression, a_full_batch_agrees_with_c)
{
	char *error;
	gale_expr *expr = gale_expr_compile(
		"port * 2 + cold > 60000 and src not in 128.0.0.0/1 or flags in [3, 16..31]",
		GALE_EXPR_CONDITION, &schema, &error);
	struct row *rows = gale_alloc(GALE_BATCH_MAX, sizeof(*rows));
	uint64_t seed = 1;
	for (unsigned i = 0; i < GALE_BATCH_MAX; i++) {
		uint64_t bits = random_next(&seed);
		rows[i] = (struct row){ .src = gale_ip4(&bits),
					.port = bits >> 32,
					.flags = bits >> 48,
					.cold = (int16_t)random_next(&seed) };
	}
	const bool *holds = gale_expr_test(expr, rows, GALE_BATCH_MAX);
	unsigned wrong = 0;
	for (const struct row *row = rows; row < rows + GALE_BATCH_MAX; row++)
		wrong += *holds++ !=
			 ((row->port * 2 + row->cold > 60000 && row->src.bytes[12] < 128) ||
			  row->flags == 3 || row->flags >> 4 == 1);
	cr_assert_eq(wrong, 0);
	free(rows);
	gale_expr_free(expr);
}

Test(expression, a_date_must_exist)
{
	const struct {
		const char *text;
		int64_t days; // since 1970, or -1 if there is no such date
	} dates[] = { { "1970-01-01", 0 },     { "1969-12-30", -2 }, { "2000-02-29", 11016 },
		      { "2023-12-31", 19722 }, { "1900-02-29", -1 }, { "2023-04-31", -1 },
		      { "1676-12-31", -1 },    { "2262-12-31", -1 } };
	for (size_t i = 0; i < GALE_COUNT(dates); i++) {
		gale_time time;
		const bool valid = gale_parse_value(GALE_TIME, dates[i].text, 10, &time);
		cr_expect_eq(valid ? time.ns / (86400 * GALE_SECOND) : -1, dates[i].days, "%s",
			     dates[i].text);
	}
}
