// SPDX-License-Identifier: BSD-3-Clause
// Finds and replaces loads in the programs that libpcap generates.
#include "dataplane/packet/filter_program.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdlib.h>

#include <linux/if_packet.h>

#include <gale/memory.h>

#include "dataplane/packet/walk.h"

// These are the kernel's SKF_AD_ offsets. <linux/filter.h> cannot be included beside <pcap/bpf.h>.
enum {
	ANCILLARY = -0x1000,
	ANCILLARY_PACKET_TYPE = ANCILLARY + 4,
	ANCILLARY_IFINDEX = ANCILLARY + 8
};

static void add_load(struct filter_program *program, const struct bpf_insn *load,
		     enum filter_value value)
{
	const uint32_t at = load - program->bpf.bf_insns;
	GALE_APPEND(program->loads, program->load_count, (struct filter_load){ at, value });
}

void filter_find_ancillary_loads(struct filter_program *program)
{
	for (uint32_t i = 0; i < program->bpf.bf_len; i++) {
		const struct bpf_insn *load = &program->bpf.bf_insns[i];
		if (BPF_CLASS(load->code) != BPF_LD || BPF_MODE(load->code) != BPF_ABS)
			continue;
		if ((int32_t)load->k == ANCILLARY_PACKET_TYPE)
			add_load(program, load, FILTER_PACKET_TYPE);
		else if ((int32_t)load->k == ANCILLARY_IFINDEX)
			add_load(program, load, FILTER_IFINDEX);
	}
}

static const struct bpf_insn *branch_target(const struct bpf_insn *jump, bool taken)
{
	const struct bpf_insn *target = jump + 1 + (taken ? jump->jt : jump->jf);
	return target->code == (BPF_JMP | BPF_JA) ? target + 1 + target->k : target;
}

static const struct bpf_insn *end_of_block(const struct bpf_insn *block)
{
	while (BPF_CLASS(block->code) != BPF_JMP && BPF_CLASS(block->code) != BPF_RET)
		block++;
	return block;
}

static bool is_listed(const struct filter_program *program, const struct bpf_insn *load)
{
	for (size_t i = program->load_count; i-- > 0;)
		if (&program->bpf.bf_insns[program->loads[i].at] == load)
			return true;
	return false;
}

// Lists the loads of the comparisons of ports that begin at `block`, and returns false if none
// does. Such a block ends by loading a port and jumping. A test that the user wrote with brackets,
// such as udp[0:2], stores what it loads instead, and so keeps reading the packet's own bytes.
// NOLINTNEXTLINE(misc-no-recursion): one test of ports has at most four comparisons
static bool add_comparisons(struct filter_program *program, const struct bpf_insn *block,
			    uint32_t sport_at)
{
	const struct bpf_insn *jump = end_of_block(block);
	const struct bpf_insn *load = jump - 1;
	if (jump == block || BPF_CLASS(jump->code) != BPF_JMP || BPF_CLASS(load->code) != BPF_LD ||
	    BPF_SIZE(load->code) != BPF_H || (load->k != sport_at && load->k != sport_at + 2))
		return false;
	if (!is_listed(program, load)) {
		add_load(program, load, load->k == sport_at ? FILTER_SPORT : FILTER_DPORT);
		add_comparisons(program, branch_target(jump, true), sport_at);
		add_comparisons(program, branch_target(jump, false), sport_at);
	}
	return true;
}

// If an IPv6 packet's next header is not the protocol that a test such as `udp` asks for, libpcap
// goes on to compare the same byte with that of a fragment header. A test for an extension header
// keeps reading the packet's own bytes.
static bool tests_ipv6_protocol(const struct bpf_insn *load, const struct bpf_insn *jump)
{
	const struct bpf_insn *block = branch_target(jump, false), *next = end_of_block(block);
	return !is_ipv6_extension(jump->k) && next != block && next->code == jump->code &&
	       next->k == IPPROTO_FRAGMENT && next[-1].code == load->code && next[-1].k == load->k;
}

// Before it compares ports, libpcap checks that an IPv4 packet is no later fragment, and that the
// transport header of an IPv6 packet follows the fixed header. The offset in that check gives the
// place of the IP header, whatever the link layer.
void filter_find_port_loads(struct filter_program *program)
{
	for (uint32_t i = 1; i < program->bpf.bf_len; i++) {
		const struct bpf_insn *jump = &program->bpf.bf_insns[i], *load = jump - 1;
		if (BPF_CLASS(load->code) != BPF_LD)
			continue;
		const uint32_t ipv4 = load->k - offsetof(struct ip, ip_off);
		const uint32_t ipv6 = load->k - offsetof(struct ip6_hdr, ip6_nxt);
		if (jump->code == (BPF_JMP | BPF_JSET | BPF_K) && jump->k == IP_OFFMASK &&
		    add_comparisons(program, branch_target(jump, false), ipv4))
			add_load(program, load, FILTER_FRAGMENT_OFFSET);
		else if (jump->code == (BPF_JMP | BPF_JEQ | BPF_K) &&
			 BPF_SIZE(load->code) == BPF_B &&
			 ((gale_proto_has_ports(jump->k) &&
			   add_comparisons(program, branch_target(jump, true),
					   ipv6 + sizeof(struct ip6_hdr))) ||
			  tests_ipv6_protocol(load, jump)))
			add_load(program, load, FILTER_PROTO);
	}
}

bool filter_program_loads(const struct filter_program *program, enum filter_value value)
{
	for (size_t i = 0; i < program->load_count; i++)
		if (program->loads[i].value == value)
			return true;
	return false;
}

void filter_program_release(struct filter_program *program)
{
	pcap_freecode(&program->bpf);
	free(program->loads);
	*program = (struct filter_program){ 0 };
}

bool filter_program_run_patched(const struct filter_program *program, const gale_frame *frame,
				const uint8_t *start, const gale_flow_key *key)
{
	enum { STACK_INSTRUCTIONS = 1024, NO_PORT = UINT16_MAX + 1 };
	const bool has_ports = key->sport || key->dport;
	const uint32_t values[FILTER_VALUES] = {
		[FILTER_PACKET_TYPE] =
			frame->direction == GALE_OUTBOUND ? PACKET_OUTGOING : PACKET_HOST,
		[FILTER_IFINDEX] = frame->ifindex,
		[FILTER_SPORT] = has_ports ? key->sport : NO_PORT,
		[FILTER_DPORT] = has_ports ? key->dport : NO_PORT,
		[FILTER_PROTO] = key->proto,
	};
	const size_t count = program->bpf.bf_len;
	struct bpf_insn on_stack[STACK_INSTRUCTIONS];
	GALE_AUTO_FREE struct bpf_insn *on_heap =
		count > STACK_INSTRUCTIONS ? gale_resize(NULL, count, sizeof *on_heap) : NULL;
	struct bpf_insn *code = on_heap ?: on_stack;
	memcpy(code, program->bpf.bf_insns, count * sizeof *code);
	for (size_t i = 0; i < program->load_count; i++)
		code[program->loads[i].at] = (struct bpf_insn)BPF_STMT(
			BPF_LD | BPF_IMM, values[program->loads[i].value]);
	return bpf_filter(code, start, frame->wire, frame->captured - (start - frame->data));
}
