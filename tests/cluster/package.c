// SPDX-License-Identifier: BSD-3-Clause
// Packages carry their files whole, and cannot write outside their folder.
#include <sys/stat.h>
#include <unistd.h>

#include <archive.h>
#include <archive_entry.h>
#include <criterion/criterion.h>

#include "control/cluster/package.h"

static char folder[] = "/tmp/gale-package-XXXXXX";
static char *error;
static gale_buffer package, content;

static void enter(void)
{
	cr_assert(mkdtemp(folder) != NULL && chdir(folder) == 0);
}

static void leave(void)
{
	gale_remove_tree(folder);
}

TestSuite(package, .init = enter, .fini = leave);

static const char *inside(const char *prefix, const char *name)
{
	static char path[256];
	snprintf(path, sizeof(path), "%s%s/%s", prefix, folder, name);
	return path;
}

Test(package, files_and_folders_arrive_whole)
{
	cr_assert(make_folder("scripts/deep", &error) &&
		  write_file("scripts/deep/ü.py", "pass\n", 5, &error) &&
		  write_file("empty", "", 0, &error) && chmod("scripts/deep/ü.py", 0755) == 0);
	json_t *manifest = json_pack("{ss}", "file", "x"), *paths = json_array();
	json_array_append_new(paths, json_string(inside("", "scripts")));
	json_array_append_new(paths, json_string(inside("", "scripts/deep/ü.py")));
	json_array_append_new(paths, json_string(inside("", "empty")));
	cr_assert(package_build(manifest, paths, &package, &error), "%s", error);

	json_t *unpacked = package_unpack(&package, "out", &error);
	cr_assert(json_equal(unpacked, manifest), "%s", error);
	cr_assert(read_file(inside("out/root", "scripts/deep/ü.py"), 99, &content, &error), "%s",
		  error);
	cr_expect_str_eq(gale_buffer_string(&content), "pass\n");
	cr_expect_eq(access(inside("out/root", "scripts/deep/ü.py"), X_OK), 0);
	cr_expect_eq(access(inside("out/root", "empty"), R_OK), 0);

	package.size /= 8;
	cr_expect_null(package_unpack(&package, "out", &error));
	json_decref(json_pack("[ooo]", manifest, paths, unpacked));
}

static void expect_refusal(const char *name, mode_t type,
			   void (*link_to)(struct archive_entry *, const char *))
{
	struct archive *tar = archive_write_new();
	struct archive_entry *entry = archive_entry_new();
	archive_write_set_format_gnutar(tar);
	archive_write_open_memory(tar, gale_buffer_room(&package, 1 << 16), 1 << 16, &package.size);
	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, type | 0600);
	archive_entry_set_size(entry, 0);
	if (link_to != NULL)
		link_to(entry, folder);
	cr_assert_eq(archive_write_header(tar, entry), ARCHIVE_OK);
	archive_entry_free(entry);
	archive_write_free(tar);

	cr_expect_null(package_unpack(&package, "out", &error));
	cr_expect(strstr(error, "not a plain file inside"), "%s: %s", name, error);
	cr_expect_neq(access("escaped", F_OK), 0);
	package.size = 0;
}

Test(package, nothing_leaves_the_folder)
{
	expect_refusal("../escaped", AE_IFREG, NULL);
	expect_refusal("root/../../escaped", AE_IFREG, NULL);
	expect_refusal(inside("", "escaped"), AE_IFREG, NULL);
	expect_refusal("root", AE_IFLNK, archive_entry_set_symlink);
	expect_refusal("root", AE_IFREG, archive_entry_set_hardlink);
	expect_refusal("pipe", AE_IFIFO, NULL);
}

Test(package, a_damaged_copy_is_not_served)
{
	char checksum[DIGEST_TEXT_SIZE], path[128];
	gale_buffer_add_string(&package, "abc");
	package_checksum(&package, checksum);
	cr_expect_str_eq(checksum,
			 "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
	cr_assert(package_cache_put("cache", &package, &error) &&
		  package_cache_get("cache", checksum, &content, &error));

	snprintf(path, sizeof(path), "cache/%s", checksum);
	cr_assert(write_file(path, "abd", 3, &error));
	cr_expect_not(package_cache_has("cache", "../cache"));
	cr_expect_not(package_cache_get("cache", checksum, &content, &error));
	cr_expect_not(package_cache_has("cache", checksum));
}
