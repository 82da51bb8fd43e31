// SPDX-License-Identifier: BSD-3-Clause
// Making and removing folders. These block.
#pragma once

// Makes a folder and its parents, for this user alone. Returns NULL, or else sets errno and returns
// the path that could not be made, which the caller frees.
char *gale_make_folder(const char *path);

// Removes what it can, without following links or entering other file systems.
void gale_remove_tree(const char *path);
