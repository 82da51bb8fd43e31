// SPDX-License-Identifier: BSD-3-Clause
// Keeps up to twice the limit, then sorts and cuts: most rows cost one comparison.
#include <stdlib.h>

#include <gale/value.h>

#include "columns.h"
#include "ranking.h"

static int compare_field(const gale_field *field, const void *left, const void *right)
{
	return gale_compare(field->kind, gale_field_in(left, field), gale_field_in(right, field));
}

static int compare_rows(const void *left, const void *right, void *argument)
{
	const struct ranking *ranking = argument;
	const void *first = *(void *const *)left, *second = *(void *const *)right;
	int order = compare_field(ranking->sort, second, first);
	for (uint32_t i = 0; !order && i < ranking->columns->count; i++)
		order = compare_field(&ranking->columns->fields[i], first, second);
	return order;
}

size_t ranking_add(struct ranking *ranking, const void *row)
{
	ranking->seen++;
	if (ranking->full && (!ranking->sort ||
			      compare_rows(&row, &ranking->rows[ranking->limit - 1], ranking) >= 0))
		return 0;
	size_t size;
	GALE_APPEND(ranking->rows, ranking->count, rows_copy(ranking->input, row, 1, &size));
	if (ranking->count == 2 * ranking->limit)
		ranking_finish(ranking);
	return ranking->limit ? 0 : size + sizeof row;
}

void ranking_finish(struct ranking *ranking)
{
	if (ranking->sort && ranking->count)
		qsort_r(ranking->rows, ranking->count, sizeof(void *), compare_rows, ranking);
	while (ranking->limit && ranking->count > ranking->limit)
		free(ranking->rows[--ranking->count]);
	ranking->full = ranking->limit && ranking->count == ranking->limit;
}

void ranking_clear(struct ranking *ranking)
{
	while (ranking->count)
		free(ranking->rows[--ranking->count]);
	free(ranking->rows);
	ranking->rows = NULL;
	ranking->seen = 0;
	ranking->full = false;
}
