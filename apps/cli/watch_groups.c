// SPDX-License-Identifier: BSD-3-Clause
// Sums the flows that pass the filter by their groups, and keeps the best of those.
#include "apps/cli/watch_groups.h"

#include <sys/param.h>

#include <gale/memory.h>
#include <gale/prefix.h>
#include <gale/table.h>

enum { STEP = 256 }; // flows that are looked up together

const char *const watch_grouping_names[] = { "conversation", "flow", "src",   "dst", "host",
					     "network",      "port", "proto", NULL };
const char *const watch_order_names[] = { "2s", "10s", "40s", "total", "flows", "key", NULL };

// A flow's place in a group.
struct watch_member {
	struct watch_key key;
	bool back;
};

// What is known of every group. Only those that are listed get all their amounts, in a second pass,
// so that this stays within one cache line with its key.
struct watch_candidate {
	double value; // that it is ranked by
	uint64_t total;
	struct watch_group *listed; // or NULL
};

struct watch_ranker {
	const struct watch_query *query;
	enum { ITEMS_UNUSED, ITEMS_AS_ADDRESSES, ITEMS_AS_FLOWS } items; // of itemised addresses
	gale_table *groups; // of struct watch_candidate
	struct watch_candidate *(*of_flow)[2]; // the groups of each flow, or NULL
};

bool watch_has_directions(enum watch_grouping grouping)
{
	return grouping == BY_CONVERSATION || grouping == BY_FLOW || grouping == BY_HOST ||
	       grouping == BY_NETWORK;
}

static struct watch_key reversed(const struct watch_key *key)
{
	const unsigned folded = key->folded, sources = WATCH_SRC | WATCH_SPORT;
	return (struct watch_key){
		key->dst,
		key->src,
		key->dport,
		key->sport,
		key->proto,
		(folded & sources) << 1 | (folded >> 1 & sources) | (folded & WATCH_PROTO)
	};
}

static int compare_ends(const struct watch_key *a, const struct watch_key *b)
{
	return gale_ip_compare(&a->src, &b->src) ?: a->sport - b->sport ?: a->folded - b->folded;
}

static struct watch_key source_of(const struct watch_key *key, bool network)
{
	const unsigned length = gale_ip_is4(&key->src) ? WATCH_NETWORK4 : WATCH_NETWORK6;
	return (struct watch_key){ network ? gale_ip_mask(&key->src, length) : key->src,
				   .folded = key->folded & WATCH_SRC };
}

// The lower port is taken to be the service's.
static struct watch_key service_of(const struct watch_key *key)
{
	const bool has_sport = !(key->folded & WATCH_SPORT),
		   has_dport = !(key->folded & WATCH_DPORT);
	return (struct watch_key){
		.dport = has_sport && has_dport ? MIN(key->sport, key->dport)
						: MAX(key->sport, key->dport),
		.proto = key->proto,
		.folded = (key->folded & WATCH_PROTO) | (has_sport || has_dport ? 0 : WATCH_DPORT),
	};
}

// Stores the flow's one or two places, and returns their number.
static size_t place(enum watch_grouping grouping, const struct watch_flow *flow,
		    struct watch_member *members)
{
	struct watch_key key = flow->key;
	if (grouping == BY_CONVERSATION)
		key = (struct watch_key){ key.src, key.dst,
					  .folded = key.folded & (WATCH_SRC | WATCH_DST) };
	const struct watch_key other = reversed(&key);
	members[0] = (struct watch_member){ 0 };
	switch (grouping) {
	case BY_CONVERSATION:
	case BY_FLOW:
		members[0].back = compare_ends(&other, &key) < 0;
		members[0].key = members[0].back ? other : key;
		return 1;
	case BY_SRC:
	case BY_DST:
		members[0].key = source_of(grouping == BY_SRC ? &key : &other, false);
		return 1;
	case BY_HOST:
	case BY_NETWORK:
		members[0].key = source_of(&key, grouping == BY_NETWORK);
		members[1] =
			(struct watch_member){ source_of(&other, grouping == BY_NETWORK), true };
		return 2;
	case BY_PORT:
		members[0].key = service_of(&key);
		return 1;
	default:
		members[0].key = (struct watch_key){ .proto = key.proto,
						     .folded = key.folded & WATCH_PROTO };
		return 1;
	}
}

// An itemised address repeats a part of some folded flows, so it may count only where those do not.
// That is known in a list of all addresses, and in the opened row of one address.
static void choose_items(struct watch_ranker *ranker)
{
	const struct watch_query *query = ranker->query;
	if (!query->filter && !query->depth && query->grouping >= BY_SRC &&
	    query->grouping <= BY_NETWORK)
		ranker->items = ITEMS_AS_ADDRESSES;
	for (const struct watch_scope *scope = query->opened; scope < query->opened + query->depth;
	     scope++)
		if (scope->grouping >= BY_SRC && scope->grouping <= BY_HOST && !scope->key.folded)
			ranker->items = ITEMS_AS_FLOWS;
}

// As `place`, but so that nothing counts twice.
static size_t place_once(const struct watch_ranker *ranker, const struct watch_flow *flow,
			 struct watch_member *members)
{
	const struct watch_key *key = &flow->key;
	const enum watch_grouping grouping = ranker->query->grouping;
	const size_t count = place(grouping, flow, members);
	if (ranker->items != ITEMS_AS_ADDRESSES)
		return count;
	const unsigned ends = key->only ?: ~key->itemised;
	size_t kept = 0;
	for (size_t i = 0; i < count; i++)
		if (ends & (i || grouping == BY_DST ? WATCH_DST : WATCH_SRC))
			members[kept++] = members[i];
	return kept;
}

static bool is_within(const struct watch_query *query, const struct watch_flow *flow)
{
	for (const struct watch_scope *scope = query->opened; scope < query->opened + query->depth;
	     scope++) {
		struct watch_member members[2];
		bool found = false;
		for (size_t i = place(scope->grouping, flow, members); i--;)
			found |= memcmp(&members[i].key, &scope->key, sizeof(scope->key)) == 0;
		if (!found)
			return false;
	}
	return true;
}

static void add_amounts(struct watch_amounts *sum, const struct watch_amounts *more)
{
	for (size_t unit = 0; unit < WATCH_UNITS; unit++) {
		sum->total[unit] += more->total[unit];
		for (size_t i = 0; i < WATCH_PERIODS; i++)
			sum->rate[i][unit] += more->rate[i][unit];
	}
}

static double sorted_value(const struct watch_query *query, const struct watch_amounts *amounts,
			   uint32_t flows)
{
	if (query->order < SORT_TOTAL)
		return amounts->rate[query->order][query->unit];
	return query->order == SORT_FLOWS ? flows : (double)amounts->total[query->unit];
}

double watch_sorted_value(const struct watch_query *query, const struct watch_group *group)
{
	return sorted_value(query, &group->both, group->flows);
}

static void group_flows(const struct watch_ranker *ranker, const struct watch_flow *flows,
			size_t first, unsigned count, struct watch_amounts *matched)
{
	const struct watch_query *query = ranker->query;
	const bool *passes =
		query->filter ? gale_expr_test(query->filter, flows + first, count) : NULL;
	struct watch_member members[2 * STEP];
	uint8_t places[STEP];
	size_t member_count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct watch_flow *flow = &flows[first + i];
		const bool counts = (!flow->key.only || ranker->items != ITEMS_UNUSED) &&
				    (!passes || passes[i]) && is_within(query, flow);
		places[i] = counts ? place_once(ranker, flow, members + member_count) : 0;
		member_count += places[i];
		if (counts && (query->filter || query->depth))
			add_amounts(matched, &flow->amounts);
	}
	if (member_count == 0)
		return;

	void *found[2 * STEP];
	gale_table_add(ranker->groups, &members->key, sizeof(*members), member_count, found);
	for (size_t i = 0, next = 0; i < count; i++) {
		const struct watch_amounts *amounts = &flows[first + i].amounts;
		for (size_t k = 0; k < places[i]; k++) {
			struct watch_candidate *group = ranker->of_flow[first + i][k] =
				found[next++];
			group->value += sorted_value(query, amounts, 1);
			group->total += amounts->total[query->unit];
		}
	}
}

static int compare_keys(const struct watch_key *a, const struct watch_key *b)
{
	const int ports = a->dport != b->dport ? a->dport - b->dport : a->sport - b->sport;
	const int rest = a->proto != b->proto ? a->proto - b->proto : a->folded - b->folded;
	const int addresses =
		gale_ip_compare(&a->src, &b->src) ?: gale_ip_compare(&a->dst, &b->dst);
	return addresses ?: ports ?: rest;
}

static int compare_groups(const void *left, const void *right, void *context)
{
	const struct watch_ranker *ranker = context;
	const struct watch_candidate *a = *(void *const *)left, *b = *(void *const *)right;
	if (ranker->query->order != SORT_KEY && a->value != b->value)
		return a->value < b->value ? 1 : -1;
	if (ranker->query->order != SORT_KEY && a->total != b->total)
		return a->total < b->total ? 1 : -1;
	return compare_keys(gale_table_key(ranker->groups, a), gale_table_key(ranker->groups, b));
}

// Candidates are gathered until there are twice as many as wanted, and then the worse half goes.
static void list_best(struct watch_ranker *ranker, struct watch_group *listed, size_t most)
{
	GALE_AUTO_FREE void **best = gale_alloc(2 * most, sizeof(*best));
	size_t count = 0;
	bool has_cut = false;
	gale_table_cursor cursor = { 0 };
	while ((best[count] = gale_table_next(ranker->groups, &cursor))) {
		count += !has_cut || compare_groups(&best[count], &best[most - 1], ranker) < 0;
		if (count == 2 * most) {
			qsort_r(best, count, sizeof(*best), compare_groups, ranker);
			count = most;
			has_cut = true;
		}
	}
	qsort_r(best, count, sizeof(*best), compare_groups, ranker);
	for (size_t i = 0; i < MIN(count, most); i++) {
		listed[i].key = *(const struct watch_key *)gale_table_key(ranker->groups, best[i]);
		((struct watch_candidate *)best[i])->listed = &listed[i];
	}
}

static void add_to_listed(const struct watch_ranker *ranker, const struct watch_counts *counts)
{
	for (size_t i = 0; i < counts->flow_count; i++) {
		for (size_t k = 0; k < 2 && ranker->of_flow[i][k]; k++) {
			struct watch_group *group = ranker->of_flow[i][k]->listed;
			struct watch_member members[2];
			if (!group || k >= place_once(ranker, &counts->flows[i], members))
				continue;
			group->flows++;
			add_amounts(&group->both, &counts->flows[i].amounts);
			if (members[k].back)
				add_amounts(&group->back, &counts->flows[i].amounts);
		}
	}
}

static double folded_share(const struct watch_ranker *ranker, const struct watch_counts *counts)
{
	const struct watch_query *query = ranker->query;
	if (!counts->folded_packets)
		return 0;
	if (ranker->items != ITEMS_AS_ADDRESSES)
		return (double)counts->folded_packets / (double)counts->all.total[WATCH_PACKETS];
	uint64_t packets = 0;
	for (size_t i = 0; i < counts->flow_count; i++)
		for (size_t k = 0; k < 2 && ranker->of_flow[i][k]; k++) {
			const struct watch_key *key =
				gale_table_key(ranker->groups, ranker->of_flow[i][k]);
			packets += key->folded ? counts->flows[i].amounts.total[WATCH_PACKETS] : 0;
		}
	return (double)packets / (double)counts->all.total[WATCH_PACKETS] /
	       (watch_has_directions(query->grouping) ? 2 : 1);
}

void watch_rank(const struct watch_counts *counts, const struct watch_query *query, size_t most,
		struct watch_ranking *ranking)
{
	gale_account account = { .eager_huge_pages = true };
	struct watch_ranker ranker = {
		query,
		ITEMS_UNUSED,
		gale_table_new_on(&account, sizeof(struct watch_key),
				  sizeof(struct watch_candidate)),
		gale_alloc(counts->flow_count + 1, sizeof(*ranker.of_flow)),
	};
	choose_items(&ranker);
	free(ranking->groups);
	*ranking = (struct watch_ranking){ 0 };
	for (size_t done = 0; done < counts->flow_count; done += STEP)
		group_flows(&ranker, counts->flows, done, MIN(counts->flow_count - done, STEP),
			    &ranking->matched);
	ranking->folded_share = folded_share(&ranker, counts);
	ranking->all_groups = gale_table_count(ranker.groups);
	ranking->count = MIN(most, ranking->all_groups);
	if (ranking->count) {
		ranking->groups = gale_alloc(ranking->count, sizeof(*ranking->groups));
		list_best(&ranker, ranking->groups, ranking->count);
		add_to_listed(&ranker, counts);
	}
	free(ranker.of_flow);
	gale_table_free(ranker.groups);
}
