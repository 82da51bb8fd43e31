// SPDX-License-Identifier: BSD-3-Clause
// A captured frame, as files and ports alike deliver it.
#pragma once

#include <stdint.h>

// The link layers that can be decoded.
enum link {
	LINK_ETHERNET,
	LINK_RAW,
	LINK_IPV4,
	LINK_IPV6,
	LINK_COOKED,
	LINK_COOKED2,
	LINK_NULL,
	LINK_LOOP,
	LINK_OTHER,
};

// Times lie between the epoch and the year 2116, so that their sums and differences fit.
#define FRAME_TIME_MAX ((INT64_C(1) << 62) - 1)

struct frame {
	const uint8_t *data;
	int64_t time; // nanoseconds since the epoch
	uint32_t captured; // bytes at data
	uint32_t wire; // bytes that the frame had
	uint16_t port; // or the interface of a pcapng section
	uint16_t queue;
	uint8_t link; // enum link
};

// A "link type" is the number that capture files give a link layer.
enum link link_of_type(uint32_t link_type);
uint16_t link_type_of(enum link link);
int link_dlt(enum link link); // libpcap's own number
const char *link_type_name(uint32_t link_type); // for messages
unsigned link_header_size(enum link link);
