// SPDX-License-Identifier: BSD-3-Clause
// The names of numbers that stand for something, by their field's gale_meaning.
#pragma once

#include <gale/buffer.h>
#include <gale/schema.h>

// Writes a protocol, TCP's flags or an EtherType as "udp", "SYN|ACK" or "IPv6". Returns false, with
// nothing written, if the value has no name or the field has another meaning. Any thread.
GALE_API bool gale_format_meaning(gale_buffer *out, const gale_field *field, const void *value);
