// SPDX-License-Identifier: BSD-3-Clause
// Addresses, URLs and back-off. Nothing here touches the network.
#include <criterion/criterion.h>

#include <gale/net.h>

static void reads(const char *text, uint16_t default_port, const char *expected)
{
	gale_address address;
	const char *fault = gale_parse_address(text, default_port, &address);
	cr_assert_str_eq(fault ? "refused" : address.text, expected, "%s", text);
}

Test(net, addresses)
{
	reads("9100", 0, "127.0.0.1:9100");
	reads(":9100", 0, "127.0.0.1:9100");
	reads("[::]:80", 0, "[::]:80");
	reads("::1", 4739, "[::1]:4739");
	reads("collector.example", 4739, "collector.example:4739");
	reads("collector.example", 0, "refused");
	reads("a:65536", 0, "refused");
	reads("a:", 1, "refused");
	reads("[::1", 1, "refused");
	reads("a b:1", 0, "refused");
	reads("http://a:1", 0, "refused");
	reads("", 1, "refused");
}

Test(net, urls)
{
	gale_url url;
	cr_assert_null(gale_parse_url("HTTPS://me:p%40ss@[::1]/a/b?c=d#e", &url));
	cr_assert(url.tls);
	cr_assert_str_eq(url.address.text, "[::1]:443");
	cr_assert_str_eq(url.target, "/a/b?c=d");
	cr_assert_str_eq(url.authorization, "Basic bWU6cEBzcw==");
	cr_assert_null(gale_parse_url("http://a.example:81", &url));
	cr_assert_str_eq(url.target, "/");
	cr_assert_not_null(gale_parse_url("ftp://a.example/", &url));
	cr_assert_not_null(gale_parse_url("http://a.example/x\r\nHost: b", &url));
}

Test(net, backoff_doubles_up_to_its_limit)
{
	for (unsigned failures = 1; failures < 100; failures++) {
		int64_t full = failures < 7 ? GALE_SECOND << (failures - 1) : 60 * GALE_SECOND;
		int64_t wait = gale_backoff(failures, GALE_SECOND, 60 * GALE_SECOND);
		cr_assert(wait <= full && wait >= full / 4 * 3);
	}
}
