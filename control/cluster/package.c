// SPDX-License-Identifier: BSD-3-Clause
// Building, unpacking, keeping and fetching packages.
#include "control/cluster/package.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <unistd.h>

#include <archive.h>
#include <archive_entry.h>
#include <openssl/sha.h>

#include "control/cluster/channel.h"

#define MANIFEST "gale-package-1.json"
enum { MAX_PACKAGE = CHANNEL_MAX_BLOB };

struct package_builder {
	struct archive *tar;
	gale_buffer *package;
	json_t *added; // the files' paths, as keys
};

static la_ssize_t append(struct archive *tar, void *package, const void *data, size_t size)
{
	(void)tar;
	gale_buffer_add(package, data, size);
	return (la_ssize_t)size;
}

// An entry has no owner and no time, so that the same files give the same checksum.
static bool add_entry(struct package_builder *builder, const char *name, const void *data,
		      size_t size, bool executable, char **error)
{
	struct archive_entry *entry = archive_entry_new();
	archive_entry_copy_pathname(entry, name);
	archive_entry_set_mode(entry, AE_IFREG | (executable ? 0700 : 0600));
	archive_entry_set_size(entry, (la_int64_t)size);
	bool added = archive_write_header(builder->tar, entry) >= ARCHIVE_WARN &&
		     archive_write_data(builder->tar, data, size) == (la_ssize_t)size;
	archive_entry_free(entry);
	return added ||
	       set_error(error, "cannot pack %s: %s", name, archive_error_string(builder->tar));
}

static bool add_file(struct package_builder *builder, const FTSENT *file, char **error)
{
	if (json_object_get(builder->added, file->fts_path) != NULL)
		return true;
	json_object_set_new_nocheck(builder->added, file->fts_path, json_true());
	if (builder->package->size + (size_t)file->fts_statp->st_size > MAX_PACKAGE - (1 << 20))
		return set_error(error, "with %s, the package would pass its limit of %d MiB",
				 file->fts_path, MAX_PACKAGE >> 20);
	GALE_AUTO_BUFFER gale_buffer content = { 0 };
	GALE_AUTO_FREE char *name = gale_sprintf(PACKAGE_ROOT "%s", file->fts_path);
	return read_file(file->fts_path, MAX_PACKAGE, &content, error) &&
	       add_entry(builder, name, content.data, content.size,
			 file->fts_statp->st_mode & S_IXUSR, error);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool add_tree(struct package_builder *builder, const char *path, char **error)
{
	FTS *walk = fts_open((char *[]){ (char *)path, NULL }, FTS_LOGICAL, by_name);
	if (walk == NULL)
		return set_error(error, "cannot pack %s: %s", path, strerror(errno));
	bool added = true;
	for (FTSENT *file; added && (file = fts_read(walk)) != NULL;) {
		if (file->fts_info == FTS_F)
			added = add_file(builder, file, error);
		else if (file->fts_info != FTS_D && file->fts_info != FTS_DP)
			added = set_error(error, "cannot pack %s: %s", file->fts_path,
					  file->fts_errno ? strerror(file->fts_errno)
							  : "it is not a plain file");
	}
	fts_close(walk);
	return added;
}

bool package_build(const json_t *manifest, const json_t *paths, gale_buffer *package, char **error)
{
	struct package_builder builder = { archive_write_new(), package, json_object() };
	archive_write_set_format_gnutar(builder.tar); // which takes names as bytes
	archive_write_open(builder.tar, package, NULL, append, NULL);
	GALE_AUTO_FREE char *json = json_dumps(manifest, JSON_SORT_KEYS);
	bool built = add_entry(&builder, MANIFEST, json, strlen(json), false, error);
	for (size_t i = 0; built && i < json_array_size(paths); i++)
		built = add_tree(&builder, json_string_value(json_array_get(paths, i)), error);
	archive_write_free(builder.tar);
	json_decref(builder.added);
	return built;
}

void package_checksum(const gale_buffer *package, char checksum[DIGEST_TEXT_SIZE])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	SHA256((const uint8_t *)package->data, package->size, digest);
	to_hex(digest, sizeof(digest), checksum);
}

// The folder is new and holds no links, so only ".." could lead out of it.
static bool stays_inside(const char *name)
{
	GALE_AUTO_FREE char *slashed = gale_sprintf("/%s/", name);
	return name[0] != '/' && strstr(slashed, "/../") == NULL;
}

static bool unpack_entry(struct archive *tar, struct archive_entry *entry, const char *folder,
			 char **error)
{
	const char *name = archive_entry_pathname(entry) ?: "";
	if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != NULL ||
	    archive_entry_sparse_count(entry) > 0 || !stays_inside(name))
		return set_error(error, "the package's \"%s\" is not a plain file inside it", name);
	GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", folder, name),
			    *parent = gale_strdup(path);
	*strrchr(parent, '/') = '\0';
	if (!make_folder(parent, error))
		return false;
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		      0600 | (archive_entry_perm(entry) & S_IXUSR));
	if (fd < 0)
		return set_error(error, "cannot unpack %s: %s", path, strerror(errno));
	int status = archive_read_data_into_fd(tar, fd);
	close(fd);
	return status == ARCHIVE_OK ||
	       set_error(error, "cannot unpack %s: %s", path, archive_error_string(tar));
}

static bool unpack_entries(const gale_buffer *package, const char *folder, char **error)
{
	struct archive *tar = archive_read_new();
	archive_read_support_format_tar(tar);
	int status = archive_read_open_memory(tar, package->data, package->size);
	bool unpacked = true;
	for (struct archive_entry *entry; unpacked && status == ARCHIVE_OK;)
		if ((status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK)
			unpacked = unpack_entry(tar, entry, folder, error);
	if (unpacked && status != ARCHIVE_EOF)
		unpacked =
			set_error(error, "the package is damaged: %s", archive_error_string(tar));
	archive_read_free(tar);
	return unpacked;
}

json_t *package_unpack(const gale_buffer *package, const char *folder, char **error)
{
	gale_remove_tree(folder);
	if (!unpack_entries(package, folder, error))
		return NULL;
	GALE_AUTO_FREE char *path = gale_sprintf("%s/" MANIFEST, folder);
	json_t *manifest = json_load_file(path, 0, NULL);
	if (manifest == NULL)
		set_error(error,
			  "the package has no " MANIFEST ": another version of Gale made it");
	return manifest;
}

static bool matches(const gale_buffer *package, const char *checksum)
{
	char actual[DIGEST_TEXT_SIZE];
	package_checksum(package, actual);
	return strcmp(actual, checksum) == 0;
}

bool package_cache_has(const char *cache, const char *checksum)
{
	GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", cache, checksum);
	return is_plain_name(checksum) && access(path, R_OK) == 0;
}

bool package_cache_put(const char *cache, const gale_buffer *package, char **error)
{
	char checksum[DIGEST_TEXT_SIZE];
	package_checksum(package, checksum);
	GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", cache, checksum);
	return make_folder(cache, error) && write_file(path, package->data, package->size, error);
}

bool package_cache_get(const char *cache, const char *checksum, gale_buffer *package, char **error)
{
	package->size = 0;
	if (!package_cache_has(cache, checksum))
		return set_error(error, "it has no such package");
	GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", cache, checksum);
	if (!read_file(path, MAX_PACKAGE, package, error))
		return false;
	if (matches(package, checksum))
		return true;
	unlink(path); // so that it is fetched again
	return set_error(error, "its copy of the package was damaged");
}

json_t *package_cache_serve(const char *cache, const json_t *request, gale_buffer *package)
{
	GALE_AUTO_FREE char *error = NULL;
	if (package_cache_get(cache, text_at(request, "checksum"), package, &error))
		return json_object();
	package->size = 0;
	return reply_failure("%s", error);
}

bool package_fetch(const struct cluster_key *key, const json_t *addresses, const char *checksum,
		   gale_buffer *package, char **error)
{
	json_auto_t *request = json_pack("{ss ss}", "verb", "package", "checksum", checksum);
	set_error(error, "no nimbus is running to give the package");
	for (size_t i = 0; i < json_array_size(addresses); i++) {
		const char *address = json_string_value(json_array_get(addresses, i));
		json_auto_t *reply = channel_ask(key, address, request, NULL, package);
		if (reply_error(reply) == NULL && matches(package, checksum))
			return true;
		set_error(error, "cannot get the package from %s: %s", address,
			  reply_error(reply) ?: "its checksum is wrong");
	}
	return false;
}
