// SPDX-License-Identifier: BSD-3-Clause
// What the two bolts of `ddos` share. An aggregate counts each destination's traffic exactly, and
// `flood_sampler` picks a few packets that show what it is made of. `flood_detector` puts the two
// together. No table is keyed by the source of every packet, so spoofed sources cost nothing.
#pragma once

#include <gale/duration.h>
#include <gale/gale.h>

#define FLOOD_WINDOW GALE_SECOND

enum flood_class {
	CLASS_SYN, // without ACK
	CLASS_TCP, // with ACK, as in an open connection
	CLASS_ODD_TCP, // any other flags, and a SYN-ACK alone
	CLASS_REFLECTED, // large answers of a UDP service that is known to amplify
	CLASS_FRAGMENT, // UDP whose ports are not known
	CLASS_QUIC,
	CLASS_UDP,
	CLASS_ICMP,
	CLASS_OTHER,
	CLASSES
};

// A sample of level N would also have been picked at 1/2^N of its chance. Dropping the lowest level
// therefore leaves a fair sample, and the same one in whatever order the packets came.
enum { FLOOD_LEVELS = 24 };

struct flood_sample {
	gale_time time;
	gale_ip src, dst;
	uint64_t packets, bytes;
	double chance; // with which it was picked; it may be above 1
	uint32_t sampling_rate; // by which an exporter's counts were scaled up, or 1
	uint16_t sport, dport;
	uint8_t traffic; // a flood_class
	uint8_t level;
};

extern const gale_field flood_sample_fields[11];

// The rates that make an attack. Both bolts' options begin with this.
struct flood_limits {
	struct {
		const char *pps, *bps, *syn_pps, *amplification_bps;
	} given;
	double packets, bytes, syns, reflected_bytes; // in a window
};

#define FLOOD_LIMIT(name, help, ...)                                                               \
	{                                                                                          \
#name, GALE_OPTION_TEXT, offsetof(struct flood_limits, given.name), help,          \
			__VA_ARGS__                                                                \
	}
#define FLOOD_LIMIT_OPTIONS                                                                        \
	FLOOD_LIMIT(pps, "packets a second that make a flood", .fallback = "100k"),                \
		FLOOD_LIMIT(bps, "bits a second that make a flood", .fallback = "1G"),             \
		FLOOD_LIMIT(syn_pps,                                                               \
			    "unanswered SYNs a second that make one; else a tenth of pps"),        \
		FLOOD_LIMIT(amplification_bps,                                                     \
			    "reflected bits a second that do; else a tenth of bps")

bool flood_limits_declare(gale_node *node, struct flood_limits *limits);

static inline int64_t flood_window_of(int64_t time)
{
	const int64_t rest = time % FLOOD_WINDOW;
	return time < INT64_MIN + FLOOD_WINDOW ? INT64_MIN
					       : time - rest - (rest < 0) * FLOOD_WINDOW;
}
