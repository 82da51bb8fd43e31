// SPDX-License-Identifier: BSD-3-Clause
// The groupings: which rows of a batch go along which edge.
#include <sys/param.h>

#include <rte_byteorder.h>
#include <rte_hash_crc.h>

#include <gale/lanes.h>
#include <gale/packet.h>

#include "dataplane/runtime/gather.h"
#include "dataplane/runtime/stream.h"
#include "dataplane/runtime/trees/update.h"

// A route's picks while they are being chosen.
struct gale_choices {
	uint16_t *picks; // `capacity` for each target
	uint32_t *counts;
	unsigned capacity, targets, rows;
	gale_task *task;
};

static bool picks_rows(const struct route *route)
{
	switch (route->subscription->grouping) {
	case GROUPING_FIELDS:
	case GROUPING_PARTIAL_KEY:
	case GROUPING_BY_TREE:
		return route->edge_count > 1;
	case GROUPING_DIRECT:
	case GROUPING_CUSTOM:
		return true;
	default:
		return false;
	}
}

bool route_prepare(struct route *route, const struct gale_stream *stream)
{
	const struct subscription *subscription = route->subscription;
	const size_t targets = route->edge_count;
	route->next = stream->task->index % targets;
	if (picks_rows(route)) {
		route->picks =
			gale_resize(NULL, targets * stream->cursor.capacity, sizeof(uint16_t));
		route->pick_counts = alloc_lines(targets * sizeof *route->pick_counts);
	}
	if (subscription->grouping == GROUPING_PARTIAL_KEY)
		route->sent = alloc_lines(targets * sizeof *route->sent);

	const gale_grouping *custom = subscription->custom;
	if (!custom)
		return true;
	route->custom_state = alloc_lines(custom->state_size);
	return !custom->prepare || custom->prepare(route->custom_state, subscription->sent,
						   subscription->link.fields, targets);
}

void route_clear(struct route *route)
{
	if (route->owns_dealt)
		free(route->dealt);
	free(route->edges);
	free(route->sent);
	free(route->custom_state);
	free(route->picks);
	free(route->pick_counts);
	*route = (struct route){ .subscription = route->subscription };
}

static inline void pick(const struct gale_choices *choices, unsigned row, unsigned target)
{
	choices->picks[target * choices->capacity + choices->counts[target]++] = row;
}

void gale_choose(gale_choices *choices, unsigned row, unsigned target)
{
	if (row < choices->rows && target < choices->targets &&
	    choices->counts[target] < choices->rows)
		pick(choices, row, target);
	else
		gale_abort(choices->task,
			   "a custom grouping chose row %u of %u for target %u of %u", row,
			   choices->rows, target, choices->targets);
}

static inline uint64_t load_word(const char *bytes)
{
	uint64_t word;
	memcpy(&word, bytes, sizeof word);
	return word;
}

// rte_hash_crc reads words without regard to alignment, which C does not allow.
static inline uint32_t hash_bytes(const char *bytes, size_t size, uint32_t hash)
{
	for (; size > sizeof(uint64_t); bytes += sizeof(uint64_t), size -= sizeof(uint64_t))
		hash = rte_hash_crc_8byte(load_word(bytes), hash);
	uint64_t last = 0;
	for (size_t i = 0; i < size; i++)
		last = last << 8 | (uint8_t)bytes[i];
	return rte_hash_crc_8byte(last, hash + size);
}

static __attribute__((noinline)) uint32_t hash_long_text(gale_text text, uint32_t hash)
{
	return hash_bytes(text.data, text.size, hash);
}

// Gives the same hashes, but does not branch on the size of a short text, which cannot be
// predicted.
static __attribute__((noinline)) void hash_padded_texts(const char *value, size_t step,
							size_t count, uint32_t *restrict hashes,
							bool first)
{
	for (size_t i = 0; first && i < count; i++)
		hashes[i] = UINT32_MAX;
	for (size_t i = 0; i < count; i++, value += step) {
		const gale_text text = *(const gale_text *)value;
		const size_t word = sizeof(uint64_t), last_byte = text.size - 1;
		if (__builtin_expect(last_byte >= 2 * word, 0)) {
			hashes[i] = hash_long_text(text, hashes[i]);
			continue;
		}
		const uint32_t before_last[] = { hashes[i], rte_hash_crc_8byte(load_word(text.data),
									       hashes[i]) };
		const uint64_t last = rte_be_to_cpu_64(load_word(text.data + (last_byte & word))) >>
				      (~last_byte % word * 8);
		hashes[i] = rte_hash_crc_8byte(last, before_last[last_byte / word] +
							     last_byte % word + 1);
	}
}

// Integers hash as 64 bits, so that sources which differ in width agree on the task.
static inline __attribute__((always_inline)) uint32_t hash_value(gale_kind kind, const char *value,
								 uint32_t hash)
{
	switch (kind) {
	case GALE_U8:
	case GALE_BOOL:
		return rte_hash_crc_8byte(*(const uint8_t *)value, hash);
	case GALE_U16:
		return rte_hash_crc_8byte(*(const uint16_t *)value, hash);
	case GALE_U32:
		return rte_hash_crc_8byte(*(const uint32_t *)value, hash);
	case GALE_I32:
		return rte_hash_crc_8byte(*(const int32_t *)value, hash);
	case GALE_IP:
		hash = rte_hash_crc_8byte(load_word(value), hash);
		return rte_hash_crc_8byte(load_word(value + 8), hash);
	case GALE_MAC:
		return hash_bytes(value, sizeof(gale_mac), hash);
	case GALE_TEXT:
	case GALE_BYTES:
		return hash_bytes(((const gale_text *)value)->data,
				  ((const gale_text *)value)->size, hash);
	default:
		return rte_hash_crc_8byte(*(const uint64_t *)value, hash);
	}
}

static inline __attribute__((always_inline)) void hash_column(gale_kind kind, const char *value,
							      size_t step, unsigned count,
							      uint32_t *restrict hashes, bool first)
{
	if (first) {
#pragma GCC unroll 4
		for (size_t i = 0; i < count; i++, value += step)
			hashes[i] = hash_value(kind, value, UINT32_MAX);
	} else {
		for (size_t i = 0; i < count; i++, value += step)
			hashes[i] = hash_value(kind, value, hashes[i]);
	}
}

// The rows whose keys are hashed.
struct keyed_rows {
	const char *first;
	size_t step;
	unsigned count;
	bool padded; // as in a selection
};

static void hash_field(const gale_field *field, struct keyed_rows rows, uint32_t *restrict hashes,
		       bool first)
{
	const char *values = rows.first + field->offset;
	const size_t step = rows.step;
	const unsigned count = rows.count;
	if (rows.padded && gale_kind_is_view(field->kind)) {
		hash_padded_texts(values, step, count, hashes, first);
		return;
	}
	switch (field->kind) {
	case GALE_U64:
	case GALE_I64:
	case GALE_TIME:
		hash_column(GALE_U64, values, step, count, hashes, first);
		break;
	case GALE_IP:
		hash_column(GALE_IP, values, step, count, hashes, first);
		break;
	case GALE_U16:
		hash_column(GALE_U16, values, step, count, hashes, first);
		break;
	default:
		hash_column(field->kind, values, step, count, hashes, first);
	}
}

static bool is_five_tuple(const gale_field *key, unsigned key_count)
{
	static const gale_kind kinds[] = { GALE_IP, GALE_IP, GALE_U16, GALE_U16, GALE_U8 };
	bool same = key_count == GALE_COUNT(kinds);
	for (unsigned i = 0; same && i < key_count; i++)
		same = key[i].kind == kinds[i];
	return same;
}

static inline uint32_t hash_end(const void *address, const void *port, const void *proto)
{
	return hash_value(GALE_U8, proto,
			  hash_value(GALE_U16, port, hash_value(GALE_IP, address, UINT32_MAX)));
}

// Hashes a key whose fields are pairs: the first of each describes one end, and the second the
// other. Each end is hashed whole, so that two addresses that swap only their ports differ. An odd
// field at the end belongs to both.
static void hash_symmetric_keys(const gale_field *key, unsigned key_count, struct keyed_rows rows,
				uint32_t *restrict hashes)
{
	// Nearly every symmetric key is this one, and one pass over the rows takes a third as long.
	if (is_five_tuple(key, key_count)) {
		const char *row = rows.first;
		for (unsigned i = 0; i < rows.count; i++, row += rows.step)
			hashes[i] = hash_end(row + key[0].offset, row + key[2].offset,
					     row + key[4].offset) +
				    hash_end(row + key[1].offset, row + key[3].offset,
					     row + key[4].offset);
		return;
	}
	uint32_t others[GALE_BATCH_MAX];
	for (unsigned i = 0; i < key_count; i += 2) {
		hash_field(&key[i], rows, hashes, i == 0);
		hash_field(&key[MIN(i + 1, key_count - 1)], rows, others, i == 0);
	}
	for (unsigned i = 0; i < rows.count; i++)
		// NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a key has a field
		hashes[i] += others[i];
}

static void hash_keys(const gale_field *key, unsigned key_count, bool symmetric,
		      struct keyed_rows rows, uint32_t *restrict hashes)
{
	if (symmetric) {
		hash_symmetric_keys(key, key_count, rows, hashes);
		return;
	}
	const gale_field *field = key; // a key has at least one
	do
		hash_field(field, rows, hashes, field == key);
	while (++field < key + key_count);
}

// CRC is linear, so it is remixed. Otherwise a bolt's table that is indexed by the same CRC would
// fill unevenly. Each task gets one range of the remixed values.
static inline unsigned target_of(uint32_t hash, unsigned targets)
{
	return (uint64_t)(hash * 0x9e3779b1U) * targets >> 32;
}

unsigned grouping_target(const gale_field *key, unsigned key_count, bool symmetric, const void *row,
			 unsigned targets)
{
	uint32_t hash = 0;
	hash_keys(key, key_count, symmetric, (struct keyed_rows){ row, .count = 1 }, &hash);
	return target_of(hash, targets);
}

unsigned grouping_acker(uint64_t page, unsigned ackers)
{
	return target_of((uint32_t)page, ackers);
}

void gale_flow_owners(const gale_flow_key *keys, unsigned count, unsigned tasks, uint16_t *owners)
{
	for (const gale_flow_key *key = keys; key < keys + count; key++)
		*owners++ = target_of(hash_end(&key->src, &key->sport, &key->proto) +
					      hash_end(&key->dst, &key->dport, &key->proto),
				      tasks);
}

// Adding rows to their targets one by one is slow, because each must wait for the count that the
// last may have changed. Instead, each target compares all rows' choices with itself, sixteen at a
// time, and every eight answers give its picks in one store. That is the faster way for up to this
// many targets.
enum { MOST_COMPARED_TARGETS = 24 };

static inline unsigned list_rows_of(uint8_t target, const uint8_t *chosen, size_t rows,
				    uint16_t *picks)
{
	uint16_t *next = picks;
	gale_eight_places base = { 0 };
	size_t row = 0;
#pragma GCC unroll 2
	for (; row + sizeof(gale_lanes) <= rows; row += sizeof(gale_lanes), base += 16) {
		const uint64_t bits = gale_lane_bits(
			(gale_lanes)(gale_lanes_at((const char *)chosen + row) == target));
		const uint8_t low = bits, high = bits >> 8;
		*(gale_eight_places *)next = gale_set_bits[low] + base;
		*(gale_eight_places *)(next + __builtin_popcount(low)) =
			gale_set_bits[high] + (base + 8);
		next += __builtin_popcountll(bits);
	}
	for (; row < rows; row++) {
		*next = row;
		next += chosen[row] == target;
	}
	return next - picks;
}

static inline void choose_by_hash(struct gale_choices choices, const uint32_t *restrict hashes)
{
	if (choices.targets > MOST_COMPARED_TARGETS || choices.rows < sizeof(gale_lanes)) {
		for (unsigned i = 0; i < choices.rows; i++)
			// NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): a key has a field
			pick(&choices, i, target_of(hashes[i], choices.targets));
		return;
	}
	uint8_t chosen[GALE_BATCH_MAX];
	for (size_t i = 0; i < choices.rows; i++)
		chosen[i] = target_of(hashes[i], choices.targets);
	for (size_t target = 0; target < choices.targets; target++)
		choices.counts[target] = list_rows_of(target, chosen, choices.rows,
						      choices.picks + target * choices.capacity);
}

#ifdef __x86_64__
GALE_WITH_AVX2 __attribute__((flatten)) static void
choose_by_hash_avx2(struct gale_choices choices, const uint32_t *restrict hashes)
{
	choose_by_hash(choices, hashes);
}
#endif

static void choose_by_key(struct route *route, const struct selection *rows,
			  struct gale_choices choices)
{
	const struct subscription *subscription = route->subscription;
	uint32_t hashes[GALE_BATCH_MAX];
	if (subscription->grouping == GROUPING_BY_TREE) {
		const struct update *updates = (const struct update *)rows->rows;
		for (size_t i = 0; i < choices.rows; i++)
			hashes[i] = (uint32_t)root_page(updates[i].root);
	} else {
		hash_keys(subscription->key, subscription->link.fields.count,
			  subscription->symmetric,
			  (struct keyed_rows){ rows->rows, subscription->sent->size, rows->count,
					       rows->padded },
			  hashes);
	}

	if (subscription->grouping == GROUPING_PARTIAL_KEY) {
		for (unsigned i = 0; i < choices.rows; i++) {
			// NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): a key has a field
			const unsigned one = target_of(hashes[i], choices.targets);
			const unsigned apart =
				1 + target_of(~hashes[i] * 0x85ebca6bU, choices.targets - 1);
			const unsigned other = (one + apart) % choices.targets;
			const unsigned target = route->sent[other] < route->sent[one] ? other : one;
			route->sent[target]++;
			pick(&choices, i, target);
		}
#ifdef __x86_64__
	} else if (gale_simd_level() >= GALE_SIMD_AVX2) {
		choose_by_hash_avx2(choices, hashes);
#endif
	} else {
		choose_by_hash(choices, hashes);
	}
}

static void send_picked(struct route *route, struct gale_stream *stream,
			const struct selection *rows)
{
	const struct subscription *subscription = route->subscription;
	struct gale_choices choices = {
		.picks = route->picks,
		.counts = route->pick_counts,
		.capacity = stream->cursor.capacity,
		.targets = route->edge_count,
		.rows = rows->count,
		.task = stream->task,
	};
	memset(choices.counts, 0, choices.targets * sizeof *choices.counts);
	if (subscription->grouping == GROUPING_CUSTOM) {
		subscription->custom->choose(route->custom_state, rows->rows, rows->count,
					     &choices);
	} else if (subscription->grouping == GROUPING_DIRECT) {
		const uint32_t first = route->edges[0]->consumer->id;
		for (unsigned i = 0; i < rows->count; i++)
			if (stream->cursor.targets[i] - first < choices.targets)
				pick(&choices, i, stream->cursor.targets[i] - first);
	} else {
		choose_by_key(route, rows, choices);
	}

	for (unsigned target = 0; target < choices.targets; target++) {
		// A source that is divided as its targets are sends each batch whole to one of
		// them. Only a custom grouping can pick a row twice.
		const bool whole = choices.counts[target] == choices.rows && !subscription->custom;
		const struct selection picked = {
			rows->rows, rows->anchors,
			whole ? NULL : choices.picks + (size_t)target * choices.capacity,
			choices.counts[target], rows->padded
		};
		stream_deliver(stream, route->edges[target], &picked);
	}
}

// Gives each target an equal run of the rows. The remainder goes to the targets in turn, so their
// counts never differ by more than one.
static void send_shuffled(struct route *route, struct gale_stream *stream,
			  const struct selection *rows)
{
	const unsigned each = rows->count / route->edge_count,
		       extra = rows->count % route->edge_count;
	for (unsigned i = 0, done = 0; done < rows->count; i++) {
		const unsigned count = each + (i < extra);
		const struct selection run =
			selection_slice(rows, done, count, stream->output->schema.size);
		stream_deliver(stream, route->edges[(route->next + i) % route->edge_count], &run);
		done += count;
	}
	route->next = (route->next + extra) % route->edge_count;
}

// A whole batch goes to a target that has had the fewest, and if possible to one on this lcore.
// Senders that run at the same rate then seldom send to another core.
static struct edge *deal(const struct route *route, const struct lcore *here)
{
	for (;;) {
		uint64_t fewest = UINT64_MAX;
		unsigned chosen = 0;
		for (unsigned i = 0; i < route->edge_count; i++) {
			const uint64_t dealt =
				atomic_load_explicit(&route->dealt[i], memory_order_relaxed);
			if (dealt < fewest ||
			    (dealt == fewest && task_lcore(route->edges[i]->consumer) == here)) {
				fewest = dealt;
				chosen = i;
			}
		}
		if (atomic_compare_exchange_weak(&route->dealt[chosen], &fewest, fewest + 1))
			return route->edges[chosen];
	}
}

void route_rows(struct route *route, struct gale_stream *stream, const struct selection *rows)
{
	if (route->picks) {
		send_picked(route, stream, rows);
	} else if (route->edge_count == 1 || route->subscription->grouping == GROUPING_ALL) {
		for (unsigned i = 0; i < route->edge_count; i++)
			stream_deliver(stream, route->edges[i], rows);
	} else if (route->dealt && rows->count == stream->cursor.capacity) {
		stream_deliver(stream, deal(route, task_lcore(stream->task)), rows);
	} else {
		send_shuffled(route, stream, rows);
	}
}
