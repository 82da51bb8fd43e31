// SPDX-License-Identifier: BSD-3-Clause
// What ports and ICMP types say about a connection. The lists of ports are those that Zeek uses,
// so that both agree on who began a connection whose start was missed.
#include "key.h"

#include <netinet/tcp.h>

#include "protocols/icmp.h"

// A message without a reply has KIND_ONE_WAY plus the side of its sender.
enum { KIND_FRAGMENT = 1, KIND_ONE_WAY };

static const uint16_t tcp_servers[] = {
	21,   22,   25,   53,   79,   80,   81,   88,   135,  139,   143,  389,  443,
	445,  465,  502,  514,  563,  585,  587,  614,  631,  636,   989,  990,  992,
	993,  995,  1080, 1434, 1883, 2811, 3128, 3268, 3306, 3389,  5222, 5223, 5269,
	5432, 6379, 6666, 6667, 6668, 6669, 8000, 8080, 8888, 20000,
};

static const uint16_t udp_servers[] = {
	53,   67,   88,   123,  137,  161,  162,  389,  443,  514,  1812, 2123,
	2152, 3389, 3544, 4011, 4754, 4789, 5060, 5072, 5353, 5355, 6081, 20000,
};

bool key_make_icmp(struct connection_key *key, const gale_flow_key *flow, uint8_t type,
		   uint8_t code)
{
	uint8_t other = code;
	const bool has_reply = icmp_counterpart(flow->proto, type, &other);
	const bool side = key_make(key, &flow->src, &flow->dst, type, other, flow->proto);
	key->kind = has_reply ? 0 : KIND_ONE_WAY + side;
	return side;
}

void key_make_fragment(struct connection_key *key, const gale_flow_key *flow, uint32_t id)
{
	*key = (struct connection_key){
		{ flow->src, flow->dst }, { id >> 16, id }, flow->proto, KIND_FRAGMENT
	};
}

// The lists are sorted, and most clients' ports are beyond their ends.
static bool is_listed(uint16_t port, const uint16_t *ports, size_t count)
{
	while (count && ports[count - 1] > port)
		count--;
	return count && ports[count - 1] == port;
}

static bool is_server_port(unsigned proto, uint16_t port)
{
	if (proto == IPPROTO_TCP)
		return is_listed(port, tcp_servers, GALE_COUNT(tcp_servers));
	return proto == IPPROTO_UDP && is_listed(port, udp_servers, GALE_COUNT(udp_servers));
}

static bool is_group_address(const gale_ip *ip)
{
	const uint32_t ipv4 = gale_load_be32(ip->bytes + GALE_IP4_OFFSET);
	return gale_ip_is4(ip) ? IN_MULTICAST(ipv4) || ipv4 == INADDR_BROADCAST
			       : ip->bytes[0] == 0xff;
}

bool key_is_reply(const struct connection_key *key, bool side, uint8_t tcp_flags)
{
	const uint16_t sport = key->ports[side], dport = key->ports[!side];
	if (tcp_flags & TH_SYN)
		return tcp_flags & TH_ACK;
	if (!is_server_port(key->proto, sport) || is_group_address(&key->addresses[!side]))
		return false;
	return !is_server_port(key->proto, dport) || (key->proto == IPPROTO_TCP && sport < dport);
}

bool key_is_login(const struct connection_key *key, bool originator)
{
	enum { FTP = 21, SSH = 22, TELNET = 23, RLOGIN = 513 };
	const uint16_t port = key->ports[!originator];
	return port == FTP || port == SSH || port == TELNET || port == RLOGIN;
}
