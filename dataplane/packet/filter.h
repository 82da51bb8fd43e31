// SPDX-License-Identifier: BSD-3-Clause
// A filter in tcpdump's language. It sees the IP packet that is counted, unless it speaks of the
// link layer: then it sees the frame. Once made, any thread may use it.
#pragma once

#include <stdbool.h>

#include "dataplane/packet/frame.h"

struct packet_filter;

// NULL with a message to free() if the expression is wrong.
struct packet_filter *packet_filter_new(const char *expression, char **error);
void packet_filter_free(struct packet_filter *filter);

// `ip` lies in the frame, and `bytes` is its length by its header.
bool packet_filter_match(const struct packet_filter *filter, const struct frame *frame,
			 const uint8_t *ip, uint32_t bytes);

// Why the filter matches no frame of this link layer (such as `vlan` on raw IP), or NULL.
const char *packet_filter_unfit(const struct packet_filter *filter, enum link link);
