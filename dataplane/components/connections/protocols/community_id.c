// SPDX-License-Identifier: BSD-3-Clause
// Version 1 of the Community ID, a hash of a flow's ends that Zeek, Suricata and Wireshark share.
#include <openssl/sha.h>

#include "icmp.h"
#include "session.h"

static uint8_t *add_address(uint8_t *at, const gale_ip *ip)
{
	return gale_ip_is4(ip) ? mempcpy(at, ip->bytes + GALE_IP4_OFFSET, 4)
			       : mempcpy(at, ip->bytes, sizeof(ip->bytes));
}

void protocols_community_id(struct protocols *protocols, const gale_flow_key *key,
			    char id[COMMUNITY_ID_SIZE])
{
	const bool icmp = key->proto == IPPROTO_ICMP || key->proto == IPPROTO_ICMPV6;
	uint8_t counterpart;
	const bool paired = icmp && icmp_counterpart(key->proto, (uint8_t)key->sport, &counterpart);
	const uint16_t ports[2] = { key->sport, paired ? counterpart : key->dport };
	const bool two_way = paired || !icmp;
	const int order = memcmp(&key->src, &key->dst, sizeof(key->src));
	const bool flip = two_way && (order > 0 || (order == 0 && ports[0] > ports[1]));

	enum { SEED_SIZE = 2 };
	uint8_t input[SEED_SIZE + 2 * sizeof(gale_ip) + 2 + sizeof(ports)] = { 0 };
	uint8_t *at = add_address(input + SEED_SIZE, flip ? &key->dst : &key->src);
	at = add_address(at, flip ? &key->src : &key->dst);
	*at = key->proto;
	at += 2;
	if (icmp || gale_proto_has_ports(key->proto))
		at = mempcpy(at, (uint16_t[]){ htons(ports[flip]), htons(ports[!flip]) },
			     sizeof(ports));

	uint8_t digest[EVP_MAX_MD_SIZE], text[COMMUNITY_ID_SIZE + 1] = "1:";
	crypto_digest(&protocols->crypto, DIGEST_SHA1, (gale_bytes){ input, (size_t)(at - input) },
		      digest);
	EVP_EncodeBlock(text + 2, digest, SHA_DIGEST_LENGTH);
	memcpy(id, text, COMMUNITY_ID_SIZE);
}
