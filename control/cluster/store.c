// SPDX-License-Identifier: BSD-3-Clause
// Signed records in ZooKeeper nodes. A node holds "gale1 SIGNATURE JSON".
#include "control/cluster/session.h"

#include <stdlib.h>

#include <openssl/crypto.h>

#include <gale/memory.h>

#define FORMAT "gale1 "
enum {
	SIGNATURE_AT = sizeof(FORMAT) - 1,
	JSON_AT = SIGNATURE_AT + DIGEST_TEXT_SIZE,
	MAX_NODE = 1000 * 1000, // under ZooKeeper's default jute.maxbuffer
};

static const char *const added_members[] = { "_path", "_version", "_serial", "_mine" };

static void sign(const struct store *store, const char *path, int version, const char *json,
		 size_t size, char signature[DIGEST_TEXT_SIZE])
{
	// The number of a queued node is not known to its writer.
	int path_size = (int)strlen(path);
	if (strncmp(path, STORE_NIMBUS "/", strlen(STORE_NIMBUS "/")) == 0)
		path_size = strlen(STORE_NIMBUS "/");
	gale_buffer signed_text = { 0 };
	gale_buffer_printf(&signed_text, FORMAT "%.*s %d ", path_size, path, version);
	gale_buffer_add(&signed_text, json, size);
	key_sign(store->key, signed_text.data, signed_text.size, signature);
	gale_buffer_free(&signed_text);
}

static char *seal(const struct store *store, const char *path, int version, json_t *record)
{
	for (size_t i = 0; i < GALE_COUNT(added_members); i++)
		json_object_del(record, added_members[i]);
	char *json = json_dumps(record, JSON_COMPACT), signature[DIGEST_TEXT_SIZE];
	if (json == NULL)
		abort();
	sign(store, path, version, json, strlen(json), signature);
	char *data = gale_sprintf(FORMAT "%s %s", signature, json);
	free(json);
	json_decref(record);
	return data;
}

static json_t *unseal(const struct store *store, const char *path, const char *data, int size,
		      const struct Stat *status)
{
	char signature[DIGEST_TEXT_SIZE];
	if (size <= JSON_AT || memcmp(data, FORMAT, SIGNATURE_AT) != 0)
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
	char *listing = gale_sprintf("%s/", path);
	json_object_del(store->cache, path);
	json_object_del(store->cache, listing);
	free(listing);
}

// Without a connection, a call would wait for one.
static bool connected(const struct store *store)
{
	return store->handle != NULL && zoo_state(store->handle) == ZOO_CONNECTED_STATE;
}

// Returns a ZooKeeper code; ZNOAUTH also for a wrong signature.
static int read_node(struct store *store, const char *path, json_t **record)
{
	if (!connected(store))
		return ZCONNECTIONLOSS;
	int size = MAX_NODE;
	char *data = gale_resize(NULL, size, 1);
	struct Stat status;
	int code = zoo_get(store->handle, path, 1, data, &size, &status);
	if (code == ZOK && (*record = unseal(store, path, data, size, &status)) == NULL)
		code = ZNOAUTH;
	free(data);
	return code;
}

json_t *store_get(struct store *store, const char *folder, const char *name)
{
	char *path = gale_sprintf("%s/%s", folder, name);
	json_t *record = json_incref(json_object_get(store->cache, path));
	int code = record != NULL ? ZOK : read_node(store, path, &record);
	if (code == ZNOAUTH)
		say("ignoring %s in ZooKeeper: it is not signed with this cluster's key", path);
	if (code == ZNOAUTH || code == ZNONODE)
		record = json_null();
	if (code == ZOK || code == ZNOAUTH)
		json_object_set(store->cache, path, record);
	free(path);
	return record;
}

static json_t *list_names(struct store *store, const char *folder)
{
	char *listing = gale_sprintf("%s/", folder);
	json_t *names = json_incref(json_object_get(store->cache, listing));
	if (names == NULL && connected(store)) {
		struct String_vector children = { 0 };
		int code = zoo_get_children(store->handle, folder, 1, &children);
		names = code == ZOK || code == ZNONODE ? json_array() : NULL;
		for (int i = 0; i < children.count; i++)
			json_array_append_new(names, json_string(children.data[i]));
		if (code == ZOK)
			json_object_set(store->cache, listing, names);
		deallocate_String_vector(&children);
	}
	free(listing);
	return names;
}

json_t *store_list(struct store *store, const char *folder)
{
	json_t *names = list_names(store, folder);
	json_t *records = names != NULL ? json_object() : NULL;
	for (size_t i = 0; records != NULL && i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i));
		json_t *record = store_get(store, folder, name);
		if (json_is_object(record)) {
			json_object_set_new(records, name, record);
		} else if (record == NULL) {
			json_decref(records);
			records = NULL;
		}
	}
	json_decref(names);
	return records;
}

static store_result commit(struct store *store, zoo_op_t change, const char *path, size_t size,
			   const json_t *guard)
{
	if (size > MAX_NODE)
		return STORE_TOO_LARGE;
	if (!connected(store))
		return STORE_UNREACHABLE;
	zoo_op_t steps[2] = { change };
	zoo_op_result_t results[2];
	if (guard != NULL)
		zoo_check_op_init(&steps[1], text_at(guard, "_path"),
				  (int)integer_at(guard, "_version"));
	int code = zoo_multi(store->handle, guard != NULL ? 2 : 1, steps, results);

	// The watches would say so too, but not before the caller reads again.
	char *folder = gale_strdup(path);
	strrchr(folder, '/')[1] = '\0';
	json_object_del(store->cache, folder);
	json_object_del(store->cache, path);
	free(folder);
	if (code == ZNODEEXISTS || code == ZNONODE || code == ZBADVERSION || code == ZNOTEMPTY)
		return STORE_CONFLICT;
	return code == ZOK ? STORE_OK : STORE_UNREACHABLE;
}

store_result store_create(struct store *store, const char *folder, const char *name, json_t *record,
			  store_mode mode, const json_t *guard)
{
	const int flags[] = {
		[STORE_LASTING] = ZOO_PERSISTENT,
		[STORE_EPHEMERAL] = ZOO_EPHEMERAL,
		[STORE_QUEUED] = ZOO_EPHEMERAL_SEQUENTIAL,
	};
	char *path = gale_sprintf("%s/%s", folder, name);
	char *data = seal(store, path, 0, record);
	zoo_op_t change;
	zoo_create_op_init(&change, path, data, (int)strlen(data), &ZOO_CREATOR_ALL_ACL,
			   flags[mode], NULL, 0);
	store_result result = commit(store, change, path, strlen(data), guard);
	free(data);
	free(path);
	return result;
}

store_result store_replace(struct store *store, json_t *record, const json_t *guard)
{
	char *path = gale_strdup(text_at(record, "_path"));
	int version = (int)integer_at(record, "_version");
	char *data = seal(store, path, version + 1, record);
	zoo_op_t change;
	zoo_set_op_init(&change, path, data, (int)strlen(data), version, NULL);
	store_result result = commit(store, change, path, strlen(data), guard);
	free(data);
	free(path);
	return result;
}

store_result store_delete(struct store *store, const json_t *record, const json_t *guard)
{
	const char *path = text_at(record, "_path");
	zoo_op_t change;
	zoo_delete_op_init(&change, path, (int)integer_at(record, "_version"));
	return commit(store, change, path, 0, guard);
}

int store_admit(struct store *store)
{
	static const char *const folders[] = { "/gale", STORE_NIMBUS, STORE_MACHINES,
					       STORE_TOPOLOGIES };
	for (size_t i = 0; i < GALE_COUNT(folders); i++) {
		json_t *record = NULL;
		int code = read_node(store, folders[i], &record);
		if (code == ZNONODE && store->found) {
			// With HOSTS/path, "/" is that path, which may not exist yet.
			if (i == 0)
				zoo_create(store->handle, "/", NULL, -1, &ZOO_CREATOR_ALL_ACL, 0,
					   NULL, 0);
			if (store_create(store, "", folders[i] + 1, json_object(), STORE_LASTING,
					 NULL) == STORE_UNREACHABLE)
				return ZCONNECTIONLOSS;
			code = read_node(store, folders[i], &record);
			code = code == ZNONODE ? ZBADARGUMENTS : code;
		}
		json_decref(record);
		if (code != ZOK)
			return code;
	}
	return ZOK;
}
