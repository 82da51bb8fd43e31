// SPDX-License-Identifier: BSD-3-Clause
// Adds each second's rows to the flows, and keeps their number within its limit.
#include "apps/cli/watch_traffic.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/table.h>
#include <gale/task.h>

#include "apps/cli/watch_series.h"

enum {
	GREATEST_LIMIT = 1 << 17,
	LEAST_LIMIT = 256,
	BYTES_OF_LIMIT = 2304, // about three entries, with their copies and their groups
	// One for each protocol with each choice of itemised addresses, for overflow rows, for the
	// other sources and destinations, for all traffic, and for an entry that is moving.
	OTHER_SERIES = 4 * 256 + 5,
	IDLE_SECONDS = 10, // also the least time between two sweeps
	FOLDED_FIELDS = 4, // the protocol is always kept
	TALLY_BITS = 14,
	TALLY_PERIOD = 1 << 20, // of weight, after which the tallies are halved
	COMMON_SHARE = 512, // a value is kept if it has this share of the folded flows' weight,
	COMMON_LEAST = 8, // and at least this many times the weight of the flow at hand
	BYTES_OF_WEIGHT = 256, // weigh as much as a packet
	GREATEST_WEIGHT = 256, // that a tally takes for one flow
	RANKS = 64, // of entries, by the logarithm of their weight
	PRESENCE_BITS = 22, // ten bits for each entry, in half a megabyte
	STEP = 256, // flows that are looked up together
};

enum watch_tier { TIER_FLOW, TIER_SERVICE, TIER_COMMON, TIER_ADDRESS, TIERS };

struct watch_traffic {
	pthread_mutex_t lock;
	_Atomic uint64_t version;
	bool live;

	// Seconds are counted from the epoch, plus `shift`, which keeps them rising after a step
	// back.
	int64_t shift, closed, swept_at; // the seconds before `closed` are complete
	double began;
	bool stepped;

	gale_account account;
	gale_table *flows; // of struct watch_series
	// A bit for the hash of each entry's key. In a flood most look-ups fail, and a clear bit
	// shows that at a fraction of the table's cost.
	uint64_t present[(1 << PRESENCE_BITS) / 64];
	struct series_columns columns;
	size_t limit, entries[TIERS];
	uint64_t folded_packets;
	uint32_t tallies[FOLDED_FIELDS][1 << TALLY_BITS], tallied;

	struct watch_series all;
	struct {
		int64_t second;
		struct watch_second counts;
	} history[2 * WATCH_HISTORY];
	uint64_t busy[WATCH_UNITS]; // the larger of the last two seconds
	double peak[WATCH_UNITS];
};

struct watch_traffic *watch_traffic_new(bool live)
{
	struct watch_traffic *traffic = gale_alloc(1, sizeof(*traffic));
	pthread_mutex_init(&traffic->lock, NULL);
	traffic->live = live;
	traffic->began = INFINITY;
	traffic->account.eager_huge_pages = true; // no lcore waits for their faults
	traffic->flows = gale_table_new_on(&traffic->account, sizeof(struct watch_key),
					   sizeof(struct watch_series));
	return traffic;
}

void watch_traffic_free(struct watch_traffic *traffic)
{
	gale_table_free(traffic->flows);
	series_columns_free(&traffic->columns);
	pthread_mutex_destroy(&traffic->lock);
	free(traffic);
}

// Once a tier is full, it has spare room for the flows that matter most.
static size_t tier_size(const struct watch_traffic *traffic, enum watch_tier tier, bool spare)
{
	static const size_t eighths[TIERS] = { 8, 8, 1, 8 };
	return traffic->limit / 8 * (eighths[tier] + spare);
}

size_t watch_traffic_begin(struct watch_traffic *traffic, size_t bytes)
{
	traffic->limit = MAX(MIN(bytes / BYTES_OF_LIMIT, GREATEST_LIMIT), LEAST_LIMIT);
	size_t most_series = OTHER_SERIES;
	for (size_t tier = 0; tier < TIERS; tier++)
		most_series += tier_size(traffic, tier, true);
	series_columns_init(&traffic->columns, most_series);
	traffic->all = series_new(&traffic->columns);
	if (traffic->live)
		traffic->began = (double)gale_now().ns / GALE_SECOND;
	return traffic->limit * BYTES_OF_LIMIT;
}

static struct watch_key without_client_port(struct watch_key key)
{
	if (!key.folded) {
		key.folded = key.sport > key.dport ? WATCH_SPORT : WATCH_DPORT;
		*(key.sport > key.dport ? &key.sport : &key.dport) = 0;
	}
	return key;
}

// One measure of traffic, which a flood of small packets and a download both raise.
static uint64_t weight_of(series_total amount)
{
	return amount[WATCH_PACKETS] + amount[WATCH_BYTES] / BYTES_OF_WEIGHT;
}

// Adds to the tally of a field's value among those of the folded flows, and returns that.
static uint32_t tally(struct watch_traffic *traffic, size_t field, const void *value, size_t size,
		      uint32_t weight)
{
	uint64_t words[2] = { 0 };
	memcpy(words, value, size);
	const uint64_t mixed = words[0] * 0xc2b2ae3d27d4eb4f + words[1];
	const uint64_t hash = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15;
	return traffic->tallies[field][hash >> (64 - TALLY_BITS)] += weight;
}

static struct watch_key common_part(struct watch_traffic *traffic, struct watch_key key,
				    series_total amount)
{
	const uint32_t weight = MIN(weight_of(amount), GREATEST_WEIGHT);
	if ((traffic->tallied += weight) >= TALLY_PERIOD) {
		traffic->tallied /= 2;
		for (size_t field = 0; field < FOLDED_FIELDS; field++)
			for (size_t i = 0; i < GALE_COUNT(traffic->tallies[0]); i++)
				traffic->tallies[field][i] /= 2;
	}
	const uint32_t least = MAX(traffic->tallied / COMMON_SHARE, COMMON_LEAST * weight);
	const struct {
		void *value;
		size_t size;
	} fields[FOLDED_FIELDS] = { { &key.src, sizeof(key.src) },
				    { &key.dst, sizeof(key.dst) },
				    { &key.sport, sizeof(key.sport) },
				    { &key.dport, sizeof(key.dport) } };
#pragma GCC unroll 4
	for (size_t i = 0; i < FOLDED_FIELDS; i++) {
		if (!(key.folded & 1 << i) &&
		    tally(traffic, i, fields[i].value, fields[i].size, weight) < least) {
			memset(fields[i].value, 0, fields[i].size);
			key.folded |= 1 << i;
		}
	}
	return without_client_port(key);
}

static enum watch_tier tier_of(const struct watch_key *key)
{
	if (key->only)
		return TIER_ADDRESS;
	if (key->folded == WATCH_SPORT || key->folded == WATCH_DPORT)
		return TIER_SERVICE;
	return key->folded ? TIER_COMMON : TIER_FLOW;
}

static bool has_room(const struct watch_traffic *traffic, enum watch_tier tier, bool spare)
{
	return traffic->entries[tier] < tier_size(traffic, tier, spare);
}

static uint32_t presence_bit(const struct watch_key *key)
{
	uint64_t words[5];
	memcpy(words, key, sizeof(words));
	const uint64_t mixed = (words[0] + words[1] * 0xc2b2ae3d27d4eb4f) * 0x9e3779b97f4a7c15 +
			       (words[2] + words[3] * 0x165667b19e3779f9) + words[4];
	return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15 >> (64 - PRESENCE_BITS);
}

static void note_present(struct watch_traffic *traffic, const struct watch_key *key)
{
	const uint32_t bit = presence_bit(key);
	traffic->present[bit / 64] |= 1ULL << bit % 64;
}

// As gale_table_find, for up to 2 * STEP keys of which many may be absent.
static void find_entries(const struct watch_traffic *traffic, const void *keys, size_t stride,
			 size_t count, void **found)
{
	uint16_t places[2 * STEP] = { 0 };
	size_t likely = 0;
	for (size_t i = 0; i < count; i++) {
		const uint32_t bit = presence_bit((const void *)((const char *)keys + i * stride));
		places[likely] = i;
		likely += traffic->present[bit / 64] >> bit % 64 & 1;
		found[i] = NULL;
	}
	if (likely == 0)
		return;
	struct watch_key asked[2 * STEP];
	void *answers[2 * STEP];
	for (size_t i = 0; i < likely; i++)
		memcpy(&asked[i], (const char *)keys + places[i] * stride, sizeof(*asked));
	gale_table_find(traffic->flows, asked, sizeof(*asked), likely, answers);
	for (size_t i = 0; i < likely; i++)
		found[places[i]] = answers[i];
}

static struct watch_series *entry_of(struct watch_traffic *traffic, struct watch_key key)
{
	const size_t before = gale_table_count(traffic->flows);
	void *series;
	gale_table_add(traffic->flows, &key, sizeof(key), 1, &series);
	if (gale_table_count(traffic->flows) > before) {
		traffic->entries[tier_of(&key)]++;
		note_present(traffic, &key);
		*(struct watch_series *)series = series_new(&traffic->columns);
	}
	return series;
}

static struct watch_series *find_entry(struct watch_traffic *traffic, struct watch_key key)
{
	void *series;
	gale_table_find(traffic->flows, &key, sizeof(key), 1, &series);
	return series;
}

// A flow on its way to the last tier. It counts in each of its entries that is not NULL.
struct watch_fold {
	struct watch_key key; // what it has kept so far
	struct watch_series *entry, *addresses[2];
};

static struct watch_key address_key(const struct watch_key *key, enum watch_field end)
{
	struct watch_key address = { .folded = WATCH_ALL_FIELDS & ~end, .only = end };
	if (end == WATCH_SRC)
		address.src = key->src;
	else
		address.dst = key->dst;
	return address;
}

// The addresses that `key` has and the fold has lost. A packet from an address to itself would
// count twice in its row, so that is not itemised.
static unsigned lost_addresses(const struct watch_key *key, const struct watch_fold *fold)
{
	const unsigned lost = fold->key.folded & ~key->folded & (WATCH_SRC | WATCH_DST);
	return memcmp(&key->src, &key->dst, sizeof(key->src)) ? lost : 0;
}

static void itemise(struct watch_fold *fold, enum watch_field end, struct watch_series *entry)
{
	fold->addresses[end == WATCH_DST] = entry;
	fold->key.itemised |= entry ? end : 0;
}

// Itemises the addresses of `key` that the fold has lost.
static void itemise_lost(struct watch_traffic *traffic, const struct watch_key *key,
			 struct watch_fold *fold, bool spare)
{
	for (enum watch_field end = WATCH_SRC; end <= WATCH_DST; end++)
		if (lost_addresses(key, fold) & end)
			itemise(fold, end,
				(has_room(traffic, TIER_ADDRESS, spare) ? entry_of : find_entry)(
					traffic, address_key(key, end)));
}

// Keeps only the protocol. The addresses that this loses were common, so they get spare room.
static void fold_wholly(struct watch_traffic *traffic, struct watch_fold *fold)
{
	const struct watch_key key = fold->key;
	fold->key = (struct watch_key){ .proto = key.proto,
					.folded = key.folded | (WATCH_ALL_FIELDS & ~WATCH_PROTO),
					.itemised = key.itemised };
	itemise_lost(traffic, &key, fold, true);
	fold->entry = entry_of(traffic, fold->key);
}

// The fold's key is from common_part, and it has its entry already if that is known.
static void finish_fold(struct watch_traffic *traffic, struct watch_fold *fold, uint64_t packets)
{
	if (!fold->entry)
		fold->entry = (has_room(traffic, tier_of(&fold->key), true)
				       ? entry_of
				       : find_entry)(traffic, fold->key);
	if (!fold->entry)
		fold_wholly(traffic, fold);
	traffic->folded_packets += tier_of(&fold->key) == TIER_COMMON ? packets : 0;
}

// So few parts can be this large that they fit in a tier's spare room.
static bool is_large(const struct watch_traffic *traffic, uint64_t part, uint64_t whole)
{
	return (__uint128_t)part * (traffic->limit / 32) > whole;
}

static bool is_large_now(const struct watch_traffic *traffic, const uint64_t *amount)
{
	return is_large(traffic, amount[WATCH_BYTES], traffic->busy[WATCH_BYTES]) ||
	       is_large(traffic, amount[WATCH_PACKETS], traffic->busy[WATCH_PACKETS]);
}

// For a row whose flow has no entry. `service` is the entry without its client's port, or NULL.
// Returns NULL if the row belongs in the last tier.
static struct watch_series *place_row(struct watch_traffic *traffic, const struct watch_event *row,
				      struct watch_series *service)
{
	if (row->key.folded || has_room(traffic, TIER_FLOW, false) ||
	    (has_room(traffic, TIER_FLOW, true) && is_large_now(traffic, row->amount)))
		return entry_of(traffic, row->key);
	if (service || has_room(traffic, TIER_SERVICE, false))
		return service ?: entry_of(traffic, without_client_port(row->key));
	return NULL;
}

static bool is_idle_and_small(const struct watch_traffic *traffic,
			      const struct watch_series *series)
{
	bool small = (int64_t)series->second < traffic->closed - IDLE_SECONDS;
	for (size_t unit = 0; small && unit < WATCH_UNITS; unit++)
		small = !is_large(traffic, series->total[unit], traffic->all.total[unit]);
	return small;
}

// Finds the coarser entries that take over an entry's counts.
static struct watch_fold fold_entry(struct watch_traffic *traffic, struct watch_key key,
				    series_total total)
{
	struct watch_fold fold = { without_client_port(key) };
	if (key.only) {
		fold.entry = entry_of(traffic, (struct watch_key){ .folded = WATCH_ALL_FIELDS,
								   .only = key.only });
	} else if (tier_of(&key) == TIER_COMMON) {
		fold_wholly(traffic, &fold);
	} else if (!key.folded &&
		   (has_room(traffic, TIER_SERVICE, false) || find_entry(traffic, fold.key))) {
		fold.entry = entry_of(traffic, fold.key);
	} else {
		fold.key = common_part(traffic, key, total);
		itemise_lost(traffic, &key, &fold, false);
		finish_fold(traffic, &fold, total[WATCH_PACKETS]);
	}
	return fold;
}

// An entry's rank among those that a sweep may fold, from 0 for the smallest; else RANKS.
static unsigned rank_of(const struct watch_traffic *traffic, enum watch_tier tier,
			const struct watch_series *series)
{
	const struct watch_key *key = gale_table_key(traffic->flows, series);
	if (tier_of(key) != tier || !is_idle_and_small(traffic, series) ||
	    (key->folded | WATCH_PROTO) == WATCH_ALL_FIELDS)
		return RANKS;
	return 63 - __builtin_clzll(weight_of(series->total) | 1);
}

// Frees up to half of a tier, by folding the smallest of its idle entries.
static void sweep(struct watch_traffic *traffic, enum watch_tier tier)
{
	size_t quota[RANKS + 1] = { 0 };
	gale_table_cursor cursor = { 0 };
	for (struct watch_series *series; (series = gale_table_next(traffic->flows, &cursor));)
		quota[rank_of(traffic, tier, series)]++;
	if (quota[RANKS] == gale_table_count(traffic->flows))
		return;
	quota[RANKS] = 0;
	for (size_t rank = 0, left = traffic->entries[tier] / 2; rank < RANKS; rank++)
		left -= quota[rank] = MIN(quota[rank], left);

	cursor = (gale_table_cursor){ 0 };
	for (struct watch_series *series; (series = gale_table_next(traffic->flows, &cursor));) {
		size_t *left = &quota[rank_of(traffic, tier, series)];
		if (*left == 0)
			continue;
		--*left;
		const struct watch_key key =
			*(const struct watch_key *)gale_table_key(traffic->flows, series);
		struct watch_series counts = *series;
		gale_table_remove(traffic->flows, series);
		traffic->entries[tier]--;
		const struct watch_fold fold = fold_entry(traffic, key, counts.total);
		series_merge(&traffic->columns, fold.entry, &counts);
		for (size_t end = 0; end < 2; end++)
			if (fold.addresses[end])
				series_merge(&traffic->columns, fold.addresses[end], &counts);
		series_free(&traffic->columns, counts);
	}

	memset(traffic->present, 0, sizeof(traffic->present));
	cursor = (gale_table_cursor){ 0 };
	for (const void *series; (series = gale_table_next(traffic->flows, &cursor));)
		note_present(traffic, gale_table_key(traffic->flows, series));
}

static struct watch_second *history_at(struct watch_traffic *traffic, int64_t second)
{
	__auto_type slot = &traffic->history[(uint64_t)second % GALE_COUNT(traffic->history)];
	if (slot->second < second)
		*slot = (__typeof__(*slot)){ second };
	return slot->second == second ? &slot->counts : NULL;
}

static int64_t shifted(struct watch_traffic *traffic, int64_t second)
{
	if (traffic->stepped)
		traffic->shift = MAX(traffic->closed, (int64_t)traffic->all.second + 1) - second;
	traffic->stepped = false;
	return MAX(second + traffic->shift, 0);
}

static void add_to_all(struct watch_traffic *traffic, int64_t second, series_total amount,
		       bool lossy)
{
	// A flow record can reach back to before the start of a live run.
	if (second >= traffic->closed && (!traffic->live || (double)second + 1 <= traffic->began))
		traffic->began = MIN(traffic->began, (double)second);
	series_add(&traffic->columns, &traffic->all, second, amount);
	const struct watch_second *before = history_at(traffic, second - 1);
	struct watch_second *counts = history_at(traffic, second);
	for (size_t unit = 0; counts && unit < WATCH_UNITS; unit++) {
		counts->amount[unit] += amount[unit];
		counts->lossy |= lossy;
		traffic->busy[unit] = MAX(counts->amount[unit], before ? before->amount[unit] : 0);
		traffic->peak[unit] = MAX(traffic->peak[unit], (double)counts->amount[unit]);
	}
}

// The amounts that some rows add to entries. A row has up to three.
struct watch_additions {
	struct {
		struct watch_series *series;
		const struct watch_event *row;
	} items[3 * STEP];
	size_t count;
};

// The addition follows later, so that the cache miss of its column is over by then.
static void plan_addition(struct watch_additions *additions, const series_total *column,
			  struct watch_series *series, const struct watch_event *row)
{
	if (!series)
		return;
	__builtin_prefetch(&column[series->place], 1);
	additions->items[additions->count].series = series;
	additions->items[additions->count++].row = row;
}

// In this and the next, a tier's look-ups are made together, so that their cache misses overlap.
static void fold_rows(struct watch_traffic *traffic, const struct watch_event **rows, size_t count,
		      struct watch_fold *folds)
{
	struct watch_key keys[2 * STEP];
	void *found[2 * STEP];
	size_t asked = 0;
	for (size_t i = 0; i < count; i++) {
		folds[i] = (struct watch_fold){ common_part(
			traffic, rows[i]->key, *(const series_total *)rows[i]->amount) };
		for (enum watch_field end = WATCH_SRC; end <= WATCH_DST; end++)
			if (lost_addresses(&rows[i]->key, &folds[i]) & end)
				keys[asked++] = address_key(&rows[i]->key, end);
	}
	find_entries(traffic, keys, sizeof(*keys), asked, found);
	for (size_t i = 0, next = 0; next < asked; i++) {
		for (enum watch_field end = WATCH_SRC; end <= WATCH_DST; end++) {
			if (!(lost_addresses(&rows[i]->key, &folds[i]) & end))
				continue;
			if (!found[next] && has_room(traffic, TIER_ADDRESS, false))
				found[next] = entry_of(traffic, keys[next]);
			itemise(&folds[i], end, found[next++]);
		}
	}
	gale_table_find(traffic->flows, &folds->key, sizeof(*folds), count, found);
	for (size_t i = 0; i < count; i++) {
		folds[i].entry = found[i];
		finish_fold(traffic, &folds[i], rows[i]->amount[WATCH_PACKETS]);
	}
}

static void place_rows(struct watch_traffic *traffic, const struct watch_event *rows, size_t count,
		       const series_total *column, struct watch_additions *additions)
{
	const struct watch_event *missing[STEP];
	struct watch_key keys[STEP];
	void *found[STEP];
	size_t asked = 0, folded = 0;
	if (has_room(traffic, TIER_SERVICE, false))
		gale_table_find(traffic->flows, &rows->key, sizeof(*rows), count, found);
	else
		find_entries(traffic, &rows->key, sizeof(*rows), count, found);
	for (size_t i = 0; i < count; i++) {
		plan_addition(additions, column, found[i], &rows[i]);
		if (!found[i]) {
			missing[asked] = &rows[i];
			keys[asked++] = without_client_port(rows[i].key);
		}
	}
	if (asked == 0)
		return;

	find_entries(traffic, keys, sizeof(*keys), asked, found);
	for (size_t i = 0; i < asked; i++) {
		struct watch_series *entry = place_row(traffic, missing[i], found[i]);
		plan_addition(additions, column, entry, missing[i]);
		if (!entry)
			missing[folded++] = missing[i];
	}
	if (folded == 0)
		return;

	struct watch_fold folds[STEP];
	fold_rows(traffic, missing, folded, folds);
	for (size_t i = 0; i < folded; i++) {
		plan_addition(additions, column, folds[i].entry, missing[i]);
		plan_addition(additions, column, folds[i].addresses[0], missing[i]);
		plan_addition(additions, column, folds[i].addresses[1], missing[i]);
	}
}

// The rows are all of one second.
static void add_rows(struct watch_traffic *traffic, const struct watch_event *rows, size_t count)
{
	const int64_t second = shifted(traffic, rows->second);
	series_total sum = { 0 };
	bool lossy = false;
	for (const struct watch_event *row = rows; row < rows + count; row++) {
		sum += *(const series_total *)row->amount;
		lossy |= row->lossy;
		traffic->folded_packets += row->key.folded ? row->amount[WATCH_PACKETS] : 0;
	}
	add_to_all(traffic, second, sum, lossy);

	struct watch_additions additions;
	additions.count = 0;
	place_rows(traffic, rows, count, traffic->columns.seconds[second % SERIES_SECONDS],
		   &additions);
	for (size_t i = 0; i < additions.count; i++)
		series_add(&traffic->columns, additions.items[i].series, second,
			   *(const series_total *)additions.items[i].row->amount);
}

static void close_seconds(struct watch_traffic *traffic, int64_t until)
{
	traffic->closed = MAX(traffic->closed, until);
	if (traffic->closed >= traffic->swept_at + IDLE_SECONDS) {
		traffic->swept_at = traffic->closed;
		for (enum watch_tier tier = TIERS; tier--;)
			if (!has_room(traffic, tier, false))
				sweep(traffic, tier);
	}
	traffic->version++;
}

// Takes the rows that come next, or one other event. Returns how many events that was.
static size_t add_some(struct watch_traffic *traffic, const struct watch_event *events,
		       size_t count)
{
	size_t rows = 0;
	while (rows < MIN(count, STEP) && events[rows].kind == WATCH_ROW &&
	       events[rows].second == events->second)
		rows++;
	if (rows) {
		add_rows(traffic, events, rows);
	} else if (events->kind == WATCH_TICK) {
		close_seconds(traffic, shifted(traffic, events->second));
	} else if (events->kind == WATCH_END) {
		close_seconds(traffic, traffic->live ? 0 : (int64_t)traffic->all.second + 1);
	} else {
		traffic->stepped = true;
	}
	return rows ?: 1;
}

void watch_traffic_add(struct watch_traffic *traffic, const struct watch_event *events,
		       size_t count)
{
	pthread_mutex_lock(&traffic->lock);
	for (size_t done = 0; done < count;)
		done += add_some(traffic, events + done, count - done);
	pthread_mutex_unlock(&traffic->lock);
}

uint64_t watch_traffic_version(const struct watch_traffic *traffic)
{
	return traffic->version;
}

void watch_traffic_read(struct watch_traffic *traffic, struct watch_counts *counts)
{
	pthread_mutex_lock(&traffic->lock);
	counts->flow_count = gale_table_count(traffic->flows);
	if (counts->flow_count > counts->capacity) {
		free(counts->flows);
		counts->capacity = counts->flow_count * 5 / 4;
		counts->flows = gale_resize(NULL, counts->capacity, sizeof(*counts->flows));
	}
	const struct series_periods periods = series_periods(traffic->closed, traffic->began);
	gale_table_cursor cursor = { 0 };
	for (size_t i = 0; i < counts->flow_count; i++) {
		const struct watch_series *series = gale_table_next(traffic->flows, &cursor);
		counts->flows[i] = (struct watch_flow){
			*(const struct watch_key *)gale_table_key(traffic->flows, series),
			series_read(&traffic->columns, series, &periods)
		};
	}
	counts->all = series_read(&traffic->columns, &traffic->all, &periods);
	counts->folded_packets = traffic->folded_packets;
	memcpy(counts->peak, traffic->peak, sizeof(counts->peak));
	for (int64_t i = 0; i < WATCH_HISTORY; i++) {
		const struct watch_second *second = history_at(traffic, traffic->closed - 1 - i);
		counts->history[i] = second ? *second : (struct watch_second){ 0 };
	}
	counts->seconds = MAX((double)traffic->closed - traffic->began, 0);
	counts->time.ns =
		counts->seconds > 0 ? (traffic->closed - traffic->shift) * GALE_SECOND : 0;
	pthread_mutex_unlock(&traffic->lock);
}
