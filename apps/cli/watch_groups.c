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
	const struct watch_amounts *amounts;
	bool back;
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
	members[0] = (struct watch_member){ .amounts = &flow->amounts };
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
		members[1] = (struct watch_member){ source_of(&other, grouping == BY_NETWORK),
						    &flow->amounts, true };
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

static void group_flows(gale_table *groups, const struct watch_query *query,
			const struct watch_flow *flows, unsigned count,
			struct watch_amounts *matched)
{
	const bool *passes = query->filter ? gale_expr_test(query->filter, flows, count) : NULL;
	struct watch_member members[2 * STEP];
	size_t member_count = 0;
	for (size_t i = 0; i < count; i++) {
		if ((passes && !passes[i]) || !is_within(query, &flows[i]))
			continue;
		add_amounts(matched, &flows[i].amounts);
		member_count += place(query->grouping, &flows[i], members + member_count);
	}
	if (member_count == 0)
		return;

	void *found[2 * STEP];
	gale_table_add(groups, &members->key, sizeof(*members), member_count, found);
	for (size_t i = 0; i < member_count; i++) {
		struct watch_group *group = found[i];
		group->key = members[i].key;
		group->flows++;
		add_amounts(&group->both, members[i].amounts);
		if (members[i].back)
			add_amounts(&group->back, members[i].amounts);
	}
}

double watch_sorted_value(const struct watch_query *query, const struct watch_group *group)
{
	if (query->order < SORT_TOTAL)
		return group->both.rate[query->order][query->unit];
	return query->order == SORT_FLOWS ? group->flows : (double)group->both.total[query->unit];
}

static int compare_groups(const void *left, const void *right, void *context)
{
	const struct watch_query *query = context;
	const struct watch_group *a = left, *b = right;
	if (query->order != SORT_KEY) {
		const double x = watch_sorted_value(query, a), y = watch_sorted_value(query, b);
		if (x != y)
			return x < y ? 1 : -1;
		if (a->both.total[query->unit] != b->both.total[query->unit])
			return a->both.total[query->unit] < b->both.total[query->unit] ? 1 : -1;
	}
	return gale_ip_compare(&a->key.src, &b->key.src) ?: gale_ip_compare(&a->key.dst, &b->key.dst)
	       ?: a->key.dport - b->key.dport ?: a->key.sport - b->key.sport
	       ?: a->key.proto - b->key.proto ?: a->key.folded - b->key.folded;
}

// Candidates are gathered until there are twice as many as wanted, and then the worse half goes.
static void keep_best(const gale_table *groups, const struct watch_query *query, size_t most,
		      struct watch_ranking *ranking)
{
	most = MIN(most, gale_table_count(groups));
	struct watch_group *best = gale_resize(ranking->groups, 2 * most + 1, sizeof(*best));
	size_t count = 0;
	bool has_cut = false;
	gale_table_cursor cursor = { 0 };
	for (const struct watch_group *group; (group = gale_table_next(groups, &cursor));) {
		if (!has_cut || compare_groups(group, &best[most - 1], (void *)query) < 0)
			best[count++] = *group;
		if (count == 2 * most) {
			qsort_r(best, count, sizeof(*best), compare_groups, (void *)query);
			count = most;
			has_cut = true;
		}
	}
	qsort_r(best, count, sizeof(*best), compare_groups, (void *)query);
	ranking->groups = best;
	ranking->count = most;
}

void watch_rank(const struct watch_counts *counts, const struct watch_query *query, size_t most,
		struct watch_ranking *ranking)
{
	gale_account account = { .eager_huge_pages = true };
	gale_table *groups =
		gale_table_new_on(&account, sizeof(struct watch_key), sizeof(struct watch_group));
	ranking->matched = (struct watch_amounts){ 0 };
	for (size_t done = 0; done < counts->flow_count; done += STEP)
		group_flows(groups, query, counts->flows + done,
			    MIN(counts->flow_count - done, STEP), &ranking->matched);
	ranking->all_groups = gale_table_count(groups);
	keep_best(groups, query, most, ranking);
	gale_table_free(groups);
}
