// SPDX-License-Identifier: BSD-3-Clause
// For a plugin that needs a shipped one for only some of its options, and so must not link to it.
#pragma once

#include <gale/base.h>

// In declare: loads gale-NAME.so, and returns the address of a symbol that it exports with
// GALE_API. NULL if it is not installed, or lacks the symbol.
GALE_API void *gale_plugin_symbol(const char *name, const char *symbol);
