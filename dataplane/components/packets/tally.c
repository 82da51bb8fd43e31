// SPDX-License-Identifier: BSD-3-Clause
// Keeps the tally, and words its warnings.
#include "tally.h"

#include <inttypes.h>
#include <stdlib.h>

#include <gale/buffer.h>
#include <gale/packet.h>

// Every network has some ARP and the like, so it takes more of those to be worth a warning.
enum { NOTABLE_PERCENT = 10, NOTABLE_PERCENT_HIDING_IP = 1 };
enum { TYPES_NAMED = 4 };

void tally_add(struct tally_list *list, uint32_t undecoded, uint64_t count)
{
	list->total += count;
	unsigned at = 0;
	while (at < list->size && list->entries[at].undecoded != undecoded)
		at++;
	if (at == TALLY_TYPES_MAX)
		return;
	if (at == list->size)
		list->entries[list->size++].undecoded = undecoded;
	list->entries[at].count += count;
}

static void merge_list(struct tally_list *into, const struct tally_list *from)
{
	const uint64_t total = into->total + from->total;
	for (unsigned i = 0; i < from->size; i++)
		tally_add(into, from->entries[i].undecoded, from->entries[i].count);
	into->total = total;
}

void tally_merge(struct packets_tally *into, const struct packets_tally *from)
{
	into->received += from->received;
	merge_list(&into->left_out, &from->left_out);
	merge_list(&into->unopened, &from->unopened);
}

static bool is_notable(const struct tally_list *list, uint64_t received)
{
	uint64_t hiding_ip = list->total;
	for (unsigned i = 0; i < list->size; i++)
		if (!gale_undecoded_describe(list->entries[i].undecoded).may_hide_ip)
			hiding_ip -= list->entries[i].count;
	return list->total && (100 * list->total >= NOTABLE_PERCENT * received ||
			       100 * hiding_ip >= NOTABLE_PERCENT_HIDING_IP * received);
}

// The types that may hide IP come first, since those are the ones to act on.
static int by_importance(const void *left, const void *right)
{
	const struct tally_entry *a = left, *b = right;
	const int order = gale_undecoded_describe(b->undecoded).may_hide_ip -
			  gale_undecoded_describe(a->undecoded).may_hide_ip;
	if (order)
		return order;
	if (a->count != b->count)
		return a->count > b->count ? -1 : 1;
	return a->undecoded < b->undecoded ? -1 : 1;
}

static void warn(gale_task *task, struct tally_list list, uint64_t received, const char *what)
{
	GALE_AUTO_BUFFER gale_buffer types = { 0 };
	uint64_t rest = list.total;
	qsort(list.entries, list.size, sizeof *list.entries, by_importance);
	for (unsigned i = 0; i < list.size && i < TYPES_NAMED; i++) {
		gale_buffer_printf(&types, "%s%s (%" PRIu64 ")", i ? ", " : "",
				   gale_undecoded_describe(list.entries[i].undecoded).name,
				   list.entries[i].count);
		rest -= list.entries[i].count;
	}
	if (rest)
		gale_buffer_printf(&types, ", others (%" PRIu64 ")", rest);
	gale_warn(task, "%" PRIu64 " of %" PRIu64 " frames %s: %s", list.total, received, what,
		  gale_buffer_string(&types));
}

bool tally_report(gale_task *task, const struct packets_tally *tally)
{
	const bool notable = is_notable(&tally->left_out, tally->received);
	if (notable)
		warn(task, tally->left_out, tally->received,
		     "were left out, since no IP packet was found in them");
	if (tally->unopened.total)
		warn(task, tally->unopened, tally->received,
		     "carry traffic that could not be opened, and count by the IP header before "
		     "it");
	return notable || tally->unopened.total;
}
