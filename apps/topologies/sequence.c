// SPDX-License-Identifier: BSD-3-Clause
// The `sequence` bolt finds gaps in the sequence numbers of UDP feeds, such as RTP or MoldUDP64. It
// is an ordinary plugin, written on the public API. Its state is one table, whose key is the bolt's
// and whose values hold no pointers, so the engine checkpoints and rebalances it with no code here.
#include <stdatomic.h>

#include <gale/duration.h>
#include <gale/gale.h>
#include <gale/loss.h>
#include <gale/table.h>

#define QUIET_START (10 * GALE_SECOND) // a live run warns if it has had no packet by then

enum { REMEMBERED_PACKETS = 128, FINGERPRINT_WORDS = 4 };

// The first four fields are the key, and lie end to end so that the table can hash them in place.
struct sequence_packet {
	gale_ip src, dst;
	uint16_t sport, dport;
	gale_time time;
	gale_bytes payload;
};

enum { KEY_SIZE = offsetof(struct sequence_packet, dport) + sizeof(uint16_t) };

struct event {
	gale_time time;
	gale_ip src, dst;
	uint16_t sport, dport;
	gale_text event;
	uint64_t expected, got, missing;
};

struct sequence_options {
	int64_t offset, width, count_offset, count_width, reorder;
	bool little_endian;
};

struct sequence_feed {
	uint64_t expected;
	bool known;
};

// Where messages are numbered, a few packets can cover more numbers than `reorder`, so distance
// alone cannot tell a repeat from a restart. This follows the sequence_feed of such a feed.
struct sequence_history {
	uint64_t gap_start, gap_size; // of the last gap
	uint32_t fingerprints[REMEMBERED_PACKETS], next;
};

// Shared by the tasks, so that only one of them warns.
struct sequence_progress {
	atomic_bool any_packet, any_number, warned;
	atomic_uint finished;
};

struct sequence {
	gale_table *feeds;
	gale_counter *missing, *too_short, *untracked;
};

static bool declare(gale_node *node, void *options)
{
	static const char *const key[] = { "src", "dst", "sport", "dport" };
	(void)options;
	return gale_declare_key(node, NULL, (gale_list){ .items = key, .count = GALE_COUNT(key) });
}

static size_t feed_size(const gale_task *task)
{
	const struct sequence_options *options = gale_options(task);
	return sizeof(struct sequence_feed) +
	       (options->count_width ? sizeof(struct sequence_history) : 0);
}

static bool prepare(gale_task *task)
{
	if (gale_is_live(task))
		gale_tick_every(task, QUIET_START);
	*(struct sequence *)gale_state(task) = (struct sequence){
		.feeds = gale_table_new(task, KEY_SIZE, feed_size(task)),
		.missing = gale_counter_new(task, "missing"),
		.too_short = gale_counter_new(task, "too_short"),
		.untracked = gale_loss_new(task, "untracked", "packet", "no memory for its feed"),
	};
	return true;
}

static void cleanup(gale_task *task)
{
	gale_table_free(((struct sequence *)gale_state(task))->feeds);
}

static uint64_t read_number(const uint8_t *bytes, int64_t width, bool little_endian)
{
	uint64_t number = 0;
	for (int64_t i = 0; i < width; i++)
		number = number << 8 | bytes[little_endian ? width - 1 - i : i];
	return number;
}

// The start of a payload has the session as well as the number, so it differs after a restart.
static uint32_t fingerprint(gale_bytes payload, uint64_t number)
{
	uint64_t words[FINGERPRINT_WORDS] = { 0 }, hash = number ^ payload.size << 48;
	memcpy(words, payload.data, payload.size < sizeof words ? payload.size : sizeof words);
	for (size_t i = 0; i < FINGERPRINT_WORDS; i++)
		hash = (hash ^ hash >> 29 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return (uint32_t)(hash >> 32) | 1;
}

// Whether a packet whose number lies behind is one of the last few again, or fills the last gap.
static bool is_in_history(const struct sequence_history *history, uint32_t print, uint64_t got)
{
	bool found = got - history->gap_start < history->gap_size;
	for (size_t i = 0; i < REMEMBERED_PACKETS; i++)
		found |= history->fingerprints[i] == print;
	return found;
}

// Updates the feed's expected number, which may wrap. Returns the packet's event, or NULL if none.
static const char *track_packet(const struct sequence_options *options, struct sequence_feed *feed,
				gale_bytes payload, uint64_t got, uint64_t count, uint64_t *missing)
{
	uint64_t mask = UINT64_MAX >> (64 - 8 * options->width);
	uint64_t ahead = feed->known ? (got - feed->expected) & mask : 0, behind = -ahead & mask;
	bool is_old = ahead > behind && behind <= (uint64_t)options->reorder;
	if (options->count_width) {
		struct sequence_history *history = (struct sequence_history *)(feed + 1);
		const uint32_t print = fingerprint(payload, got);
		is_old |= ahead > behind && is_in_history(history, print, got);
		if (ahead > behind && !is_old)
			*history = (struct sequence_history){ 0 };
		if (ahead && ahead <= behind) {
			history->gap_start = feed->expected;
			history->gap_size = ahead;
		}
		if (count && !is_old)
			history->fingerprints[history->next++ % REMEMBERED_PACKETS] = print;
	}
	if (!is_old || count > behind)
		*feed = (struct sequence_feed){ (got + count) & mask, true };
	*missing = ahead <= behind ? ahead : 0;
	return ahead == 0 ? NULL : *missing > 0 ? "gap" : is_old ? "old" : "restart";
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	const struct sequence_options options =
		*(const struct sequence_options *)gale_options(task);
	const struct sequence *sequence = gale_state(task);
	const struct sequence_packet *packets = rows;
	struct sequence_progress *progress = gale_shared(task);
	bool any_number = false;
	void *feeds[GALE_BATCH_MAX];
	if (!gale_table_add(sequence->feeds, rows, sizeof(*packets), count, feeds) &&
	    !gale_is_live(task))
		return gale_abort_over_budget(task, "follow fewer feeds");

	gale_out out = gale_out_begin(task, 0);
	for (unsigned i = 0; i < count; i++) {
		const struct sequence_packet *packet = &packets[i];
		const uint8_t *payload = packet->payload.data;
		int64_t size = (int64_t)packet->payload.size;
		if (feeds[i] == NULL || size < options.offset + options.width ||
		    size < options.count_offset + options.count_width) {
			gale_count(feeds[i] ? sequence->too_short : sequence->untracked, 1);
			continue;
		}
		struct sequence_feed *feed = feeds[i];
		uint64_t expected = feed->expected, messages = 1, missing;
		uint64_t got =
			read_number(payload + options.offset, options.width, options.little_endian);
		if (options.count_width > 0)
			messages = read_number(payload + options.count_offset, options.count_width,
					       options.little_endian);
		// MoldUDP64 ends a session with this count, in packets that hold no message.
		if (options.count_width == 2 && messages == UINT16_MAX)
			messages = 0;
		any_number = true;
		const char *event =
			track_packet(&options, feed, packet->payload, got, messages, &missing);
		if (event == NULL)
			continue;
		gale_count(sequence->missing, missing);
		GALE_EMIT(&out, i,
			  (struct event){ packet->time,
					  packet->src,
					  packet->dst,
					  packet->sport,
					  packet->dport,
					  { event, strlen(event) },
					  expected,
					  got,
					  missing });
	}
	gale_out_end(&out);
	if (!progress->any_number) {
		progress->any_packet = true;
		if (any_number)
			progress->any_number = true;
	}
	return count;
}

// Without this warning, a wrong group or offset would look like a feed that lost nothing.
static void warn_if_idle(gale_task *task)
{
	struct sequence_progress *progress = gale_shared(task);
	gale_tick_every(task, 0);
	if (!progress->any_number && !atomic_exchange(&progress->warned, true))
		gale_warn(task, "no sequence number was checked: %s",
			  progress->any_packet
				  ? "every packet is too short for these offsets"
				  : "no packet matched; check the groups and the filter");
}

static gale_step flush(gale_task *task)
{
	struct sequence_progress *progress = gale_shared(task);
	if (++progress->finished >= gale_local_task_count(task))
		warn_if_idle(task);
	return GALE_DONE;
}

#define OPTION(...) GALE_OPTION(struct sequence_options, __VA_ARGS__)

static const gale_option option_table[] = {
	OPTION(offset, INTEGER, "where the sequence number is in the payload", .fallback = "2",
	       .max = UINT16_MAX),
	OPTION(width, INTEGER, "its size in bytes", .fallback = "2", .min = 1, .max = 8),
	OPTION(count_offset, INTEGER, "where the packet's number of messages is",
	       .max = UINT16_MAX),
	OPTION(count_width, INTEGER, "its size in bytes; 0 if packets are numbered, not messages",
	       .max = 8),
	OPTION(little_endian, BOOL, "the numbers are not in network order"),
	OPTION(reorder, INTEGER,
	       "a number further back than this is a restart, unless its packet was seen just "
	       "before",
	       .fallback = "100"),
};

static const gale_field event_fields[] = {
	GALE_FIELD(struct event, time, .event_time = true),
	GALE_FIELD(struct event, src),
	GALE_FIELD(struct event, dst),
	GALE_FIELD(struct event, sport),
	GALE_FIELD(struct event, dport),
	GALE_FIELD(struct event, event, .help = "gap, old (repeated or out of order) or restart"),
	GALE_FIELD(struct event, expected, .help = "the number that was due"),
	GALE_FIELD(struct event, got, .help = "the packet's number"),
	GALE_FIELD(struct event, missing, .help = "how many a gap passed over"),
};

GALE_BOLT(sequence,
	  .help = "Finds gaps in the sequence numbers of UDP feeds. The defaults are RTP's.",
	  .options = GALE_OPTIONS(struct sequence_options, option_table),
	  .input = GALE_FIELDS(struct sequence_packet, src, dst, sport, dport, time, payload),
	  .output = GALE_SCHEMA(struct event, event_fields), .state_size = sizeof(struct sequence),
	  .declare = declare, .prepare = prepare, .cleanup = cleanup, .execute = execute,
	  .tick = warn_if_idle, .flush = flush, .shared_size = sizeof(struct sequence_progress));
GALE_EXPORT(sequence_bolt)
