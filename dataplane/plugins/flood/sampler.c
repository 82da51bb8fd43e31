// SPDX-License-Identifier: BSD-3-Clause
// flood_sampler: picks packets or flow records, each with a chance in proportion to how much it
// adds towards an attack. A hash of the row decides, so the choice is the same on any number of
// cores.
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>

#include <gale/state.h>
#include <gale/value.h>

#include "flood.h"

// Traffic at a limit gives this many samples in a window, for a standard error of 5%.
enum { SAMPLES_AT_LIMIT = 400 };

// Ordinary answers to a resolver or an NTP client are smaller than these, in IP bytes.
enum { LARGE_DNS = 540, LARGE_ANSWER = 200 };
enum { PORT_DNS = 53, PORT_QUIC = 443 };

const gale_field flood_sample_fields[] = {
	GALE_FIELD(struct flood_sample, time, .event_time = true),
	GALE_FIELD(struct flood_sample, src),
	GALE_FIELD(struct flood_sample, dst),
	GALE_FIELD(struct flood_sample, packets),
	GALE_FIELD(struct flood_sample, bytes),
	GALE_FIELD(struct flood_sample, chance, .help = "with which it was picked; may be above 1"),
	GALE_FIELD(struct flood_sample, sampling_rate),
	GALE_FIELD(struct flood_sample, sport),
	GALE_FIELD(struct flood_sample, dport),
	GALE_FIELD(struct flood_sample, traffic, .help = "the detector's number for its class"),
	GALE_FIELD(struct flood_sample, level, .help = "how often its chance could be halved"),
};

enum {
	SRC,
	DST,
	SPORT,
	DPORT,
	PROTO,
	TCP_FLAGS,
	BYTES,
	PACKETS,
	TIME,
	BEHIND,
	SAMPLING_RATE,
	INPUTS
};

// The kinds of the last two differ between packets and flow records.
static const gale_field wanted[] = {
	{ "src", GALE_IP },    { "dst", GALE_IP },   { "sport", GALE_U16 },
	{ "dport", GALE_U16 }, { "proto", GALE_U8 }, { "tcp_flags", GALE_U8 },
	{ "bytes" },           { "packets" },
};

struct flood_sampler {
	gale_field fields[INPUTS]; // one that the input lacks has no kind
	size_t row_size;
	double per_packet, per_byte, per_syn, per_reflected_byte; // chances
	// Their upper bounds in units of 2^-32: for a packet, and for each of its bytes.
	uint64_t most_by_flags[UINT8_MAX + 1];
	uint32_t most_by_proto[UINT8_MAX + 1];
};

static bool amplifies(uint16_t sport)
{
	switch (sport) {
	case 17: // QOTD
	case 19: // chargen
	case PORT_DNS:
	case 111: // portmap
	case 123: // NTP
	case 137: // NetBIOS
	case 161: // SNMP
	case 389: // CLDAP
	case 427: // SLP
	case 520: // RIP
	case 1434: // MS SQL
	case 1900: // SSDP
	case 3283: // Apple Remote Desktop
	case 3702: // WS-Discovery
	case 5353: // mDNS
	case 5683: // CoAP
	case 11211: // memcached
		return true;
	default:
		return false;
	}
}

// A flow record's flags are those of all its packets, so one with an ACK is no unanswered SYN.
static enum flood_class classify(const struct flood_sample *sample, uint8_t proto, uint8_t flags)
{
	if (proto == IPPROTO_TCP) {
		flags &= TH_FIN | TH_SYN | TH_RST | TH_PUSH | TH_ACK;
		if (flags & TH_ACK)
			return flags == (TH_SYN | TH_ACK) ? CLASS_ODD_TCP : CLASS_TCP;
		// Some exporters send no flags at all.
		return flags & TH_SYN ? CLASS_SYN : flags ? CLASS_ODD_TCP : CLASS_TCP;
	}
	if (proto != IPPROTO_UDP)
		return proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6 ? CLASS_ICMP : CLASS_OTHER;
	const uint64_t large = sample->sport == PORT_DNS ? LARGE_DNS : LARGE_ANSWER;
	if (amplifies(sample->sport) && sample->bytes / large >= sample->packets)
		return CLASS_REFLECTED;
	if (sample->sport == 0 && sample->dport == 0)
		return CLASS_FRAGMENT;
	return sample->sport == PORT_QUIC || sample->dport == PORT_QUIC ? CLASS_QUIC : CLASS_UDP;
}

#define FIELD(type, row, index) (*(const type *)((row) + sampler->fields[index].offset))

static uint64_t count_in(const char *row, const gale_field *field, uint64_t otherwise)
{
	return field->kind ? (uint64_t)gale_load_integer(field->kind, row + field->offset)
			   : otherwise;
}

// A number below 2^32 that looks random.
static inline uint64_t draw(const struct flood_sampler *sampler, const char *row)
{
	const uint64_t ends = FIELD(uint64_t, row + 8, SRC) * 3 + FIELD(uint64_t, row + 8, DST);
	const uint64_t mixed = (ends >> 32 | ends << 32) + FIELD(uint16_t, row, SPORT);
	const unsigned __int128 product =
		(unsigned __int128)(FIELD(uint64_t, row, TIME) ^ 0xa0761d6478bd642f) *
		(mixed ^ 0xe7037ed1a0b428db);
	return ((uint64_t)(product >> 64) ^ (uint64_t)product) * 0x9e3779b97f4a7c15 >> 32;
}

// Returns a bit for each of up to 64 packets that may be picked. Most fail even the greatest chance
// that one of their size can have. The loop has no branch, and no store for its loads to wait for.
static __attribute__((noinline)) uint64_t find_candidates(const struct flood_sampler *sampler,
							  const char *rows, unsigned count)
{
	uint64_t found = 0;
	for (const char *row = rows + count * sampler->row_size; row != rows;) {
		row -= sampler->row_size;
		const uint64_t most = sampler->most_by_flags[FIELD(uint8_t, row, TCP_FLAGS)] +
				      (uint64_t)sampler->most_by_proto[FIELD(uint8_t, row, PROTO)] *
					      FIELD(uint32_t, row, BYTES);
		found += found + (draw(sampler, row) < most);
	}
	return found;
}

static bool pick(const struct flood_sampler *sampler, const char *row, struct flood_sample *sample)
{
	*sample = (struct flood_sample){
		.time = FIELD(gale_time, row, TIME),
		.src = FIELD(gale_ip, row, SRC),
		.dst = FIELD(gale_ip, row, DST),
		.packets = count_in(row, &sampler->fields[PACKETS], 1),
		.bytes = count_in(row, &sampler->fields[BYTES], 0),
		.sampling_rate = count_in(row, &sampler->fields[SAMPLING_RATE], 1),
		.sport = FIELD(uint16_t, row, SPORT),
		.dport = FIELD(uint16_t, row, DPORT),
	};
	sample->traffic =
		classify(sample, FIELD(uint8_t, row, PROTO), FIELD(uint8_t, row, TCP_FLAGS));
	sample->chance =
		MAX((double)sample->packets *
			    (sample->traffic == CLASS_SYN ? sampler->per_syn : sampler->per_packet),
		    (double)sample->bytes * (sample->traffic == CLASS_REFLECTED
						     ? sampler->per_reflected_byte
						     : sampler->per_byte));
	const double margin = sample->chance * 0x1p32 / (double)(draw(sampler, row) + 1);
	if (margin < 1)
		return false;
	sample->level = (uint8_t)MIN(ilogb(margin), FLOOD_LEVELS - 1);
	// The aggregate leaves a row out of a window that had closed when it came.
	const uint64_t elapsed =
		(uint64_t)sample->time.ns - (uint64_t)flood_window_of(sample->time.ns);
	return count_in(row, &sampler->fields[BEHIND], 0) < FLOOD_WINDOW - elapsed;
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct flood_sampler *sampler = gale_state(task);
	const bool single_packets =
		!sampler->fields[PACKETS].kind && sampler->fields[BYTES].kind == GALE_U32;
	gale_out out = gale_out_begin(task, 0);
	for (unsigned first = 0; first < count; first += 64) {
		const char *group = (const char *)rows + first * sampler->row_size;
		const unsigned size = MIN(count - first, 64);
		uint64_t left = single_packets ? find_candidates(sampler, group, size)
					       : UINT64_MAX >> (64 - size);
		for (; left != 0; left &= left - 1) {
			const unsigned i = (unsigned)__builtin_ctzll(left);
			struct flood_sample sample;
			if (pick(sampler, group + i * sampler->row_size, &sample))
				GALE_EMIT(&out, first + i, sample);
		}
	}
	gale_out_end(&out);
	return count;
}

// Only flow records count their bytes in 64 bits, and only they can stand for several packets.
static bool has_records(const gale_schema *input)
{
	const gale_field *bytes = gale_schema_find(input, "bytes");
	return bytes != NULL && bytes->kind != GALE_U32 && gale_schema_find(input, "packets");
}

static const gale_field *sampling_rate_of(const gale_schema *input)
{
	const gale_field *field = gale_schema_find(input, "sampling_rate");
	return field != NULL && gale_kind_is_unsigned(field->kind) ? field : NULL;
}

static bool declare(gale_node *node, void *options)
{
	const gale_schema *input = gale_offered(node, 0);
	for (size_t i = 0; i < (has_records(input) ? GALE_COUNT(wanted) : PACKETS); i++) {
		const gale_field *field = gale_use(node, "from", wanted[i].name);
		if (field == NULL)
			return false;
		if (wanted[i].kind ? field->kind != wanted[i].kind
				   : !gale_kind_is_unsigned(field->kind))
			return gale_refuse(node, "from", "the field \"%s\" must be of kind %s",
					   field->name, gale_kind_name(wanted[i].kind ?: GALE_U64));
	}
	if (gale_schema_event_time(input) == NULL)
		return gale_refuse(node, "from", "its input has no event time");
	gale_use(node, NULL, gale_schema_event_time(input)->name);
	gale_use_role(node, GALE_ROLE_BEHIND);
	if (sampling_rate_of(input) != NULL)
		gale_use(node, NULL, "sampling_rate");
	return flood_limits_declare(node, options);
}

static bool prepare(gale_task *task)
{
	const struct flood_limits *limits = gale_options(task);
	const gale_schema *input = gale_input(task);
	struct flood_sampler *sampler = gale_state(task);
	*sampler = (struct flood_sampler){
		.row_size = input->size,
		.per_packet = SAMPLES_AT_LIMIT / limits->packets,
		.per_byte = SAMPLES_AT_LIMIT / limits->bytes,
		.per_syn = SAMPLES_AT_LIMIT / MIN(limits->syns, limits->packets),
		.per_reflected_byte =
			SAMPLES_AT_LIMIT / MIN(limits->reflected_bytes, limits->bytes),
	};
	for (unsigned i = 0; i <= UINT8_MAX; i++) {
		const double packet =
			(i & (TH_SYN | TH_ACK)) == TH_SYN ? sampler->per_syn : sampler->per_packet;
		const double byte =
			i == IPPROTO_UDP ? sampler->per_reflected_byte : sampler->per_byte;
		sampler->most_by_flags[i] = (uint64_t)ceil(MIN(packet, 1) * 0x1p32);
		sampler->most_by_proto[i] = (uint32_t)ceil(MIN(byte, 0.25) * 0x1p32);
	}
	for (size_t i = 0; i < (has_records(input) ? GALE_COUNT(wanted) : PACKETS); i++)
		sampler->fields[i] = *gale_schema_find(input, wanted[i].name);
	sampler->fields[TIME] = *gale_schema_event_time(input);
	if (gale_schema_role(input, GALE_ROLE_BEHIND) != NULL)
		sampler->fields[BEHIND] = *gale_schema_role(input, GALE_ROLE_BEHIND);
	if (sampling_rate_of(input) != NULL)
		sampler->fields[SAMPLING_RATE] = *sampling_rate_of(input);
	gale_keep_nothing(task);
	return true;
}

// The detector takes no samples from a task whose watermark is ahead of its totals. Theirs moves a
// second at a time, so this one must too.
static void watermark(gale_task *task, gale_time time)
{
	gale_advance(task, (gale_time){ flood_window_of(time.ns) });
}

static const gale_option option_table[] = { FLOOD_LIMIT_OPTIONS };

GALE_BOLT(
	flood_sampler,
	.help = "Picks the packets or flow records from which flood_detector describes an attack.",
	.traits = GALE_REPLICATED | GALE_UNORDERED,
	.options = GALE_OPTIONS(struct flood_limits, option_table),
	.output = GALE_SCHEMA(struct flood_sample, flood_sample_fields),
	.state_size = sizeof(struct flood_sampler), .declare = declare, .prepare = prepare,
	.execute = execute, .watermark = watermark);
GALE_EXPORT(flood_sampler_bolt)
