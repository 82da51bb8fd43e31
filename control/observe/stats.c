// SPDX-License-Identifier: BSD-3-Clause
// Writes a snapshot as JSON, and reads JSON into one. Reading adds to what the snapshot holds
// already, so reading several workers into the same snapshot merges them.
#include "control/observe/stats.h"

#include <sys/param.h>

#include "control/observe/fields.h"
#include "control/observe/members.h"
#include "dataplane/base/memory.h"

static json_t *write_struct(const struct snapshot_member *members, const char *base);
static json_t *write_value(const struct snapshot_member *row, const void *value);

// An item that has only one unnamed member, such as a counter, is written as that member's value.
static json_t *write_item(const struct snapshot_member *members, const char *item)
{
	return members->name[0] ? write_struct(members, item)
				: write_value(members, item + members->offset);
}

static json_t *write_list(const struct snapshot_member *row, const member_list *list)
{
	if (list->items == NULL && row->presence == OMITTED_IF_NONE)
		return NULL;
	json_t *json = row->type == MEMBER_MAP ? json_object() : json_array();
	for (size_t i = 0; i < list->count; i++) {
		const char *item = list->items + i * row->item_size;
		if (row->type == MEMBER_MAP)
			json_object_set_new(json, *(const char **)item,
					    write_item(row->members + 1, item));
		else
			json_array_append_new(json, write_item(row->members, item));
	}
	return json;
}

// Returns NULL for a member that is left out.
static json_t *write_value(const struct snapshot_member *row, const void *value)
{
	json_t *none = row->presence == OMITTED_IF_NONE ? NULL : json_null();
	switch (row->type) {
	case MEMBER_COUNT:
		return member_is_absent(row, value) ? NULL
						    : json_integer(*(const json_int_t *)value);
	case MEMBER_REAL:
		return json_real(*(const double *)value);
	case MEMBER_ID:
		return *(const int *)value < 0 ? none : json_integer(*(const int *)value);
	case MEMBER_FLAG:
		return json_boolean(*(const bool *)value);
	case MEMBER_TEXT:
		return *(const char **)value ? lenient_string(*(const char **)value) : none;
	case MEMBER_ARRAY:
	case MEMBER_MAP:
		return write_list(row, value);
	default:
		return member_is_absent(row, value) ? NULL : write_struct(row->members, value);
	}
}

static json_t *write_struct(const struct snapshot_member *members, const char *base)
{
	json_t *object = json_object();
	for (const struct snapshot_member *row = members; row->name; row++) {
		json_t *value = write_value(row, base + row->offset);
		if (row->name[0])
			json_object_set_new(object, row->name, value);
		else
			json_object_update_missing_new(object, value);
	}
	return object;
}

json_t *snapshot_to_json(const struct snapshot *snapshot)
{
	return write_struct(snapshot_members, (const char *)snapshot);
}

struct stats_reader {
	struct snapshot *snapshot;
	json_t *worker; // when merging, the `host` and `worker` of the one being read
};

static const json_t *value_of(const struct stats_reader *reader, const struct snapshot_member *row,
			      const json_t *object)
{
	if (row->of_worker && reader->worker)
		object = reader->worker;
	return row->name[0] ? member(object, row->name) : object;
}

static int id_of(const json_t *json)
{
	return json_is_integer(json) ? (int)json_integer_value(json) : -1;
}

// Returns the item of the array that has the same keys as `object`, or NULL.
static char *find_match(const struct stats_reader *reader, const struct snapshot_member *array,
			const member_list *list, const json_t *object)
{
	for (size_t i = 0; array->members->merge == MERGE_KEY && i < list->count; i++) {
		char *item = list->items + i * array->item_size;
		bool same = true;
		for (const struct snapshot_member *key = array->members; key->merge == MERGE_KEY;
		     key++) {
			const json_t *json = value_of(reader, key, object);
			same &= key->type == MEMBER_ID
					? *(int *)(item + key->offset) == id_of(json)
					: strcmp(*(const char **)(item + key->offset),
						 json_string_value(json) ?: "") == 0;
		}
		if (same)
			return item;
	}
	return NULL;
}

static void read_struct(const struct stats_reader *reader, const struct snapshot_member *members,
			char *base, const json_t *object);

static void read_array(const struct stats_reader *reader, const struct snapshot_member *row,
		       member_list *list, const json_t *array)
{
	const size_t count = json_array_size(array), size = row->item_size;
	if (array && list->items == NULL)
		list->items = arena_alloc(&reader->snapshot->arena, 0);
	// A longer history than any so far adds seconds at the front.
	while (row->merge == MERGE_BY_AGE && list->count < count) {
		snapshot_append(reader->snapshot, list, size);
		memmove(list->items + size, list->items, (list->count - 1) * size);
		memset(list->items, 0, size);
	}
	for (size_t i = 0; i < count; i++) {
		const json_t *element = json_array_get(array, i);
		char *item = row->merge == MERGE_BY_AGE
				     ? list->items + (list->count - count + i) * size
				     : find_match(reader, row, list, element);
		read_struct(reader, row->members,
			    item ?: snapshot_append(reader->snapshot, list, size), element);
	}
}

static void read_map(const struct stats_reader *reader, const struct snapshot_member *row,
		     member_list *list, const json_t *object)
{
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)object, key, value) {
		// A port's counters stand among its other members.
		if (!row->name[0] && !json_is_integer(value))
			continue;
		const char **item = snapshot_find(list, row->item_size, key);
		if (item == NULL) {
			item = snapshot_append(reader->snapshot, list, row->item_size);
			*item = snapshot_text(reader->snapshot, "%s", key);
		}
		read_struct(reader, row->members + 1, (char *)item, value);
	}
}

#define COMBINE(row, total, part)                                                                  \
	((total) = (row)->merge == MERGE_MAX ? MAX(total, part) : (total) + (part))

static void read_struct(const struct stats_reader *reader, const struct snapshot_member *members,
			char *base, const json_t *object)
{
	for (const struct snapshot_member *row = members; row->name; row++) {
		const json_t *json = value_of(reader, row, object);
		const char *text = json_string_value(json) ?: row->presence ? NULL : "";
		void *value = base + row->offset;
		if (row->type == MEMBER_COUNT)
			COMBINE(row, *(uint64_t *)value, (uint64_t)json_integer_value(json));
		else if (row->type == MEMBER_REAL)
			COMBINE(row, *(double *)value, json_number_value(json));
		else if (row->type == MEMBER_ID)
			*(int *)value = id_of(json);
		else if (row->type == MEMBER_FLAG)
			*(bool *)value |= json_is_true(json);
		else if (row->type == MEMBER_TEXT && text && !*(const char **)value)
			*(const char **)value = snapshot_text(reader->snapshot, "%s", text);
		else if (row->type == MEMBER_ARRAY)
			read_array(reader, row, value, json);
		else if (row->type == MEMBER_MAP)
			read_map(reader, row, value, json);
		else if (row->members)
			read_struct(reader, row->members, value, json);

		// The sum of two workers' means is no mean, so it is worked out again.
		struct snapshot_histogram *histogram = value;
		if (row->type == MEMBER_HISTOGRAM && reader->worker && histogram->count)
			histogram->mean = (double)histogram->sum / histogram->count;
	}
}

struct snapshot *snapshot_from_json(const json_t *stats)
{
	const struct stats_reader reader = { gale_alloc(1, sizeof(struct snapshot)) };
	read_struct(&reader, snapshot_members, (char *)reader.snapshot, stats);
	return reader.snapshot;
}

json_t *stats_merge(const json_t *workers)
{
	struct snapshot *total = gale_alloc(1, sizeof(*total));
	// With no workers, one that is empty is read, so that no text is left NULL.
	for (size_t i = 0; i < MAX(json_array_size(workers), 1); i++) {
		const json_t *stats = json_array_get(workers, i), *number = member(stats, "worker");
		const struct stats_reader reader = {
			total, json_pack("{sO* si}", "host", member(stats, "host"), "worker",
					 number ? id_of(number) : (int)i)
		};
		read_struct(&reader, snapshot_members, (char *)total, stats);
		json_decref(reader.worker);
	}
	total->version = SNAPSHOT_VERSION;
	total->host = NULL;
	total->pid = -1;
	snapshot_analyse(total);
	json_t *stats = snapshot_to_json(total);
	snapshot_free(total);
	return stats;
}

void stats_renew_verdict(json_t *stats)
{
	struct snapshot *snapshot = snapshot_from_json(stats);
	snapshot_analyse(snapshot);
	json_auto_t *renewed = snapshot_to_json(snapshot);
	static const char *const derived[] = { "bottleneck", "lost", "losses" };
	for (size_t i = 0; i < GALE_COUNT(derived); i++)
		json_object_set(stats, derived[i], member(renewed, derived[i]));
	snapshot_free(snapshot);
}

char *stats_dump(const json_t *stats)
{
	GALE_AUTO_FREE char *text = json_dumps(stats, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
	return gale_sprintf("%s\n", text);
}
