// SPDX-License-Identifier: BSD-3-Clause
// A tuple (or row) is a plain C struct, and a schema lists the name, kind and offset of each of its
// fields. Components are matched by field name, so each can use its own struct:
//
//	struct word { gale_text word; uint64_t count; };
//	.output = GALE_FIELDS(struct word, word, count)
#pragma once

#include <string.h>

#include <gale/base.h>

// Nanoseconds since the Unix epoch.
typedef struct {
	int64_t ns;
} gale_time;

// An IPv6 address, or GALE_IP4_PREFIX followed by an IPv4 address; both in network order.
typedef struct {
	uint8_t bytes[16];
} gale_ip;

// This prefix is in the reserved ::/8. The usual ::ffff:0:0/96 does occur in real IPv6 headers, so
// using it would merge those flows with IPv4 ones.
#define GALE_IP4_PREFIX "\0\0\0\0galeipv4"
enum { GALE_IP4_OFFSET = 12 };

static inline gale_ip gale_ip4(const void *four_bytes)
{
	gale_ip ip;
	memcpy(ip.bytes, GALE_IP4_PREFIX, GALE_IP4_OFFSET);
	memcpy(ip.bytes + GALE_IP4_OFFSET, four_bytes, 4);
	return ip;
}

// It compares words, because compilers make branches of memcmp.
static inline bool gale_ip_is4(const gale_ip *ip)
{
	uint64_t head, ip4_head;
	uint32_t rest, ip4_rest;
	memcpy(&head, ip->bytes, sizeof head);
	memcpy(&rest, ip->bytes + sizeof head, sizeof rest);
	memcpy(&ip4_head, GALE_IP4_PREFIX, sizeof head);
	memcpy(&ip4_rest, &GALE_IP4_PREFIX[sizeof head], sizeof rest);
	return ((head ^ ip4_head) | (rest ^ ip4_rest)) == 0;
}

typedef struct {
	uint8_t bytes[6];
} gale_mac;

// Text and bytes are views: they point to memory that is valid for one callback, and have no NUL
// terminator. In a bolt's input, GALE_VIEW_PADDING readable bytes follow each one, so that a short
// key loads as one vector. Text is whatever the source sent, and need not be valid UTF-8.
typedef struct {
	const char *data;
	size_t size;
} gale_text;

typedef struct {
	const uint8_t *data;
	size_t size;
} gale_bytes;

enum { GALE_VIEW_PADDING = 64 };

typedef enum {
	GALE_U8 = 1,
	GALE_U16,
	GALE_U32,
	GALE_U64,
	GALE_I32,
	GALE_I64,
	GALE_DOUBLE,
	GALE_BOOL,
	GALE_TIME,
	GALE_IP,
	GALE_MAC,
	GALE_TEXT,
	GALE_BYTES,
} gale_kind;

GALE_API size_t gale_kind_size(gale_kind kind);
GALE_API const char *gale_kind_name(gale_kind kind); // "u8", "double", "ip", ...

static inline bool gale_kind_is_view(gale_kind kind)
{
	return kind == GALE_TEXT || kind == GALE_BYTES;
}

// What a field means to the engine and the standard components, whatever its name. A stream has at
// most one field of each role. A role follows its field through any bolt that passes the field on.
typedef enum __attribute__((packed)) {
	GALE_NO_ROLE,
	// Only for declaring a field: it is new data, even if an input field has its name and kind.
	GALE_ROLE_DATA,
	GALE_ROLE_WINDOW, // time: the start of the row's window
	GALE_ROLE_BEHIND, // u64: nanoseconds by which the row came after the watermark, else 0
	GALE_ROLE_RAISED, // bool: the row raises an alert, rather than clears it
	GALE_ROLE_ORIGIN, // text: the file or device that the row was read from
	GALE_ROLE_NEXT, // time: the event time of its origin's next row, if that waits
			// (gale/time.h)
	// Marks are bools that flag an irregular row. They are printed only where they are true.
	GALE_MARK_LATE, // the row sums up input that arrived after its window had closed
	GALE_MARK_OVERFLOW, // the row sums up the keys that did not fit in memory
	GALE_MARK_PARTIAL, // its window or record was cut by a start, a stop or a step back in time
	GALE_MARK_LOSSY, // some input of its time was dropped
	GALE_MARK_SAMPLED, // it was scaled up from samples
	GALE_ROLE_COUNT,
} gale_role;

// What a field's values stand for, which decides how a table shows them. A meaning follows its
// field as a role does, and also into those results of an aggregate that are values of the same
// sort.
typedef enum __attribute__((packed)) {
	GALE_NO_MEANING,
	GALE_DURATION, // nanoseconds
	GALE_PROTOCOL, // of IP
	GALE_TCP_FLAGS,
	GALE_ETHERTYPE,
	GALE_INTERFACE, // its index, which an expression must not take for a TCP or UDP port
	GALE_SLIDING_WINDOW, // the start of a window that is longer than its `period`
} gale_meaning;

typedef struct {
	const char *name;
	gale_kind kind;
	uint32_t offset;
	const char *help;
	bool event_time; // the stream's watermarks refer to this field
	bool unused; // set by the engine if nothing downstream reads it; do not access it then
	gale_role role;
	// It is there only for its role or its event time, so gale_use_all passes over it. A sink
	// that writes whole rows should also ask for the marks.
	bool hidden;
	gale_meaning meaning;
	bool always_one; // a spout writes 1 in every row, so that its sum is a count
	int64_t period; // the step of an event time that has one, such as a window start; else 0
} gale_field;

typedef struct {
	const gale_field *fields;
	uint32_t count;
	uint32_t size; // the size of a row, and so the stride of a batch
} gale_schema;

enum { GALE_MAX_FIELDS = 256, GALE_MAX_ROW_SIZE = 8192 };

// These return NULL if there is no such field.
GALE_API const gale_field *gale_schema_find(const gale_schema *schema, const char *name);
GALE_API const gale_field *gale_schema_event_time(const gale_schema *schema);
GALE_API const gale_field *gale_schema_role(const gale_schema *schema, gale_role role);

// clang-format off
#define GALE_KIND_OF(value) _Generic((value),                                                      \
	uint8_t: GALE_U8, uint16_t: GALE_U16, uint32_t: GALE_U32, uint64_t: GALE_U64,              \
	int32_t: GALE_I32, int64_t: GALE_I64, double: GALE_DOUBLE, bool: GALE_BOOL,                \
	gale_time: GALE_TIME, gale_ip: GALE_IP, gale_mac: GALE_MAC,                                \
	gale_text: GALE_TEXT, gale_bytes: GALE_BYTES)

// One field of a struct; further arguments are initialisers such as .help = "...".
#define GALE_FIELD(row, member, ...)                                                               \
	{ .name = #member, .kind = GALE_KIND_OF(((row *)0)->member),                               \
	  .offset = offsetof(row, member), __VA_ARGS__ }

// The schema of a struct, from an array of GALE_FIELD.
#define GALE_SCHEMA(row, field_array) { (field_array), GALE_COUNT(field_array), sizeof(row) }

// The schema of a struct, from the names of up to twelve of its members.
#define GALE_FIELDS(row, ...) GALE_SCHEMA(row, ((const gale_field[]){ GALE_EACH_(row, __VA_ARGS__) }))

#define GALE_EACH_(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_2(r, __VA_ARGS__))
#define GALE_EACH_2(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_3(r, __VA_ARGS__))
#define GALE_EACH_3(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_4(r, __VA_ARGS__))
#define GALE_EACH_4(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_5(r, __VA_ARGS__))
#define GALE_EACH_5(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_6(r, __VA_ARGS__))
#define GALE_EACH_6(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_7(r, __VA_ARGS__))
#define GALE_EACH_7(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_8(r, __VA_ARGS__))
#define GALE_EACH_8(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_9(r, __VA_ARGS__))
#define GALE_EACH_9(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_10(r, __VA_ARGS__))
#define GALE_EACH_10(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_11(r, __VA_ARGS__))
#define GALE_EACH_11(r, a, ...) GALE_FIELD(r, a), __VA_OPT__(GALE_EACH_12(r, __VA_ARGS__))
#define GALE_EACH_12(r, a) GALE_FIELD(r, a)
// clang-format on
