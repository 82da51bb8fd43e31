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
	BYTES_OF_LIMIT = 1536, // about two entries, with their copies and their groups
	// One for each protocol, for overflow rows, for all traffic, and for an entry that is
	// moving.
	OTHER_SERIES = 256 + 3,
	IDLE_SECONDS = 10, // also the least time between two sweeps
	FOLDED_FIELDS = 4, // the protocol is always kept
	TALLY_BITS = 14,
	TALLY_PERIOD = 1 << 18, // of flows, after which the tallies are halved
	COMMON_SHARE = 512, // a value is kept if one in this many folded flows has it,
	COMMON_LEAST = 8, // and at least this many
	STEP = 256, // flows that are looked up together
};

enum watch_tier { TIER_FLOW, TIER_SERVICE, TIER_COMMON, TIERS };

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
	static const size_t eighths[TIERS] = { 8, 8, 1 };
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

// Counts a field's value among those of the folded flows, and returns whether it is common there.
static bool tally(struct watch_traffic *traffic, size_t field, const void *value, size_t size)
{
	uint64_t words[2] = { 0 };
	memcpy(words, value, size);
	const uint64_t mixed = words[0] * 0xc2b2ae3d27d4eb4f + words[1];
	const uint64_t hash = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15;
	const uint32_t count = ++traffic->tallies[field][hash >> (64 - TALLY_BITS)];
	return count >= MAX(traffic->tallied / COMMON_SHARE, COMMON_LEAST);
}

static struct watch_key common_part(struct watch_traffic *traffic, struct watch_key key)
{
	if (++traffic->tallied == TALLY_PERIOD) {
		traffic->tallied /= 2;
		for (size_t field = 0; field < FOLDED_FIELDS; field++)
			for (size_t i = 0; i < GALE_COUNT(traffic->tallies[0]); i++)
				traffic->tallies[field][i] /= 2;
	}
	const struct {
		void *value;
		size_t size;
	} fields[FOLDED_FIELDS] = { { &key.src, sizeof(key.src) },
				    { &key.dst, sizeof(key.dst) },
				    { &key.sport, sizeof(key.sport) },
				    { &key.dport, sizeof(key.dport) } };
#pragma GCC unroll 4
	for (size_t i = 0; i < FOLDED_FIELDS; i++) {
		if (!(key.folded & 1 << i) && !tally(traffic, i, fields[i].value, fields[i].size)) {
			memset(fields[i].value, 0, fields[i].size);
			key.folded |= 1 << i;
		}
	}
	return without_client_port(key);
}

static enum watch_tier tier_of(const struct watch_key *key)
{
	if (key->folded == WATCH_SPORT || key->folded == WATCH_DPORT)
		return TIER_SERVICE;
	return key->folded ? TIER_COMMON : TIER_FLOW;
}

static bool has_room(const struct watch_traffic *traffic, enum watch_tier tier, bool spare)
{
	return traffic->entries[tier] < tier_size(traffic, tier, spare);
}

static struct watch_series *entry_of(struct watch_traffic *traffic, struct watch_key key)
{
	const size_t before = gale_table_count(traffic->flows);
	void *series;
	gale_table_add(traffic->flows, &key, sizeof(key), 1, &series);
	if (gale_table_count(traffic->flows) > before) {
		traffic->entries[tier_of(&key)]++;
		*(struct watch_series *)series = series_new(&traffic->columns);
	}
	return series;
}

static struct watch_series *find_entry(const struct watch_traffic *traffic, struct watch_key key)
{
	void *series;
	gale_table_find(traffic->flows, &key, sizeof(key), 1, &series);
	return series;
}

static struct watch_key protocol_only(struct watch_key key)
{
	return (struct watch_key){ .proto = key.proto,
				   .folded = key.folded | (WATCH_ALL_FIELDS & ~WATCH_PROTO) };
}

// `key` is from common_part, and `series` is its entry if that is known.
static struct watch_series *common_entry(struct watch_traffic *traffic, struct watch_key key,
					 struct watch_series *series, uint64_t packets)
{
	series = series ?: find_entry(traffic, key);
	if (!series && !has_room(traffic, tier_of(&key), true))
		key = protocol_only(key);
	traffic->folded_packets += tier_of(&key) == TIER_COMMON ? packets : 0;
	return series ?: entry_of(traffic, key);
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

static struct watch_series *coarser_entry(struct watch_traffic *traffic, struct watch_key key,
					  uint64_t packets)
{
	if (tier_of(&key) == TIER_COMMON)
		return entry_of(traffic, protocol_only(key));
	const struct watch_key service = without_client_port(key);
	if (!key.folded && (has_room(traffic, TIER_SERVICE, false) || find_entry(traffic, service)))
		return entry_of(traffic, service);
	return common_entry(traffic, common_part(traffic, key), NULL, packets);
}

// Makes room in a tier, by folding the entries that are of least interest.
static void sweep(struct watch_traffic *traffic, enum watch_tier tier)
{
	gale_table_cursor cursor = { 0 };
	for (struct watch_series *series; (series = gale_table_next(traffic->flows, &cursor));) {
		const struct watch_key key =
			*(const struct watch_key *)gale_table_key(traffic->flows, series);
		if (tier_of(&key) != tier || !is_idle_and_small(traffic, series))
			continue;
		const struct watch_series counts = *series;
		gale_table_remove(traffic->flows, series);
		traffic->entries[tier]--;
		series_merge(&traffic->columns,
			     coarser_entry(traffic, key, counts.total[WATCH_PACKETS]), counts);
	}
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
	if (!traffic->live && second >= traffic->closed)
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

// Finds the entry of each row. A tier's look-ups are made together, so that their cache misses
// overlap.
static void place_rows(struct watch_traffic *traffic, const struct watch_event *rows, size_t count,
		       void **entries)
{
	struct watch_key keys[STEP];
	void *found[STEP];
	size_t missing = 0;
	gale_table_find(traffic->flows, &rows->key, sizeof(*rows), count, entries);
	for (size_t i = 0; i < count; i++)
		if (!entries[i])
			keys[missing++] = without_client_port(rows[i].key);
	if (missing == 0)
		return;

	gale_table_find(traffic->flows, keys, sizeof(*keys), missing, found);
	missing = 0;
	for (size_t i = 0, next = 0; i < count; i++)
		if (!entries[i] && !(entries[i] = place_row(traffic, &rows[i], found[next++])))
			keys[missing++] = common_part(traffic, rows[i].key);
	if (missing == 0)
		return;

	gale_table_find(traffic->flows, keys, sizeof(*keys), missing, found);
	for (size_t i = 0, next = 0; i < count; i++) {
		if (entries[i])
			continue;
		entries[i] = common_entry(traffic, keys[next], found[next],
					  rows[i].amount[WATCH_PACKETS]);
		next++;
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

	void *entries[STEP];
	place_rows(traffic, rows, count, entries);
	const series_total *column = traffic->columns.seconds[second % SERIES_SECONDS];
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&column[((struct watch_series *)entries[i])->place], 1);
	for (size_t i = 0; i < count; i++)
		series_add(&traffic->columns, entries[i], second,
			   *(const series_total *)rows[i].amount);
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
