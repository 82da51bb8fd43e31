// SPDX-License-Identifier: BSD-3-Clause
// Chooses the flows and their packets, and keeps the totals.
#include <arpa/inet.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <gale/pcap.h>

#include "traffic.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define START_NS INT64_C(1700000000000000000)
enum { SMALLEST = 60, MIDDLE = 594, LARGEST = 1518, HEADERS_MAX = 192, DRAWN_AHEAD = 16 };

static struct {
	double packets, flows, skew, seed, rate, churn, ipv6, vlan, tunnels, fragments;
	int full, pcapng;
	const char *totals;
} options = {
	.packets = 1e7, .flows = 1e5, .skew = 1, .seed = 1, .rate = 1e6, .ipv6 = 0.1, .vlan = 0.125
};

static const struct {
	const char *name;
	double *value, min, max;
	const char *help;
} numbers[] = {
	{ "packets", &options.packets, 0, 1e15, "how many to write" },
	{ "flows", &options.flows, 1, 1e9, "how many are active at a time" },
	{ "skew", &options.skew, 0, 10, "Zipf exponent of their sizes; 0 is uniform" },
	{ "seed", &options.seed, 0, 1e15, "another gives other flows and packets" },
	{ "rate", &options.rate, 1e-3, 1e9, "packets a second, by their times" },
	{ "churn", &options.churn, 0, 1, "share of packets that replace a flow with a new one" },
	{ "ipv6", &options.ipv6, 0, 1, "share of flows" },
	{ "vlan", &options.vlan, 0, 1, "share of flows" },
	{ "tunnels", &options.tunnels, 0, 1, "share of flows that are inside VXLAN" },
	{ "fragments", &options.fragments, 0, 1, "share of UDP datagrams that are cut in two" },
};

static void usage(FILE *to)
{
	fputs("usage: gale-traffic CAPTURE|- [OPTION]...\n"
	      "Writes seeded TCP and UDP traffic, in frames of 60, 594 and 1518 bytes (7:4:1).\n",
	      to);
	for (size_t i = 0; i < COUNT(numbers); i++)
		fprintf(to, "  --%-12s %s (%.10g)\n", numbers[i].name, numbers[i].help,
			*numbers[i].value);
	fputs("  --full         store whole frames, not only their headers\n"
	      "  --pcapng       instead of pcap\n"
	      "  --totals FILE  write each flow's packets and bytes, as `gale flows --inner` "
	      "counts\n",
	      to);
	exit(to == stdout ? 0 : 2);
}

static const char *parse_options(int argc, char **argv)
{
	struct option known[COUNT(numbers) + 5] = {
		[COUNT(numbers)] = { "full", no_argument, &options.full, 1 },
		{ "pcapng", no_argument, &options.pcapng, 1 },
		{ "totals", required_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
	};
	for (size_t i = 0; i < COUNT(numbers); i++)
		known[i] =
			(struct option){ numbers[i].name, required_argument, NULL, 256 + (int)i };
	for (int code, i; (code = getopt_long(argc, argv, "h", known, &i)) != -1;) {
		if (code == 'h' || code == '?')
			usage(code == 'h' ? stdout : stderr);
		if (code == 't')
			options.totals = optarg;
		if (code < 256)
			continue;
		char *end;
		double value = *numbers[i].value = strtod(optarg, &end);
		if (end == optarg || *end || !(value >= numbers[i].min && value <= numbers[i].max))
			errx(2, "--%s must be a number from %g to %g", numbers[i].name,
			     numbers[i].min, numbers[i].max);
	}
	if (optind != argc - 1)
		usage(stderr);
	return argv[optind];
}

// SplitMix64.
static uint64_t draw(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;
	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

static bool chance(uint64_t *state, double share)
{
	return share > 0 && (double)(draw(state) >> 11) * 0x1p-53 < share;
}

// Three bytes of each address are a permutation of the flow's number, so no two flows share a key.
static struct flow new_flow(uint64_t *random, uint64_t number)
{
	static const uint16_t services[] = { 22, 80, 443, 443, 443, 8443 };
	struct flow flow = { .ipv6 = chance(random, options.ipv6) };
	flow.tagged = chance(random, options.vlan);
	flow.tunnelled = chance(random, options.tunnels);
	flow.proto = chance(random, 0.8) ? IPPROTO_TCP : IPPROTO_UDP;
	flow.sport = 32768 + draw(random) % 28232;
	flow.dport = services[draw(random) % COUNT(services)];

	uint64_t hosts = number + (uint64_t)options.seed * 0x9e3779b9;
	for (unsigned round = 0; round < 3; round++) {
		hosts = hosts * 0x5deece66d & ((UINT64_C(1) << 48) - 1);
		hosts ^= hosts >> 24;
	}
	for (uint8_t *address = flow.src; address;
	     address = address == flow.src ? flow.dst : NULL) {
		uint8_t *at = flow.ipv6 ? mempcpy(address, "\x20\x01\x0d\xb8", 4)
					: mempcpy(address, "\x0a", 1);
		for (unsigned i = 0; i < 3; i++, hosts >>= 8)
			*at++ = hosts;
		while (flow.ipv6 && at < address + sizeof flow.src)
			*at++ = draw(random);
	}
	return flow;
}

static void write_total(FILE *file, const struct flow *flow)
{
	if (!file || !flow->packets)
		return;
	char src[INET6_ADDRSTRLEN], dst[INET6_ADDRSTRLEN];
	int family = flow->ipv6 ? AF_INET6 : AF_INET;
	fprintf(file,
		"{\"src\": \"%s\", \"dst\": \"%s\", \"proto\": %u, \"sport\": %u, \"dport\": %u, "
		"\"packets\": %" PRIu64 ", \"bytes\": %" PRIu64 "}\n",
		inet_ntop(family, flow->src, src, sizeof src),
		inet_ntop(family, flow->dst, dst, sizeof dst), flow->proto, flow->sport,
		flow->dport, flow->packets, flow->bytes);
}

static void write_header(FILE *file)
{
	char header[2 * GALE_PCAP_OVERHEAD], *end;
	uint16_t ethernet = 1, snap_length = options.full ? FRAME_MAX : HEADERS_MAX;
	if (options.pcapng)
		end = gale_pcapng_interface(gale_pcapng_section(header), ethernet, snap_length);
	else
		end = gale_pcap_header(header, ethernet, snap_length);
	fwrite(header, 1, end - header, file);
}

static void write_packet(FILE *file, struct flow *flow, uint64_t number, uint32_t wire,
			 enum part part)
{
	static struct made_frame made;
	frame_make(&made, flow, wire, part, number - (part == LAST_FRAGMENT));
	flow->packets++;
	flow->bytes += made.ip_bytes;
	const gale_frame frame = {
		.data = made.data,
		.time = START_NS + (int64_t)((double)number * (1e9 / options.rate)),
		.captured = options.full ? made.wire : MAX(made.headers, SMALLEST),
		.wire = made.wire,
	};
	char record[FRAME_MAX + GALE_PCAP_OVERHEAD];
	fwrite_unlocked(record, 1, gale_pcap_record(record, options.pcapng, &frame) - record, file);
}

static void generate(FILE *capture, FILE *totals)
{
	const uint64_t packets = options.packets;
	uint64_t random = options.seed, made = 0;
	struct zipf zipf = zipf_make(options.flows, options.skew);
	struct flow *flows = calloc(zipf.count, sizeof *flows), *ahead[DRAWN_AHEAD];
	if (!flows || !zipf.columns)
		errx(1, "out of memory");
	for (; made < zipf.count; made++)
		flows[made] = new_flow(&random, made);
	for (unsigned i = 0; i < DRAWN_AHEAD; i++)
		ahead[i] = &flows[zipf_draw(&zipf, draw(&random))];

	write_header(capture);
	for (uint64_t number = 0; number < packets && !ferror_unlocked(capture); number++) {
		struct flow **slot = &ahead[number % DRAWN_AHEAD], *flow = *slot;
		*slot = &flows[zipf_draw(&zipf, draw(&random))];
		__builtin_prefetch(*slot);
		if (chance(&random, options.churn)) {
			write_total(totals, flow);
			*flow = new_flow(&random, made++);
		}
		unsigned size = draw(&random) % 12;
		uint32_t wire = size < 7 ? SMALLEST : size < 11 ? MIDDLE : LARGEST;
		bool cut = chance(&random, options.fragments) && flow->proto == IPPROTO_UDP &&
			   number + 1 < packets;
		if (cut)
			write_packet(capture, flow, number++, wire, FIRST_FRAGMENT);
		write_packet(capture, flow, number, wire, cut ? LAST_FRAGMENT : WHOLE);
	}
	for (uint32_t i = 0; i < zipf.count; i++)
		write_total(totals, &flows[i]);
	free(flows);
	free(zipf.columns);
}

static FILE *create(const char *path)
{
	FILE *file = strcmp(path, "-") == 0 ? stdout : fopen(path, "w");
	if (!file)
		err(1, "%s", path);
	return file;
}

static void finish(FILE *file, const char *path)
{
	if (file && (ferror(file) || fflush(file) != 0))
		err(1, "%s", path);
}

int main(int argc, char **argv)
{
	static char buffer[1 << 20];
	const char *path = parse_options(argc, argv);
	FILE *capture = create(path), *totals = options.totals ? create(options.totals) : NULL;
	setvbuf(capture, buffer, _IOFBF, sizeof buffer);
	generate(capture, totals);
	finish(capture, path);
	finish(totals, options.totals);
	return 0;
}
