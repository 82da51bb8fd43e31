// SPDX-License-Identifier: BSD-3-Clause
// Giving up root.
#pragma once

// Makes every thread of the process this user, given by name or number, for good. Returns NULL,
// or why it could not, on the heap.
char *become_user(const char *name);
