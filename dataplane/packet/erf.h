// SPDX-License-Identifier: BSD-3-Clause
// The header of a record in Endace's ERF, which is both a file format and a link type of pcap.
#pragma once

#include <gale/packet.h>

enum { ERF_HEADER = 16 };

// The link layer of the record's frame.
gale_link_layer erf_link(const uint8_t *record);

// The bytes before the frame, with any extension headers. The result exceeds `size` if they do not
// fit in that many, which must be at least ERF_HEADER.
size_t erf_header_size(const uint8_t *record, size_t size);
