// SPDX-License-Identifier: BSD-3-Clause
// The description of each member of a snapshot. Writing JSON, reading it, merging a cluster's
// workers and writing Prometheus's metrics all walk these tables, so a new statistic needs only
// its place in snapshot.h, the code that measures it, and a row in members.c.
#pragma once

#include "control/observe/snapshot.h"

enum { SNAPSHOT_VERSION = 1 };

typedef SNAPSHOT_LIST(char) member_list; // any list, seen as bytes

// A table describes one struct, and ends with a row that has no name.
struct snapshot_member {
	// Its name in JSON. If that is "", the members of an object join those of the enclosing
	// one, and any other value takes the enclosing object's place.
	const char *name;
	size_t offset;
	enum {
		MEMBER_COUNT, // uint64_t
		MEMBER_REAL, // double
		MEMBER_ID, // int
		MEMBER_FLAG, // bool
		MEMBER_TEXT, // const char *
		MEMBER_STRUCT,
		MEMBER_HISTOGRAM,
		MEMBER_ARRAY, // a list
		MEMBER_MAP, // a list that JSON shows as an object, keyed by each item's first
			    // member
	} type;
	const struct snapshot_member *members; // of a struct, a histogram or a list's items
	size_t item_size;
	// What JSON shows for no identifier, a NULL text, a list that was never filled in, a count
	// of 0, or a struct whose first member is such a count.
	enum { ALWAYS_PRESENT, NULL_IF_NONE, OMITTED_IF_NONE } presence;
	// How the values of a cluster's workers combine.
	enum {
		MERGE_SUM, // numbers add up; one worker's identifier or text stands for all
		MERGE_MAX,
		MERGE_KEY, // an item's first members: items merge if these agree, else both are
			   // kept
		MERGE_BY_AGE, // a list of seconds, which are lined up by the newest
	} merge;
	bool of_worker; // merging takes its value from the worker's own member of this name
	// The Prometheus label that takes this identifier or text, or the keys of this map.
	const char *label;
	// The metric that shows it, if any. A member whose name ends in _ns is shown in seconds.
	// A struct is shown as a sample of 1, with its members as labels.
	const char *metric, *metric_type, *help;
};

static inline bool member_is_absent(const struct snapshot_member *row, const void *value)
{
	return (row->type == MEMBER_STRUCT || row->type == MEMBER_COUNT) &&
	       row->presence == OMITTED_IF_NONE && *(const uint64_t *)value == 0;
}

extern const struct snapshot_member snapshot_members[], snapshot_packet_members[];
