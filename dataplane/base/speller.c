// SPDX-License-Identifier: BSD-3-Clause
// "Did you mean": the nearest name by edit distance, where swapping neighbours is one edit.
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <gale/option.h>

enum { LONGEST = 64 };

static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
	uint8_t cost[LONGEST + 1][LONGEST + 1];
	for (size_t i = 0; i <= a_size; i++) {
		for (size_t j = 0; j <= b_size; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			const bool differ =
				tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);
			int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			best = MIN(best, cost[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_size][b_size];
}

static void list_known(gale_speller *speller, const char *known)
{
	const size_t used = strlen(speller->known), room = sizeof speller->known - used;
	if ((size_t)snprintf(speller->known + used, room, "%s%s", used ? ", " : "; there are ",
			     known) >= room)
		memcpy(speller->known + sizeof speller->known - sizeof "...", "...", sizeof "...");
}

void gale_speller_offer(gale_speller *speller, const char *known)
{
	list_known(speller, known);
	const size_t typed_size = strlen(speller->typed), known_size = strlen(known);
	if (typed_size > LONGEST || known_size > LONGEST)
		return;
	const size_t distance = edit_distance(speller->typed, typed_size, known, known_size);
	const bool near = distance <= (MAX(typed_size, known_size) + 1) / 3;
	if (near && (!speller->hint[0] || distance < speller->distance)) {
		speller->distance = distance;
		snprintf(speller->hint, sizeof speller->hint, "; did you mean \"%s\"?", known);
	}
}
