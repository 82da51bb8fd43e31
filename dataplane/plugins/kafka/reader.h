// SPDX-License-Identifier: BSD-3-Clause
// What the files of the kafka spout share. Each task has a reader with a client of its own. It
// reads the partitions that it is dealt and joins no group: the group only stores its offsets.
// All of this belongs to the task's I/O thread, unless a comment says otherwise.
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include <gale/feed.h>
#include <gale/time.h>

#include "client.h"

// A request for metadata or offsets blocks the thread for at most this long.
enum { REQUEST_MS = 2000 };

// The first watermark, which says only that each partition with a backlog has given a row.
#define KAFKA_ANNOUNCED (INT64_MIN + 1)

struct kafka_spout_options {
	struct kafka_options client;
	gale_list topics;
	const char *group, *start;
	int64_t retries, lateness, idle;
	bool follow, reliable;
	int64_t start_at; // a time in milliseconds, RD_KAFKA_OFFSET_BEGINNING or
			  // RD_KAFKA_OFFSET_END
};

// The offsets from `from` up to, but not including, `to`.
struct kafka_range {
	int64_t from, to;
	unsigned crashes; // of a bolt on these messages, in a list of suspects
};

struct kafka_ranges {
	struct kafka_range *items;
	size_t count;
};

// What a row needs beside its value. A parcel's bytes begin with one for each record, and each key
// lies just before its value.
struct kafka_record {
	int64_t offset;
	gale_time time;
	uint64_t behind;
	uint32_t key_size;
	bool tombstone;
};

// The owner of a parcel: successive messages of one partition, or none. The lcore reads it while it
// has the parcel. A run is usually one tree, and its messages are not kept. If that tree fails,
// they are fetched again, and each is then a tree of its own.
struct kafka_run {
	TAILQ_ENTRY(kafka_run) link;
	gale_parcel *parcel; // NULL once it has failed, until it is put again
	bool awaited; // it has failed, and the feed waits for a parcel marked `again`
	struct kafka_partition *partition; // NULL if it has no messages
	int64_t from, to; // its offsets
	gale_time next; // the time of the partition's next message, or INT64_MIN at its end

	// These are passed on after the messages, in this order.
	gale_event_clock *step;
	struct kafka_gap {
		gale_gap_kind kind;
		int64_t from, to;
	} gap;
	int64_t watermark;
};

// It moves to another reader in a rebalance. The members up to `number` never change.
struct kafka_partition {
	gale_text name, topic_name; // the name is TOPIC/NUMBER, and begins with the topic's
	unsigned topic; // its index in the option
	int32_t number;

	int64_t next; // the offset after the last that was put into a parcel
	int64_t high; // the offset after the last that is known to exist
	int64_t end; // where to stop without `follow`; otherwise INT64_MAX
	bool untouched; // it starts at the beginning, wherever that is by the first fetch
	TAILQ_HEAD(, kafka_run) runs; // that are not settled, in order
	unsigned failed_runs;

	// The restored checkpoint has counted all messages before `counted`, but for the holes.
	int64_t counted;
	struct kafka_ranges holes;

	int64_t confirmed; // with checkpoints, what may be committed
	int64_t committed; // what the group has, or -1 if it lacks our note
	int64_t epoch; // tells this run's commits from another's
	struct kafka_ranges suspects;

	gale_event_clock clock;
	int64_t last_time; // of the last message, or INT64_MIN
	enum kafka_cut {
		KAFKA_WHOLE,
		KAFKA_CUT_BY_START, // this run passes over earlier messages
		KAFKA_CUT_BY_RETENTION, // they had been deleted
	} cut;
	bool lost; // messages before the next are missing
};

enum { CURSOR_MESSAGES = 1024 };

// The fetching of one partition by one client.
struct kafka_cursor {
	struct kafka_partition *partition;
	rd_kafka_topic_t *topic;
	int32_t number;
	rd_kafka_queue_t *queue;
	int wake_fd;
	atomic_bool ready; // the queue may have messages; set by librdkafka's threads
	int64_t fetched; // the offset after the last that was taken from the queue
	bool at_end; // nothing is known to follow the messages below
	bool announced; // it has given a row since it was last at its end
	bool rewound; // it fetches failed runs again, and takes no new messages
	int64_t rewound_to; // the offset at which its messages then begin
	bool nudged; // see fetch_nudge
	bool misplaced; // the broker does not have its offset, so fetching has stopped
	int64_t heard_at; // the gale_clock of its last message, or of its start
	int64_t head_time; // the time that it has reached, if it has messages
	size_t bytes; // of the messages below
	unsigned first, count;
	rd_kafka_message_t *messages[CURSOR_MESSAGES];
};

struct kafka_topic {
	rd_kafka_topic_t *handle;
	int32_t partitions; // how many have been dealt
	int32_t original; // how many it had when the group first read it, or 0 if that is unknown
};

// The tasks of one worker share this.
struct kafka_shared {
	_Atomic int64_t furthest; // the greatest of their watermarks
};

struct kafka_reader {
	gale_feed *feed;
	gale_task *task;
	const struct kafka_spout_options *options;
	char *group;
	bool checkpoints;
	bool timed; // a bolt needs the messages' time, or the order of their partitions
	bool keyed; // a bolt reads the field `key`
	bool announces; // a bolt reads the field `next`
	_Atomic int64_t promised; // the last watermark that the lcore has sent

	struct kafka_client client;
	struct kafka_topic *topics;
	struct kafka_partition **partitions;
	size_t partition_count;
	struct kafka_cursor *cursors; // one for each partition, while they are being fetched
	size_t cursor_count, turn;
	size_t reserved; // from the budget, for librdkafka's queues
	bool dealt; // every topic has been looked up
	bool retired; // it has failed, or a rebalance has taken its partitions
	bool committing; // a commit awaits its answer
	bool has_rows, has_advanced, has_inherited, ended;
	int64_t lookup_at, commit_at;
	int64_t sated_at; // when the feed last had no room

	int64_t watermark; // the last that was put into a parcel
	int64_t heard_at, woke_at; // of the last message, and of the first after a silence
	int64_t sampled, sampled_at; // `furthest`, as it was a while ago
	gale_time started;
	gale_counter *lag, *lost, *partition_gauge;
};

// A partition keeps its task when others are added.
static inline unsigned kafka_task_of(unsigned topic, int32_t number, unsigned tasks)
{
	return (topic + (unsigned)number) % tasks;
}

static inline void kafka_free_list(rd_kafka_topic_partition_list_t **list)
{
	rd_kafka_topic_partition_list_destroy(*list);
}

// Declares an empty list of partitions, which is freed when it goes out of scope.
#define KAFKA_LIST(name)                                                                           \
	__attribute__((cleanup(kafka_free_list))) rd_kafka_topic_partition_list_t *name =          \
		rd_kafka_topic_partition_list_new(0)

static inline struct kafka_record *kafka_records(const gale_parcel *parcel)
{
	return (struct kafka_record *)parcel->bytes.data;
}

// partition.c: which messages are settled

struct kafka_partition *partition_new(const struct kafka_reader *reader, unsigned topic,
				      int32_t number);
void partition_free(struct kafka_partition *partition);
void partition_start_at(struct kafka_partition *partition, int64_t offset);
struct kafka_run *run_new(struct kafka_partition *partition); // accepts NULL
void run_return(struct kafka_run *run); // and frees it, if it is settled
struct kafka_run *partition_first_failed(const struct kafka_partition *partition);
int64_t partition_first_unacked(const struct kafka_partition *partition);
bool partition_has_counted(const struct kafka_partition *partition, int64_t offset);
void partition_save(const struct kafka_partition *partition, const struct kafka_reader *reader);
// Returns false if the checkpoint does not have the partition.
bool partition_load(struct kafka_partition *partition, struct kafka_reader *reader);
int64_t partitions_saved_watermark(const struct kafka_reader *reader);
void ranges_add(struct kafka_ranges *ranges, struct kafka_range range);
void ranges_format(const struct kafka_ranges *ranges, size_t most, gale_buffer *out);
void ranges_parse(struct kafka_ranges *ranges, const char *text);
// Returns the rest of the text, or NULL if it does not begin with so many numbers.
const char *kafka_read_numbers(const char *text, int64_t *numbers, size_t count);

// topics.c: finding partitions, and where to start in them

bool topics_look_up(struct kafka_reader *reader); // false if it has to be tried again

// group.c: committed offsets

bool group_fetch(struct kafka_reader *reader, rd_kafka_topic_partition_list_t *entries);
int32_t group_original_count(const rd_kafka_topic_partition_t *entry); // or 0
void group_take_over(struct kafka_partition *partition, const rd_kafka_topic_partition_t *entry);
bool group_check(struct kafka_reader *reader); // false if it failed, or another run took over
bool group_commit(struct kafka_reader *reader); // false if some offsets remain uncommitted
gale_crash_callback group_store_crash;

// fetch.c: the client, and the messages that it has fetched

bool fetch_declare(gale_node *node, struct kafka_spout_options *options);
bool fetch_open(struct kafka_reader *reader); // it closes the old client first
void fetch_close(struct kafka_reader *reader);
void fetch_refill(struct kafka_reader *reader); // so that each cursor shows what comes next
void fetch_ahead(struct kafka_reader *reader, struct kafka_cursor *cursor, unsigned messages);
bool fetch_nudge(struct kafka_reader *reader); // true if a partition waits for its backlog
void cursor_drop(struct kafka_cursor *cursor, unsigned count);

// progress.c: the order of messages, and event time

void progress_hear(struct kafka_reader *reader, int64_t now); // messages have come
// Puts a failed run again, with the first messages of the cursor.
void progress_put_again(struct kafka_reader *reader, struct kafka_cursor *cursor,
			struct kafka_run *run, unsigned count);
bool progress_put(struct kafka_reader *reader); // false if there was nothing to put
void progress_emitted(gale_task *task, gale_parcel *parcel); // on the lcore
