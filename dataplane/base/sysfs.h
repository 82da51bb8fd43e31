// SPDX-License-Identifier: BSD-3-Clause
// Reads the one-line files and the links of /sys and /proc. Paths are printf formats.
#pragma once

#include <gale/base.h>

// The first line, cut to fit; empty if it cannot be read.
struct sysfs_line {
	char text[1024];
};

struct sysfs_line sysfs_read(const char *path, ...) GALE_PRINTF(1, 2);

// The last part of a link's target, such as the name of a device's driver.
struct sysfs_line sysfs_link(const char *path, ...) GALE_PRINTF(1, 2);

// The last part of the first path that matches a glob(7) pattern.
struct sysfs_line sysfs_first(const char *pattern, ...) GALE_PRINTF(1, 2);

// Decimal, or hexadecimal after 0x.
int64_t sysfs_number(struct sysfs_line line, int64_t fallback);
