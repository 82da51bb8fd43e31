// SPDX-License-Identifier: BSD-3-Clause
// A component declares each option once, as a member of a struct. Parsing, validation, defaults
// and `gale components` all come from that declaration.
#pragma once

#include <gale/base.h>

typedef struct {
	const char *const *items;
	const char *const *keys; // the keys of a map; NULL in a list
	size_t count;
} gale_list;

typedef enum {
	GALE_OPTION_BOOL = 1, // bool
	GALE_OPTION_INTEGER, // int64_t
	GALE_OPTION_NUMBER, // double
	GALE_OPTION_DURATION, // int64_t nanoseconds, from "100us", "1.5s", "5m"
	GALE_OPTION_SIZE, // int64_t bytes, from "512M", "2GiB"
	GALE_OPTION_TEXT, // const char *, NULL when not given
	GALE_OPTION_CHOICE, // int, the index into choices
	GALE_OPTION_LIST, // gale_list
	GALE_OPTION_MAP, // gale_list with keys, in the order given
	GALE_OPTION_JSON, // const char *, as JSON; a topology file has it as YAML of any depth
} gale_option_kind;

typedef struct {
	const char *name;
	gale_option_kind kind;
	uint32_t offset;
	const char *help;
	const char *fallback; // the default, as a user would write it; without one, zero
	const char *const *choices; // NULL-terminated
	int64_t min, max; // limits on an integer, duration or size; a max of 0 means none
	bool required;
	// The option names files that belong to the topology, such as a table or a script. A
	// relative path starts at the topology file's folder, and `gale submit` packages the file.
	bool resource;
	bool secret; // its value is never printed
	// The option names input or output files, or patterns. A topology is refused if it writes a
	// file that it also reads, or writes one file twice.
	bool reads, writes;
} gale_option;

// GALE_OPTION(struct options, window, DURATION, "length of a window", .fallback = "1s")
#define GALE_OPTION(type, member, kind_, help_, ...)                                               \
	{                                                                                          \
		.name = #member, .kind = GALE_OPTION_##kind_, .offset = offsetof(type, member),    \
		.help = (help_), __VA_ARGS__                                                       \
	}

#define GALE_CHOICES(...) ((const char *const[]){ __VA_ARGS__, NULL })

typedef struct {
	const gale_option *items;
	uint32_t count;
	uint32_t size; // of the struct, which may have further members for declare() to fill
} gale_option_table;

#define GALE_OPTIONS(type, option_array)                                                           \
	{                                                                                          \
		(option_array), GALE_COUNT(option_array), sizeof(type)                             \
	}

// These return false unless the whole text is one duration or size.
GALE_API bool gale_parse_duration(const char *text, int64_t *ns);
GALE_API bool gale_parse_size(const char *text, int64_t *bytes);

// Suggests a correction for a mistyped name. Set `typed`, offer each known name, and print `hint`.
typedef struct {
	const char *typed;
	size_t distance;
	char hint[96]; // `; did you mean "x"?`, or empty
	char known[400]; // `; there are a, b, c`, as far as they fit
} gale_speller;

GALE_API void gale_speller_offer(gale_speller *speller, const char *known);

static inline const char *gale_speller_advice(const gale_speller *speller)
{
	return speller->hint[0] != '\0' ? speller->hint : speller->known;
}
