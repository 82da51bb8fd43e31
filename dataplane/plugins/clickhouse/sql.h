// SPDX-License-Identifier: BSD-3-Clause
// The statements that the sink sends. Every name in them is quoted. Free the results.
#pragma once

#include <gale/buffer.h>

struct table_name {
	const char *database; // NULL for that of the URL, or else the user's default
	const char *table;
};

// For `modern`, see types.h.
char *sql_create_table(struct table_name name, const gale_schema *columns, bool modern);
// Its rows are each column's name, type and kind of default.
char *sql_list_columns(struct table_name name);
char *sql_insert(struct table_name name, const char *const *columns, size_t count,
		 const char *format);
