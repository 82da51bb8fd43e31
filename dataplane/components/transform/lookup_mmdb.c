// SPDX-License-Identifier: BSD-3-Clause
// Fills the lookup bolt's table from a MaxMind database. libmaxminddb walks a tree bit by bit and
// decodes a record for each look-up, so it is used only here, to copy the chosen fields into the
// same table as a CSV file's. It is loaded on first use, so that other runs do not pay for it.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <maxminddb.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/memory.h>

#include "lookup_table.h"

enum { METADATA_MAX = 128 << 10, PATH_PARTS = 16, PATH_BYTES = 256 };

// A tree whose nodes are shared can stand for more networks than there is time to list.
enum { MOST_NODES_VISITED = 1 << 27 };

// So many records are searched for further columns to add by default.
enum { SAMPLED_RECORDS = 256 };

#define LIBRARY_FUNCTIONS(F)                                                                       \
	F(open)                                                                                    \
	F(close)                                                                                   \
	F(read_node) F(aget_value) F(get_entry_data_list) F(free_entry_data_list) F(strerror)

static struct {
#define DECLARE(name) __typeof__(MMDB_##name) *(name);
	LIBRARY_FUNCTIONS(DECLARE)
} library;

// The short names of the fields that most people want. Those that a database has are its defaults.
static const struct {
	const char *name, *path;
} aliases[] = {
	{ "asn", "autonomous_system_number" },
	{ "org", "autonomous_system_organization" },
	{ "continent", "continent.code" },
	{ "country", "country.iso_code" },
	{ "country_name", "country.names.en" },
	{ "region", "subdivisions.0.names.en" },
	{ "city", "city.names.en" },
	{ "latitude", "location.latitude" },
	{ "longitude", "location.longitude" },
};

struct mmdb_path {
	char text[PATH_BYTES];
	const char *parts[PATH_PARTS + 1];
};

struct lookup_mmdb {
	struct lookup_table *table;
	MMDB_s database;
	size_t mapped; // the bytes of the file, once it is open
	gale_table *known_records; // from a record's offset to its index, plus one
	struct mapped_array offsets; // of the records, by index
	uint64_t visited, ip4_root;
	char *defaults[GALE_MAX_FIELDS];
	size_t default_count;
	gale_buffer text;
};

static void load_library(void)
{
	void *handle = dlopen("libmaxminddb.so.0", RTLD_NOW);
#define LOAD(name) library.name = handle ? dlsym(handle, "MMDB_" #name) : NULL;
	LIBRARY_FUNCTIONS(LOAD)
}

// A database has this marker near its end. No text has it, since it is not UTF-8.
bool lookup_is_mmdb(const char *path)
{
	static const char marker[] = "\xab\xcd\xefMaxMind.com";
	struct stat status;
	if (strcmp(strrchr(path, '.') ?: "", ".mmdb") == 0)
		return true;
	const int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode)
			       ? open(path, O_RDONLY | O_CLOEXEC)
			       : -1;
	if (fd < 0)
		return false;
	GALE_AUTO_FREE char *end = gale_resize(NULL, METADATA_MAX, 1);
	const ssize_t size = pread(fd, end, METADATA_MAX, MAX(status.st_size - METADATA_MAX, 0));
	close(fd);
	return size > 0 && memmem(end, (size_t)size, marker, sizeof(marker) - 1) != NULL;
}

static bool check(struct lookup_mmdb *mmdb, int status)
{
	return status == MMDB_SUCCESS ||
	       lookup_refuse(mmdb->table, "cannot read it as a MaxMind database: %s",
			     status == MMDB_FILE_OPEN_ERROR ? strerror(errno)
							    : library.strerror(status));
}

static size_t record_count(const struct lookup_mmdb *mmdb)
{
	return mmdb->offsets.size / sizeof(uint32_t);
}

static MMDB_entry_s entry_at(const struct lookup_mmdb *mmdb, size_t record)
{
	return (MMDB_entry_s){ &mmdb->database, ((const uint32_t *)mmdb->offsets.data)[record] };
}

// Neighbouring networks with the same record become one range.
static bool add_range(struct lookup_table *table, gale_ip_number first, gale_ip_number last,
		      bool is4, uint32_t record)
{
	const gale_ip_range range = { gale_ip_from_number(first, is4),
				      gale_ip_from_number(last, is4), record };
	gale_ip_range *previous =
		table->ranges.size ? (gale_ip_range *)(table->ranges.data + table->ranges.size) - 1
				   : NULL;
	if (previous == NULL || previous->value != record || gale_ip_is4(&previous->last) != is4 ||
	    gale_ip_to_number(&previous->last) + 1 != first)
		return lookup_add_range(table, &range);
	previous->last = range.last;
	return true;
}

// The IPv4 networks of an IPv6 tree are those in ::/96.
static bool add_network(struct lookup_mmdb *mmdb, gale_ip_number first, gale_ip_number last,
			uint32_t offset)
{
	struct lookup_table *table = mmdb->table;
	uint32_t *known = lookup_find_or_add(table, mmdb->known_records, &offset);
	uint32_t *room = lookup_room(table, &mmdb->offsets, sizeof(offset));
	if (known == NULL || room == NULL)
		return false;
	if (*known == 0) {
		*room = offset;
		mmdb->offsets.size += sizeof(offset);
		*known = (uint32_t)record_count(mmdb);
	}
	table->rows++;
	return (first > UINT32_MAX ||
		add_range(table, first, MIN(last, UINT32_MAX), true, *known - 1)) &&
	       (last <= UINT32_MAX || add_range(table, first, last, false, *known - 1));
}

// Adds the networks below a node, which stands for the addresses from `first` that differ in their
// last `bits`.
static bool walk(struct lookup_mmdb *mmdb, uint64_t number, gale_ip_number first, unsigned bits)
{
	// The ranges for mapped addresses, 6to4 and Teredo lead to the IPv4 networks again.
	if (first == 0 && bits == 32)
		mmdb->ip4_root = number;
	else if (first > UINT32_MAX && number == mmdb->ip4_root)
		return true;
	MMDB_search_node_s node;
	if (bits == 0 || ++mmdb->visited > MOST_NODES_VISITED)
		return check(mmdb, MMDB_CORRUPT_SEARCH_TREE_ERROR);
	if (!check(mmdb, library.read_node(&mmdb->database, (uint32_t)number, &node)))
		return false;
	const gale_ip_number half = (gale_ip_number)1 << (bits - 1);
	for (unsigned right = 0; right < 2; right++, first += half) {
		const unsigned type = right ? node.right_record_type : node.left_record_type;
		const MMDB_entry_s *entry =
			right ? &node.right_record_entry : &node.left_record_entry;
		if (type == MMDB_RECORD_TYPE_INVALID)
			return check(mmdb, MMDB_CORRUPT_SEARCH_TREE_ERROR);
		if (type == MMDB_RECORD_TYPE_DATA &&
		    !add_network(mmdb, first, first + (half - 1), entry->offset))
			return false;
		if (type == MMDB_RECORD_TYPE_SEARCH_NODE &&
		    !walk(mmdb, right ? node.right_record : node.left_record, first, bits - 1))
			return false;
	}
	return true;
}

static void split_path(const char *text, struct mmdb_path *path)
{
	*path = (struct mmdb_path){ 0 };
	snprintf(path->text, sizeof(path->text), "%s", text);
	char *rest = path->text;
	for (size_t i = 0; i < PATH_PARTS && rest != NULL; i++)
		path->parts[i] = strsep(&rest, ".");
}

// Returns false if the record has no such value.
static bool get(struct lookup_mmdb *mmdb, size_t record, const struct mmdb_path *path,
		MMDB_entry_data_s *value)
{
	MMDB_entry_s entry = entry_at(mmdb, record);
	const int status = library.aget_value(&entry, value, path->parts);
	return status != MMDB_LOOKUP_PATH_DOES_NOT_MATCH_DATA_ERROR &&
	       status != MMDB_INVALID_LOOKUP_PATH_ERROR && check(mmdb, status) && value->has_data;
}

// Returns 0 for a map or an array.
static gale_kind kind_of_value(const MMDB_entry_data_s *value)
{
	static const gale_kind kinds[] = {
		[MMDB_DATA_TYPE_UTF8_STRING] = GALE_TEXT, [MMDB_DATA_TYPE_BYTES] = GALE_BYTES,
		[MMDB_DATA_TYPE_DOUBLE] = GALE_DOUBLE,    [MMDB_DATA_TYPE_FLOAT] = GALE_DOUBLE,
		[MMDB_DATA_TYPE_UINT16] = GALE_U32,       [MMDB_DATA_TYPE_UINT32] = GALE_U32,
		[MMDB_DATA_TYPE_UINT64] = GALE_U64,       [MMDB_DATA_TYPE_INT32] = GALE_I32,
		[MMDB_DATA_TYPE_UINT128] = GALE_TEXT,     [MMDB_DATA_TYPE_BOOLEAN] = GALE_BOOL,
	};
	return value->type < GALE_COUNT(kinds) ? kinds[value->type] : 0;
}

// Returns the kind of the first single value at a path, or 0 if no record has one.
static gale_kind probe(struct lookup_mmdb *mmdb, const char *text, struct mmdb_path *path)
{
	MMDB_entry_data_s value;
	split_path(text, path);
	for (size_t i = 0; i < record_count(mmdb) && mmdb->table->error == NULL; i++)
		if (get(mmdb, i, path, &value) && kind_of_value(&value) != 0)
			return kind_of_value(&value);
	return 0;
}

// Finds the path for a column, which is a short name or a path itself.
static gale_kind resolve(struct lookup_mmdb *mmdb, const char *column, struct mmdb_path *path)
{
	gale_kind kind = 0;
	for (size_t i = 0; i < GALE_COUNT(aliases); i++)
		if (strcmp(column, aliases[i].name) == 0)
			kind = probe(mmdb, aliases[i].path, path);
	return kind ?: probe(mmdb, column, path);
}

static void offer_default(struct lookup_mmdb *mmdb, const char *name)
{
	for (size_t i = 0; i < mmdb->default_count; i++)
		if (strcmp(mmdb->defaults[i], name) == 0)
			return;
	if (mmdb->default_count < GALE_COUNT(mmdb->defaults))
		mmdb->defaults[mmdb->default_count++] = gale_strdup(name);
}

// The library lists a value depth first. Returns what follows this value and all that is in it.
static const MMDB_entry_data_list_s *skip_value(const MMDB_entry_data_list_s *item)
{
	for (size_t left = 1; left > 0 && item != NULL; left--, item = item->next) {
		const MMDB_entry_data_s *data = &item->entry_data;
		left += data->type == MMDB_DATA_TYPE_MAP     ? 2 * (size_t)data->data_size
			: data->type == MMDB_DATA_TYPE_ARRAY ? data->data_size
							     : 0;
	}
	return item;
}

// Offers the single values at the top of a record, which is where other vendors keep their fields.
static void offer_members(struct lookup_mmdb *mmdb, size_t record)
{
	MMDB_entry_s entry = entry_at(mmdb, record);
	MMDB_entry_data_list_s *list = NULL;
	if (check(mmdb, library.get_entry_data_list(&entry, &list)) &&
	    list->entry_data.type == MMDB_DATA_TYPE_MAP) {
		for (const MMDB_entry_data_list_s *key = list->next;
		     key != NULL && key->next != NULL; key = skip_value(key->next)) {
			GALE_AUTO_FREE char *name = gale_sprintf(
				"%.*s", (int)MIN(key->entry_data.data_size, PATH_BYTES),
				key->entry_data.utf8_string);
			bool offered =
				kind_of_value(&key->next->entry_data) != 0 && !strchr(name, '.');
			for (size_t i = 0; i < GALE_COUNT(aliases); i++)
				offered &= strcmp(name, aliases[i].path) != 0;
			if (offered)
				offer_default(mmdb, name);
		}
	}
	library.free_entry_data_list(list);
}

static const char *default_column(void *handle, size_t index)
{
	struct lookup_mmdb *mmdb = handle;
	struct mmdb_path path;
	const size_t count = record_count(mmdb);
	for (size_t i = 0; index == 0 && i < GALE_COUNT(aliases); i++)
		if (probe(mmdb, aliases[i].path, &path) != 0)
			offer_default(mmdb, aliases[i].name);
	for (size_t i = 0; index == 0 && i < count; i += 1 + count / SAMPLED_RECORDS)
		offer_members(mmdb, i);
	return index < mmdb->default_count ? mmdb->defaults[index] : NULL;
}

static gale_kind resolve_or_refuse(struct lookup_mmdb *mmdb, const char *column,
				   struct mmdb_path *path)
{
	const gale_kind kind = resolve(mmdb, column, path);
	if (kind != 0)
		return kind;
	gale_speller speller = { .typed = column };
	for (size_t i = 0; default_column(mmdb, i) != NULL; i++)
		gale_speller_offer(&speller, mmdb->defaults[i]);
	lookup_refuse(mmdb->table, "no record has a single value at \"%s\"%s", column,
		      gale_speller_advice(&speller));
	return GALE_TEXT;
}

static gale_kind kind_of(void *handle, const char *column)
{
	return resolve_or_refuse(handle, column, &(struct mmdb_path){ 0 });
}

// Every value goes through text, from which it can be read as whichever kind its column has.
static void format_value(gale_buffer *text, const MMDB_entry_data_s *value)
{
	switch (value->type) {
	case MMDB_DATA_TYPE_UTF8_STRING:
	case MMDB_DATA_TYPE_BYTES:
		return gale_buffer_add(text, value->bytes, value->data_size);
	case MMDB_DATA_TYPE_DOUBLE:
		return gale_format_text(text, GALE_DOUBLE, &value->double_value);
	case MMDB_DATA_TYPE_FLOAT:
		return gale_buffer_printf(text, "%.7g", value->float_value);
	case MMDB_DATA_TYPE_UINT16:
		return gale_format_text(text, GALE_U16, &value->uint16);
	case MMDB_DATA_TYPE_UINT128:
		return gale_buffer_printf(text, "0x%016llx%016llx",
					  (unsigned long long)(value->uint128 >> 64),
					  (unsigned long long)value->uint128);
	default:
		return gale_format_text(text, kind_of_value(value), &value->uint64);
	}
}

static bool read_value(struct lookup_mmdb *mmdb, const MMDB_entry_data_s *value,
		       const struct lookup_column *column, void *to)
{
	// No field holds infinity or NaN, so they count as absent.
	if (kind_of_value(value) == GALE_DOUBLE &&
	    !isfinite(value->type == MMDB_DATA_TYPE_FLOAT ? value->float_value
							  : value->double_value))
		return true;
	mmdb->text.size = 0;
	format_value(&mmdb->text, value);
	const char *text = gale_buffer_string(&mmdb->text);
	if (!gale_parse_value(column->kind, text, mmdb->text.size, to))
		return mmdb->text.size == 0 ||
		       lookup_refuse(mmdb->table,
				     "%s is not always %s; give it another kind in types",
				     column->name, gale_kind_expects(column->kind));
	return !gale_kind_is_view(column->kind) || lookup_keep_text(mmdb->table, to);
}

static void read_records(void *handle)
{
	struct lookup_mmdb *mmdb = handle;
	struct lookup_table *table = mmdb->table;
	const struct lookup_format *format = table->format;
	for (size_t i = 0; i < record_count(mmdb) && lookup_next_record(table) != NULL; i++)
		table->records.size += format->record_size;
	for (size_t c = 0; c < format->added_count; c++) {
		const struct lookup_column *column = &format->added[c];
		struct mmdb_path path;
		MMDB_entry_data_s value;
		resolve_or_refuse(mmdb, column->name, &path);
		for (size_t i = 0; i < record_count(mmdb) && table->error == NULL; i++)
			if (get(mmdb, i, &path, &value) && kind_of_value(&value) != 0)
				read_value(mmdb, &value, column,
					   table->records.data + i * format->record_size +
						   column->offset);
	}
}

static bool open_database(struct lookup_mmdb *mmdb)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct lookup_table *table = mmdb->table;
	if (table->format->key_kind != GALE_IP)
		return lookup_refuse(table, "a MaxMind database needs a key that is an address");
	pthread_once(&once, load_library);
	if (library.open == NULL)
		return lookup_refuse(
			table, "a MaxMind database needs libmaxminddb.so.0; install libmaxminddb0");
	if (!check(mmdb, library.open(table->format->file, MMDB_MODE_MMAP, &mmdb->database)))
		return false;
	if (lookup_charge(table, (size_t)mmdb->database.file_size))
		mmdb->mapped = (size_t)mmdb->database.file_size;
	else
		library.close(&mmdb->database);
	return mmdb->mapped > 0;
}

static void *open_file(struct lookup_table *table)
{
	struct lookup_mmdb *mmdb = gale_alloc(1, sizeof(*mmdb));
	mmdb->table = table;
	mmdb->offsets.account = &table->account;
	mmdb->ip4_root = UINT64_MAX;
	mmdb->known_records =
		gale_table_new_on(&table->account, sizeof(uint32_t), sizeof(uint32_t));
	if (open_database(mmdb))
		walk(mmdb, 0, 0, mmdb->database.metadata.ip_version == 6 ? 128 : 32);
	gale_table_free(mmdb->known_records);
	return mmdb;
}

static void close_file(void *handle)
{
	struct lookup_mmdb *mmdb = handle;
	if (mmdb->mapped > 0)
		library.close(&mmdb->database);
	gale_refund(&mmdb->table->account, mmdb->mapped);
	mapped_array_free(&mmdb->offsets);
	gale_buffer_free(&mmdb->text);
	while (mmdb->default_count > 0)
		free(mmdb->defaults[--mmdb->default_count]);
	free(mmdb);
}

const struct lookup_source lookup_mmdb = { open_file, default_column, kind_of, read_records,
					   close_file };
