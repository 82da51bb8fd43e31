// SPDX-License-Identifier: BSD-3-Clause
// Signed records in ZooKeeper nodes. A node holds "gale1 SIGNATURE JSON".
#include "control/cluster/session.h"

#include <openssl/crypto.h>

#define FORMAT "gale1 "
enum {
	SIGNATURE_AT = sizeof(FORMAT) - 1,
	JSON_AT = SIGNATURE_AT + DIGEST_TEXT_SIZE,
	MAX_NODE = 1000 * 1000, // under ZooKeeper's default jute.maxbuffer
};

static const char *const added_members[] = { "_path", "_version", "_serial", "_mine" };

static void sign(const struct store *store, const char *path, int version, const char *json,
		 int size, char signature[DIGEST_TEXT_SIZE])
{
	// The signature leaves out a sequential node's name, which its writer cannot know.
	if (strncmp(path, STORE_NIMBUS "/", strlen(STORE_NIMBUS "/")) == 0)
		path = STORE_NIMBUS "/";
	GALE_AUTO_FREE char *text = gale_sprintf(FORMAT "%s %d %.*s", path, version, size, json);
	key_sign(store->key, text, signature);
}

static char *encode_record(const struct store *store, const char *path, int version, json_t *record)
{
	for (size_t i = 0; i < GALE_COUNT(added_members); i++)
		json_object_del(record, added_members[i]);
	GALE_AUTO_FREE char *json = json_dumps(record, JSON_COMPACT);
	if (json == NULL)
		abort();
	json_decref(record);
	char signature[DIGEST_TEXT_SIZE];
	sign(store, path, version, json, (int)strlen(json), signature);
	return gale_sprintf(FORMAT "%s %s", signature, json);
}

static json_t *decode_record(const struct store *store, const char *path, const char *data,
			     int size, const struct Stat *status)
{
	char signature[DIGEST_TEXT_SIZE];
	if (size <= JSON_AT || memcmp(data, FORMAT, SIGNATURE_AT) != 0 || memchr(data, 0, size))
		return NULL;
	sign(store, path, status->version, data + JSON_AT, size - JSON_AT, signature);
	if (CRYPTO_memcmp(signature, data + SIGNATURE_AT, DIGEST_TEXT_SIZE - 1) != 0)
		return NULL;
	json_t *record = json_loadb(data + JSON_AT, size - JSON_AT, 0, NULL);
	json_object_update_new(
		record,
		json_pack("{ss si sI sb}", "_path", path, "_version", status->version, "_serial",
			  (json_int_t)status->czxid, "_mine",
			  status->ephemeralOwner == zoo_client_id(store->handle)->client_id));
	return record;
}

void store_forget(struct store *store, const char *path)
{
	GALE_AUTO_FREE char *listing = gale_sprintf("%s/", path);
	json_object_del(store->cache, path);
	json_object_del(store->cache, listing);
}

bool store_is_connected(const struct store *store)
{
	return store->handle != NULL && zoo_state(store->handle) == ZOO_CONNECTED_STATE;
}

// Returns a ZooKeeper code; ZNOAUTH also for a wrong signature.
static int read_node(struct store *store, const char *path, json_t **record)
{
	if (!store_is_connected(store))
		return ZCONNECTIONLOSS;
	int size = MAX_NODE;
	GALE_AUTO_FREE char *data = gale_resize(NULL, size, 1);
	struct Stat status;
	int code = zoo_get(store->handle, path, 1, data, &size, &status);
	if (code == ZOK && (*record = decode_record(store, path, data, size, &status)) == NULL)
		code = ZNOAUTH;
	return code;
}

json_t *store_get(struct store *store, const char *folder, const char *name)
{
	GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", folder, name);
	json_t *record = json_incref(json_object_get(store->cache, path));
	int code = record != NULL ? ZOK : read_node(store, path, &record);
	if (code == ZNOAUTH)
		log_line("ignoring %s in ZooKeeper: it is not signed with this cluster's key",
			 path);
	if (code == ZNOAUTH || code == ZNONODE)
		record = json_null();
	if (code == ZOK || code == ZNOAUTH)
		json_object_set(store->cache, path, record);
	return record;
}

static json_t *list_names(struct store *store, const char *folder)
{
	GALE_AUTO_FREE char *listing = gale_sprintf("%s/", folder);
	json_t *names = json_incref(json_object_get(store->cache, listing));
	if (names == NULL && store_is_connected(store)) {
		struct String_vector children = { 0 };
		int code = zoo_get_children(store->handle, folder, 1, &children);
		names = code == ZOK || code == ZNONODE ? json_array() : NULL;
		for (int i = 0; i < children.count; i++)
			json_array_append_new(names, json_string(children.data[i]));
		if (code == ZOK)
			json_object_set(store->cache, listing, names);
		deallocate_String_vector(&children);
	}
	return names;
}

json_t *store_list(struct store *store, const char *folder)
{
	json_auto_t *names = list_names(store, folder), *records = json_object();
	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i));
		json_t *record = store_get(store, folder, name);
		if (record == NULL)
			return NULL;
		if (json_is_object(record))
			json_object_set_new(records, name, record);
	}
	return names != NULL ? json_incref(records) : NULL;
}

static store_result commit(struct store *store, zoo_op_t change, const char *path, size_t size,
			   const json_t *guard)
{
	if (size > MAX_NODE)
		return STORE_TOO_LARGE;
	if (!store_is_connected(store))
		return STORE_UNREACHABLE;
	zoo_op_t steps[2] = { change };
	zoo_op_result_t results[2];
	if (guard != NULL)
		zoo_check_op_init(&steps[1], text_at(guard, "_path"),
				  (int)integer_at(guard, "_version"));
	int code = zoo_multi(store->handle, guard != NULL ? 2 : 1, steps, results);

	// The watches report this change too, but the caller may read again before they do.
	GALE_AUTO_FREE char *folder = gale_strdup(path);
	strrchr(folder, '/')[1] = '\0';
	json_object_del(store->cache, folder);
	json_object_del(store->cache, path);
	if (code == ZNODEEXISTS || code == ZNONODE || code == ZBADVERSION || code == ZNOTEMPTY)
		return STORE_CONFLICT;
	return code == ZOK ? STORE_OK : STORE_UNREACHABLE;
}

store_result store_create(struct store *store, const char *folder, const char *name, json_t *record,
			  store_mode mode, const json_t *guard)
{
	const int flags[] = {
		[STORE_PERSISTENT] = ZOO_PERSISTENT,
		[STORE_EPHEMERAL] = ZOO_EPHEMERAL,
		[STORE_SEQUENTIAL] = ZOO_EPHEMERAL_SEQUENTIAL,
	};
	GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", folder, name);
	GALE_AUTO_FREE char *data = encode_record(store, path, 0, record);
	zoo_op_t change;
	zoo_create_op_init(&change, path, data, (int)strlen(data), &ZOO_CREATOR_ALL_ACL,
			   flags[mode], NULL, 0);
	return commit(store, change, path, strlen(data), guard);
}

store_result store_replace(struct store *store, json_t *record, const json_t *guard)
{
	GALE_AUTO_FREE char *path = gale_strdup(text_at(record, "_path"));
	int version = (int)integer_at(record, "_version");
	GALE_AUTO_FREE char *data = encode_record(store, path, version + 1, record);
	zoo_op_t change;
	zoo_set_op_init(&change, path, data, (int)strlen(data), version, NULL);
	return commit(store, change, path, strlen(data), guard);
}

store_result store_delete(struct store *store, const json_t *record, const json_t *guard)
{
	const char *path = text_at(record, "_path");
	zoo_op_t change;
	zoo_delete_op_init(&change, path, (int)integer_at(record, "_version"));
	return commit(store, change, path, 0, guard);
}

int store_verify(struct store *store)
{
	static const char *const folders[] = { "/gale", STORE_NIMBUS, STORE_MACHINES,
					       STORE_TOPOLOGIES };
	for (size_t i = 0; i < GALE_COUNT(folders); i++) {
		json_auto_t *record = NULL;
		int code = read_node(store, folders[i], &record);
		if (code == ZNONODE && store->is_daemon) {
			// With HOSTS/path, "/" is that path, which may not exist yet.
			if (i == 0)
				zoo_create(store->handle, "/", NULL, -1, &ZOO_CREATOR_ALL_ACL, 0,
					   NULL, 0);
			if (store_create(store, "", folders[i] + 1, json_object(), STORE_PERSISTENT,
					 NULL) == STORE_UNREACHABLE)
				return ZCONNECTIONLOSS;
			code = read_node(store, folders[i], &record);
			code = code == ZNONODE ? ZBADARGUMENTS : code;
		}
		if (code != ZOK)
			return code;
	}
	return ZOK;
}
