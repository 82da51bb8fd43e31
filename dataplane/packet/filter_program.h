// SPDX-License-Identifier: BSD-3-Clause
// A BPF program that can test values which are not in the bytes that it is run on: the direction
// and the interface of a frame, and the ports of a later fragment. The instructions that would load
// such a value are found once, and replaced with constants in a copy for each packet.
#pragma once

#include <pcap/pcap.h>

#include <gale/packet.h>

enum filter_value {
	FILTER_PACKET_TYPE,
	FILTER_IFINDEX,
	FILTER_SPORT,
	FILTER_DPORT,
	FILTER_PROTO, // of an IPv6 packet, as a test of ports or of the protocol reads it
	FILTER_FRAGMENT_OFFSET, // of an IPv4 packet, as a test of ports reads it
	FILTER_VALUES,
};

struct filter_program {
	struct bpf_program bpf; // it has no instructions if it was not compiled
	struct filter_load {
		uint32_t at; // the index of the instruction
		enum filter_value value;
	} * loads;
	size_t load_count;
};

// Finds the loads behind `inbound`, `outbound` and `ifindex`, which only the kernel could run.
void filter_find_ancillary_loads(struct filter_program *program);

// Finds the loads behind `port`, `portrange` and, for IPv6, tests such as `udp`. The program must
// not have been optimised.
void filter_find_port_loads(struct filter_program *program);

bool filter_program_loads(const struct filter_program *program, enum filter_value value);
void filter_program_release(struct filter_program *program);

// Runs the program on the frame from `start` on. `key` is read only for the loads of ports.
bool filter_program_run_patched(const struct filter_program *program, const gale_frame *frame,
				const uint8_t *start, const gale_flow_key *key);
