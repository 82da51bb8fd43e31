// SPDX-License-Identifier: BSD-3-Clause
// A burst of packets takes three passes: one makes their keys, the table then finds all their
// entries at once, so that its cache misses overlap, and the last applies each packet in order.
#include "tracker.h"

#include <sys/param.h>

#include <gale/duration.h>
#include <gale/memory.h>
#include <gale/prefetch.h>
#include <gale/task.h>
#include <gale/time.h>

#include "key.h"
#include "tcp.h"

#define BRIEF_TIMEOUT (5 * GALE_SECOND)
// Clients double the pause before each further SYN, up to 32 s in the common stacks.
#define RETRY_TIMEOUT (40 * GALE_SECOND)
#define LOGIN_TIMEOUT (3600 * GALE_SECOND)
#define FRAGMENT_TIMEOUT (60 * GALE_SECOND)
// A connection that is about to end gets this much longer, so that it needs only its last row.
#define BRIEF_GRACE (60 * GALE_SECOND)

enum { BURST = 256, CONNECTIONS_AHEAD = 8, PAYLOADS_AHEAD = 2, PAYLOAD_LINES = 9 };
// The entries that are compared to choose one for eviction.
enum { EVICTION_CANDIDATES = 8 };
// The eighths of the memory budget that all tasks together may use. Later bolts need some too.
enum { TABLE_EIGHTHS = 5, DETAILS_EIGHTHS = 1 };

bool tracker_open(struct tracker *tracker, gale_task *task)
{
	const struct tracker_options *options = gale_options(task);
	const size_t eighth = gale_budget(task) / 8 / gale_local_task_count(task);
	struct tracker_shared *shared = gale_shared(task);
	const gale_field *early = gale_schema_find(gale_input(task), "early_fragments");
	const bool eager = !gale_is_live(task);
	*tracker = (struct tracker){
		.task = task,
		.input = input_locate(gale_input(task)),
		.timeouts = { [TIMEOUT_OTHER] = options->udp_idle,
			      [TIMEOUT_TCP] = options->tcp_idle,
			      [TIMEOUT_LOGIN] = MAX(options->tcp_idle, LOGIN_TIMEOUT),
			      [TIMEOUT_BRIEF] = MIN(options->tcp_idle, BRIEF_TIMEOUT),
			      [TIMEOUT_RETRY] = MIN(options->tcp_idle, RETRY_TIMEOUT) },
		.early_fragments = early && !early->unused ? early : NULL,
		.interim = options->interim,
		.watermark = INT64_MIN,
		.evicted_until = INT64_MIN,
		.account = { task, TABLE_EIGHTHS * eighth, .eager_huge_pages = eager },
		.details = { task, DETAILS_EIGHTHS * eighth, .eager_huge_pages = eager },
		.troubles = { &tracker->details },
		.writer = connection_writer_new(task),
		.open = gale_gauge_new(task, "open"),
		.begun = gale_counter_new(task, "connections"),
		.evicted = gale_counter_new(task, "evicted"),
		.unanalysed = gale_counter_new(task, "unanalysed"),
	};
	tracker->table = gale_table_new_on(&tracker->account, sizeof(struct connection_key),
					   sizeof(struct connection));
	tracker->timers = gale_timers_new(&tracker->account);
	tracker->protocols = tracker->writer.protocols = protocols_new(&(struct protocols_config){
		task, &tracker->details, options->first_log, tracker->writer.service,
		tracker->writer.name, &shared->warned_of_payload });
	tracker->inspects = tracker->protocols && protocols_enabled(tracker->protocols);
	return tracker->protocols;
}

void tracker_close(struct tracker *tracker)
{
	protocols_free(tracker->protocols);
	gale_timers_free(tracker->timers);
	gale_table_free(tracker->table);
	gale_arena_clear(&tracker->troubles);
}

void tracker_begin(struct tracker *tracker)
{
	tracker->out = gale_out_begin(tracker->task, 0);
}

void tracker_end(struct tracker *tracker)
{
	gale_out_end(&tracker->out);
	tracker->out.blocked |= protocols_flush(tracker->protocols);
	gale_counter_set(tracker->open, gale_table_count(tracker->table));
}

static bool has_packets(const struct connection *connection)
{
	return connection->packets[ORIGINATOR] | connection->packets[RESPONDER];
}

static void emit(struct tracker *tracker, const struct connection *connection,
		 struct connection_cause cause)
{
	cause.idle = tracker->timeouts[connection->timeout];
	if (tracker->writer.subscribed && has_packets(connection))
		connection_write(&tracker->writer, gale_table_key(tracker->table, connection),
				 connection, cause, gale_emit(&tracker->out, GALE_UNANCHORED));
}

// Emits the connection's last row, and those of the requests that wait in it.
static void emit_last(struct tracker *tracker, struct connection *connection,
		      struct connection_cause cause)
{
	emit(tracker, connection, cause);
	cause.idle = tracker->timeouts[connection->timeout];
	const bool cut = connection->protocol.session &&
			 connection_is_cut_short(tracker->task, connection, cause);
	protocols_close(tracker->protocols, &connection->protocol, cause.time, cut);
}

static void emit_interim(struct tracker *tracker, struct connection *connection, int64_t time)
{
	emit(tracker, connection, (struct connection_cause){ time, .interim = true });
	memset(connection->packets, 0, sizeof connection->packets);
	memset(connection->bytes, 0, sizeof connection->bytes);
	connection->retransmits = 0;
	if (connection->trouble)
		connection->trouble->out_of_order = connection->trouble->zero_windows = 0;
	connection->continued = true;
	connection->interim_next = false;
	const int64_t end = gale_after(connection->last, tracker->timeouts[connection->timeout]);
	gale_timer_set(tracker->timers, &connection->timer, MAX(end, time));
}

// Emits the connection's last rows, and leaves its entry as if it were new.
static void finish(struct tracker *tracker, struct connection *connection,
		   struct connection_cause cause)
{
	emit_last(tracker, connection, cause);
	if (connection->trouble)
		gale_arena_recycle(&tracker->troubles, connection->trouble,
				   sizeof *connection->trouble);
	gale_timer_cancel(tracker->timers, &connection->timer);
	*connection = (struct connection){ 0 };
}

// Does what the connection's timer was set for. Returns true if that was its end.
static bool fire(struct tracker *tracker, struct connection *connection)
{
	const int64_t time = connection->timer.deadline;
	const bool ends = !connection->interim_next;
	if (ends)
		finish(tracker, connection, (struct connection_cause){ time });
	else
		emit_interim(tracker, connection, time);
	return ends;
}

// A connection that is due has been idle, so it has left the cache. Several are fetched at once.
static void prefetch_entry(const struct connection *connection)
{
	gale_prefetch(connection, sizeof *connection + sizeof(struct connection_key) + 1);
}

static void prefetch_names(void *const *entries, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		__builtin_prefetch(((const struct connection *)entries[i])->protocol.name);
}

bool tracker_expire(struct tracker *tracker)
{
	void *entries[TRACKER_STEP];
	unsigned count = 0, steps = 0;
	for (; steps < TRACKER_STEP && gale_timers_due(tracker->timers, tracker->watermark);
	     steps++) {
		gale_timer *timer = gale_timers_step(tracker->timers);
		if (timer)
			prefetch_entry(entries[count++] =
					       GALE_TIMER_OWNER(timer, struct connection, timer));
	}
	prefetch_names(entries, count);
	unsigned ended = 0;
	for (unsigned i = 0; i < count; i++)
		if (fire(tracker, entries[i]))
			entries[ended++] = entries[i];
	gale_table_remove_bulk(tracker->table, entries, ended);
	return !gale_timers_due(tracker->timers, tracker->watermark);
}

bool tracker_end_all(struct tracker *tracker, bool goes_on)
{
	void *entries[TRACKER_STEP];
	const unsigned count =
		gale_table_walk(tracker->table, &tracker->flush_cursor, entries, TRACKER_STEP);
	for (unsigned i = 0; i < count; i++)
		prefetch_entry(entries[i]);
	prefetch_names(entries, count);
	for (unsigned i = 0; i < count; i++) {
		struct connection *connection = entries[i];
		const struct connection_cause cause = { MAX(connection->last, tracker->watermark),
							.stopped = true };
		if (goes_on) {
			finish(tracker, connection, cause);
			gale_table_remove(tracker->table, connection);
		} else {
			emit_last(tracker, connection, cause);
		}
	}
	if (count == TRACKER_STEP)
		return false;
	if (goes_on) {
		tracker->flush_cursor = (gale_table_cursor){ 0 };
		tracker->watermark = tracker->evicted_until = INT64_MIN;
	}
	return true;
}

static bool is_brief(const struct connection *connection)
{
	return connection->timeout >= TIMEOUT_BRIEF;
}

// In a flood, these are the connections that have least to lose.
static bool is_expendable(const struct connection *connection)
{
	return is_brief(connection) || (connection->timeout != TIMEOUT_OTHER &&
					!(connection->ends[ORIGINATOR].flags & TH_ACK));
}

// The cursor goes round the table, and new entries take the places just behind it. So it meets
// each only after all that are older. Entries without a timer were added for the current burst.
static struct connection *choose_victim(struct tracker *tracker)
{
	struct connection *idlest = NULL;
	unsigned candidates = 0;
	for (unsigned ends = 0; candidates < EVICTION_CANDIDATES && ends < 2;) {
		struct connection *connection =
			gale_table_next(tracker->table, &tracker->eviction_cursor);
		if (!connection) {
			tracker->eviction_cursor = (gale_table_cursor){ 0 };
			ends++;
		} else if (gale_timer_is_set(&connection->timer)) {
			if (is_expendable(connection))
				return connection;
			idlest = idlest && idlest->last <= connection->last ? idlest : connection;
			candidates++;
		}
	}
	return idlest;
}

// Ends a connection early, to free its entry. Returns false if there is none.
static bool evict(struct tracker *tracker)
{
	struct connection *victim = choose_victim(tracker);
	if (!victim)
		return false;
	struct tracker_shared *shared = gale_shared(tracker->task);
	if (!gale_counter_get(tracker->evicted) && !atomic_exchange(&shared->warned_of_table, true))
		gale_warn(tracker->task,
			  "the memory budget is full, so connections are ended early "
			  "and marked partial; raise --memory");
	gale_count(tracker->evicted, 1);
	const bool overdue = !victim->interim_next && victim->timer.deadline <= tracker->watermark;
	if (!tcp_is_closed(victim) && !overdue) {
		victim->cut = true;
		tracker->evicted_until =
			MAX(tracker->evicted_until,
			    gale_after(victim->last, tracker->timeouts[victim->timeout]));
	}
	finish(tracker, victim, (struct connection_cause){ MAX(victim->last, tracker->watermark) });
	gale_table_remove(tracker->table, victim);
	return true;
}

// Finds or adds an entry for every key. Returns false after gale_abort.
static bool find_entries(struct tracker *tracker, const struct connection_key *keys, unsigned count,
			 void **entries)
{
	while (!gale_table_add(tracker->table, keys, sizeof *keys, count, entries)) {
		if (tracker->account.overdraw)
			return gale_abort_over_budget(tracker->task, "use fewer cores");
		bool evicted = false;
		for (unsigned i = 0; i < count; i++)
			evicted |= !entries[i] && evict(tracker);
		// If others have taken all the budget, the table may still grow to hold one burst.
		tracker->account.overdraw = !evicted;
	}
	tracker->account.overdraw = false;
	return true;
}

// The time that has been reached when a packet arrives. For a late packet, that is not its own.
static inline int64_t arrival(const struct tracker *tracker, const char *row)
{
	const struct connections_input *input = &tracker->input;
	return MAX(gale_after(INPUT(input, row, time).ns, (int64_t)INPUT(input, row, behind)),
		   tracker->watermark);
}

static gale_flow_key flow_of(const struct connections_input *input, const char *row)
{
	return (gale_flow_key){ INPUT(input, row, src), INPUT(input, row, dst),
				INPUT(input, row, sport), INPUT(input, row, dport),
				INPUT(input, row, proto) };
}

// Only the first fragment of a message has its type, so an entry keeps that for the others.
static void follow_icmp_fragment(struct tracker *tracker, const char *row, uint8_t icmp[2])
{
	const struct connections_input *input = &tracker->input;
	const gale_flow_key flow = flow_of(input, row);
	const int64_t now = arrival(tracker, row);
	struct connection_key key;
	key_make_fragment(&key, &flow, INPUT(input, row, ip_id));
	void *entry;
	if (INPUT(input, row, fragment_offset)) {
		gale_table_find(tracker->table, &key, 0, 1, &entry);
		const struct connection *first = entry;
		const bool known = first && now < first->timer.deadline;
		// Type 255 is reserved in both versions, so orphans join no real messages.
		memcpy(icmp, known ? first->icmp : (const uint8_t[2]){ UINT8_MAX }, 2);
	} else if (find_entries(tracker, &key, 1, &entry)) {
		struct connection *first = entry;
		memcpy(first->icmp, icmp, 2);
		first->last = now;
		gale_timer_set(tracker->timers, &first->timer, gale_after(now, FRAGMENT_TIMEOUT));
	}
}

static bool make_icmp_key(struct tracker *tracker, const char *row, struct connection_key *key)
{
	const struct connections_input *input = &tracker->input;
	const gale_flow_key flow = flow_of(input, row);
	uint8_t icmp[2] = { INPUT(input, row, icmp_type), INPUT(input, row, icmp_code) };
	if (INPUT(input, row, fragment_offset) || INPUT(input, row, more_fragments))
		follow_icmp_fragment(tracker, row, icmp);
	return key_make_icmp(key, &flow, icmp[0], icmp[1]);
}

static void begin(struct tracker *tracker, struct connection *connection,
		  const struct connection_key *key, bool side,
		  const struct connection_packet *packet, bool split)
{
	connection->flipped = key_is_reply(key, side, packet->flags);
	connection->originator = side ^ connection->flipped;
	connection->last = packet->time;
	connection->cut = (split || packet->time < tracker->evicted_until) &&
			  (packet->flags & (TH_SYN | TH_ACK)) != TH_SYN;
	connection->protocol.done =
		!tracker->inspects || (key->proto != IPPROTO_TCP && key->proto != IPPROTO_UDP);
	gale_count(tracker->begun, 1);
}

// A stamp that is far from the connection's own would stretch it over years, or keep it from ever
// ending.
static bool is_far(const struct tracker *tracker, const struct connection *connection,
		   const struct connection_packet *packet)
{
	const uint64_t distance =
		MAX(packet->time, connection->last) - (uint64_t)MIN(packet->time, connection->last);
	return distance > (uint64_t)GALE_FAR_STAMP + tracker->timeouts[connection->timeout];
}

static bool begins_anew(const struct connection *connection, bool side,
			const struct connection_packet *packet)
{
	return packet->flags & TH_SYN && packet->tcp_captured >= TCP_THROUGH_FLAGS &&
	       tcp_begins_anew(connection, side ^ connection->originator, packet);
}

static void inspect(struct tracker *tracker, struct connection *connection, bool side,
		    const char *row, const struct connection_packet *packet)
{
	const struct connections_input *input = &tracker->input;
	const struct connection_end *end = &connection->ends[side ^ connection->originator];
	const gale_flow_key flow = flow_of(input, row);
	const gale_bytes payload = INPUT(input, row, payload);
	struct protocol_payload seen = {
		&flow, payload.data, payload.size, packet->size, packet->time, .side = side,
	};
	if (flow.proto == IPPROTO_UDP) {
		seen.more_fragments = INPUT(input, row, more_fragments);
		seen.fragment_offset = INPUT(input, row, fragment_offset);
		seen.fragment_id =
			seen.more_fragments || seen.fragment_offset ? INPUT(input, row, ip_id) : 0;
		if (seen.more_fragments && tracker->early_fragments)
			seen.early_fragments =
				*(const gale_bytes *)(row + tracker->early_fragments->offset);
	} else if (packet->later_fragment
			   ? !end->advanced
			   : packet->tcp_captured < TCP_THROUGH_FLAGS || packet->flags & TH_RST) {
		return;
	} else {
		seen.seq = packet->later_fragment ? end->next - packet->size
						  : packet->seq + !!(packet->flags & TH_SYN);
		seen.ack = packet->flags & TH_ACK ? packet->ack : 0;
		seen.start = end->initial + 1;
		seen.has_start = tcp_sent_syn(end);
	}
	protocols_inspect(tracker->protocols, &connection->protocol, &seen);
}

static inline void schedule(struct tracker *tracker, struct connection *connection, int64_t now)
{
	int64_t deadline =
		gale_after(MAX(now, connection->last), tracker->timeouts[connection->timeout]);
	if (tracker->interim) {
		const int64_t grace = is_brief(connection) ? BRIEF_GRACE : 0;
		const int64_t due =
			gale_after(gale_after(connection->first, tracker->interim), grace);
		connection->interim_next = due < deadline;
		deadline = MAX(MIN(due, deadline), now);
	}
	gale_timer_set(tracker->timers, &connection->timer, deadline);
}

static void follow_tcp(struct tracker *tracker, struct connection *connection,
		       const struct connection_key *key, enum connection_role role,
		       const struct connection_packet *packet, int64_t pause)
{
	// Should the next pause be twice as long, the brief timeout would end the attempt.
	const bool backs_off = connection->timeout == TIMEOUT_RETRY || pause > BRIEF_TIMEOUT / 2;
	if (!tcp_track(connection, role, packet, &tracker->troubles))
		gale_count(tracker->unanalysed, 1);
	if (tcp_is_closed(connection))
		connection->timeout = TIMEOUT_BRIEF;
	else if (tcp_is_attempt(connection))
		connection->timeout = backs_off ? TIMEOUT_RETRY : TIMEOUT_BRIEF;
	else if (is_brief(connection) || connection->timeout == TIMEOUT_OTHER)
		connection->timeout =
			key_is_login(key, connection->originator) ? TIMEOUT_LOGIN : TIMEOUT_TCP;
}

static inline struct connection_packet packet_of(const struct connections_input *input,
						 const char *row)
{
	return (struct connection_packet){
		.time = INPUT(input, row, time).ns,
		.size = INPUT(input, row, payload_bytes),
		.seq = INPUT(input, row, tcp_seq),
		.ack = INPUT(input, row, tcp_ack),
		.window = INPUT(input, row, tcp_window),
		.flags = INPUT(input, row, tcp_flags),
		.tcp_captured = INPUT(input, row, tcp_captured),
		.later_fragment = INPUT(input, row, fragment_offset),
	};
}

// Ends or reports the connection if the packet finds it due, and begins one if none is open.
static void make_ready(struct tracker *tracker, struct connection *connection,
		       const struct connection_key *key, bool side,
		       const struct connection_packet *packet, int64_t now)
{
	while (gale_timer_is_set(&connection->timer) && now >= connection->timer.deadline)
		fire(tracker, connection);
	bool split = false;
	if (gale_timer_is_set(&connection->timer)) {
		const bool anew = begins_anew(connection, side, packet);
		split = !anew && is_far(tracker, connection, packet);
		connection->cut |= split;
		if (anew || split)
			finish(tracker, connection,
			       (struct connection_cause){ MAX(now, connection->last) });
	}
	if (!gale_timer_is_set(&connection->timer))
		begin(tracker, connection, key, side, packet, split);
	if (MAX(connection->packets[ORIGINATOR], connection->packets[RESPONDER]) == UINT32_MAX)
		emit_interim(tracker, connection, now);
}

// Takes any packet.
static __attribute__((noinline)) void add_packet(struct tracker *tracker,
						 struct connection *connection,
						 const struct connection_key *key, bool side,
						 const char *row)
{
	const struct connection_packet packet = packet_of(&tracker->input, row);
	const int64_t now = arrival(tracker, row);
	make_ready(tracker, connection, key, side, &packet, now);
	const enum connection_role role = side ^ connection->originator;
	const int64_t pause = packet.time - connection->last;
	connection->first =
		has_packets(connection) ? MIN(connection->first, packet.time) : packet.time;
	connection->last =
		has_packets(connection) ? MAX(connection->last, packet.time) : packet.time;
	connection->packets[role]++;
	connection->bytes[role] += INPUT(&tracker->input, row, bytes);
	if (key->proto == IPPROTO_TCP)
		follow_tcp(tracker, connection, key, role, &packet, pause);
	else if (key->proto == IPPROTO_UDP)
		history_add_once(connection, role, LETTER_DATA);
	if (protocols_want(&connection->protocol) & (packet.size != 0))
		inspect(tracker, connection, side, row, &packet);
	schedule(tracker, connection, now);
}

// Takes the most common packet, which is on time and only adds to the counts of a TCP connection.
// The tests are joined so that they make one branch. Returns false, and does nothing, for any
// other.
static inline bool add_steady_packet(struct tracker *tracker, struct connection *connection,
				     bool side, const char *row)
{
	const struct connections_input *input = &tracker->input;
	const struct connection_packet packet = packet_of(input, row);
	const enum connection_role role = side ^ connection->originator;
	// With neither 0 nor UINT32_MAX packets so far, the row has its `first`, and has room.
	if (!(tcp_is_steady(connection, role, &packet) &
	      (packet.time < connection->timer.deadline) &
	      ((uint64_t)packet.time - (uint64_t)connection->last < GALE_FAR_STAMP) &
	      (packet.time >= tracker->watermark) & (INPUT(input, row, behind) == 0) &
	      (connection->packets[role] + 1 > 1) &
	      (connection->protocol.done | (packet.size == 0))))
		return false;
	tcp_track_steady(connection, role, &packet);
	connection->last = packet.time;
	connection->packets[role]++;
	connection->bytes[role] += INPUT(input, row, bytes);
	schedule(tracker, connection, packet.time);
	return true;
}

// The packets of a burst whose payloads may be inspected, and how many have been prefetched.
struct tracker_payloads {
	const char *rows[BURST];
	unsigned count, fetched;
};

// The list is made without a branch, which would be mispredicted.
static void list_payloads(const struct tracker *tracker, const char *row, void *const *entries,
			  unsigned count, struct tracker_payloads *payloads)
{
	const struct connections_input *input = &tracker->input;
	unsigned listed = 0;
	for (unsigned i = 0; tracker->inspects && i < count; i++, row += input->row_size) {
		const struct connection *connection = entries[i];
		payloads->rows[listed] = row;
		listed += protocols_want(&connection->protocol) &
			  (INPUT(input, row, payload).size > 0);
	}
	payloads->count = listed;
	payloads->fetched = 0;
}

// Fetches enough of the next payload for most hellos, whose parser would miss one line at a time.
static inline void prefetch_payload(const struct tracker *tracker,
				    struct tracker_payloads *payloads)
{
	if (payloads->fetched == payloads->count)
		return;
	const gale_bytes payload =
		INPUT(&tracker->input, payloads->rows[payloads->fetched++], payload);
	for (size_t line = 1; line <= PAYLOAD_LINES; line++)
		__builtin_prefetch(payload.data + MIN(line * GALE_CACHE_LINE, payload.size - 1));
}

// The table has asked for a whole burst's entries at once, and a CPU drops prefetches that come so
// fast. So each is asked for again shortly before its turn, with its trouble, which it points to.
static inline void prefetch_connection(const struct connection *connection)
{
	const char *own = (const char *)connection,
		   *trouble = (const char *)connection->trouble ?: own;
	__builtin_prefetch(own + GALE_CACHE_LINE, 1);
	__builtin_prefetch(own + 2 * GALE_CACHE_LINE, 1);
	__builtin_prefetch(trouble, 1);
	__builtin_prefetch(trouble + offsetof(struct tcp_trouble, ends[RESPONDER].holes), 1);
}

static bool add_burst(struct tracker *tracker, const char *rows, unsigned count)
{
	const struct connections_input *input = &tracker->input;
	struct connection_key keys[BURST];
	bool sides[BURST];
	const char *row = rows;
	for (unsigned i = 0; i < count; i++, row += input->row_size) {
		const uint8_t proto = INPUT(input, row, proto);
		sides[i] = is_icmp(proto)
				   ? make_icmp_key(tracker, row, &keys[i])
				   : key_make(&keys[i], &INPUT(input, row, src),
					      &INPUT(input, row, dst), INPUT(input, row, sport),
					      INPUT(input, row, dport), proto);
	}
	void *entries[BURST];
	if (!find_entries(tracker, keys, count, entries))
		return false;
	struct tracker_payloads payloads;
	list_payloads(tracker, rows, entries, count, &payloads);
	for (unsigned i = 0; i < PAYLOADS_AHEAD; i++)
		prefetch_payload(tracker, &payloads);
	row = rows;
	for (unsigned i = 0; i < count; i++, row += input->row_size) {
		prefetch_connection(entries[MIN(i + CONNECTIONS_AHEAD, count - 1)]);
		if (add_steady_packet(tracker, entries[i], sides[i], row))
			continue;
		// No steady packet is inspected, so the prefetching stays ahead.
		prefetch_payload(tracker, &payloads);
		add_packet(tracker, entries[i], &keys[i], sides[i], row);
	}
	return true;
}

bool tracker_add(struct tracker *tracker, const char *rows, unsigned count)
{
	for (unsigned done = 0; done < count; done += BURST)
		if (!add_burst(tracker, rows + (size_t)done * tracker->input.row_size,
			       MIN(count - done, BURST)))
			return false;
	return true;
}
