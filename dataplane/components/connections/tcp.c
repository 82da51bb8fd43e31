// SPDX-License-Identifier: BSD-3-Clause
// Each segment is first classed for the history, then checked against the sequence numbers seen so
// far, and last moves its end's state.
#include "tcp.h"

#include <sys/param.h>

// A segment that fills a hole within a round trip cannot have been sent again because of that hole.
// This stands in for the round trip where the handshake was not seen.
#define DEFAULT_REORDERING (3 * GALE_MILLISECOND)
// Sequence numbers are compared modulo 2^32, so holes are forgotten once they are this far behind.
#define FARTHEST_HOLE (UINT32_C(1) << 30)

// One segment on its way through this file.
struct tcp_step {
	struct connection *connection;
	struct connection_end *self, *peer;
	enum connection_role role;
	const struct connection_packet *packet;
	gale_arena *arena;
	bool complete; // there was room for all that had to be noted
};

static bool after(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) > 0;
}

static bool is_quiet(const struct connection_end *end)
{
	return end->state <= END_PARTIAL;
}

static bool has_ended(const struct connection_end *end)
{
	return end->state >= END_CLOSED;
}

static struct tcp_trouble *need_trouble(struct tcp_step *step)
{
	struct connection *connection = step->connection;
	if (!connection->trouble)
		connection->trouble = gale_arena_alloc(step->arena, sizeof *connection->trouble);
	step->complete &= connection->trouble != NULL;
	return connection->trouble;
}

static void note_occurrence(struct tcp_step *step, enum connection_role role,
			    enum history_letter letter)
{
	struct tcp_trouble *trouble = need_trouble(step);
	if (!trouble)
		return;
	uint32_t count = ++trouble->ends[role].occurrences[letter - LETTER_REPEAT];
	while (count >= 10 && count % 10 == 0)
		count /= 10;
	if (count == 1)
		history_add(step->connection, role, letter);
}

// A FIN or RST appears again in the history if it has another sequence number than the last.
static void note_ending(struct tcp_step *step, enum history_letter letter, uint16_t *last_at,
			uint32_t at)
{
	if (*last_at != (uint16_t)at)
		step->self->letters &= ~(1 << letter);
	history_add_once(step->connection, step->role, letter);
	*last_at = at;
}

static void note_class(struct tcp_step *step)
{
	const struct connection_packet *packet = step->packet;
	struct connection *connection = step->connection;
	struct connection_end *self = step->self;
	switch (packet->flags & (TH_SYN | TH_FIN | TH_RST)) {
	case 0:
		if (packet->size || packet->flags & TH_ACK)
			history_add_once(connection, step->role,
					 packet->size ? LETTER_DATA : LETTER_ACK);
		break;
	case TH_SYN:
		if (!history_has(self, LETTER_SYN) || packet->seq != self->initial)
			history_add(connection, step->role,
				    packet->flags & TH_ACK ? LETTER_SYN_ACK : LETTER_SYN);
		self->letters |= 1 << LETTER_SYN;
		break;
	case TH_FIN:
		note_ending(step, LETTER_FIN, &self->fin_at, packet->seq + packet->size);
		break;
	case TH_RST:
		note_ending(step, LETTER_RST, &self->rst_at, packet->seq);
		break;
	case TH_SYN | TH_FIN:
	case TH_SYN | TH_RST:
		history_add_once(connection, step->role, LETTER_SYN_END);
		break;
	default:
		history_add_once(connection, step->role, LETTER_FIN_RST);
	}
}

// Many stacks send a window of zero once they have no more use for one.
static void note_zero_window(struct tcp_step *step)
{
	if (step->packet->flags & TH_RST || step->self->state == END_RESET ||
	    step->peer->state == END_CLOSED)
		return;
	note_occurrence(step, step->role, LETTER_ZERO_WINDOW);
	if (step->connection->trouble)
		step->connection->trouble->zero_windows++;
}

static uint32_t microseconds(int64_t time)
{
	return time / GALE_MICROSECOND;
}

static void remove_hole(struct tcp_end_trouble *end, unsigned index)
{
	memmove(&end->holes[index], &end->holes[index + 1],
		(--end->hole_count - index) * sizeof *end->holes);
}

// If there is no room, the oldest hole is forgotten. What fills that is the likeliest to be a
// repeat.
static void insert_hole(struct tcp_end_trouble *end, unsigned index, struct tcp_hole hole)
{
	if (end->hole_count == TCP_HOLES_MAX) {
		remove_hole(end, 0);
		index--;
	}
	memmove(&end->holes[index + 1], &end->holes[index],
		(end->hole_count++ - index) * sizeof *end->holes);
	end->holes[index] = hole;
}

static void open_hole(struct tcp_step *step)
{
	struct tcp_trouble *trouble = need_trouble(step);
	if (!trouble)
		return;
	struct tcp_end_trouble *end = &trouble->ends[step->role];
	const uint32_t from = end->acknowledged_ahead ? end->acknowledged : step->self->next;
	if (after(step->packet->seq, from))
		insert_hole(end, end->hole_count,
			    (struct tcp_hole){ from, step->packet->seq,
					       microseconds(step->packet->time) });
}

// Takes a segment out of the holes. Returns true if it begins in one that was opened just now.
static bool fill_holes(struct tcp_step *step, uint32_t from, uint32_t to)
{
	const struct connection *connection = step->connection;
	if (!connection->trouble)
		return false;
	struct tcp_end_trouble *end = &connection->trouble->ends[step->role];
	const int64_t round_trip =
		connection->timed && connection->rtt ? connection->rtt : DEFAULT_REORDERING;
	bool reordered = false;
	for (unsigned i = end->hole_count; i--;) {
		struct tcp_hole *hole = &end->holes[i];
		if (!after(to, hole->from) || !after(hole->to, from))
			continue;
		const int32_t age = (int32_t)(microseconds(step->packet->time) - hole->since);
		reordered |= !after(hole->from, from) && age * GALE_MICROSECOND < round_trip;
		const struct tcp_hole rest = { to, hole->to, hole->since };
		const bool keeps_start = after(from, hole->from), keeps_end = after(hole->to, to);
		if (keeps_start)
			hole->to = from;
		else if (keeps_end)
			*hole = rest;
		else
			remove_hole(end, i);
		if (keeps_start && keeps_end) {
			insert_hole(end, i + 1, rest);
			break;
		}
	}
	return reordered;
}

// A keep-alive repeats the last byte on purpose, and so does the probe of a shut window.
static bool is_probe(const struct tcp_step *step, uint32_t end)
{
	return step->packet->size == 1 && end == step->self->next &&
	       !(step->packet->flags & (TH_SYN | TH_FIN));
}

// Takes a segment that has payload, SYN or FIN, and that begins before the highest number seen.
static void note_old_segment(struct tcp_step *step, uint32_t end)
{
	if (step->packet->size && !after(end, step->self->next))
		note_occurrence(step, step->role, LETTER_REPEAT);
	if (fill_holes(step, step->packet->seq, end))
		step->connection->trouble->out_of_order++;
	else if (!is_probe(step, end))
		step->connection->retransmits++;
}

static void forget_what_is_passed(struct tcp_end_trouble *end, uint32_t next)
{
	end->acknowledged_ahead &= after(end->acknowledged, next);
	while (end->hole_count && next - end->holes[0].from > FARTHEST_HOLE)
		remove_hole(end, 0);
}

static void follow_sequence(struct tcp_step *step)
{
	const struct connection_packet *packet = step->packet;
	struct connection_end *self = step->self;
	const bool syn = packet->flags & TH_SYN;
	const uint32_t end = packet->seq + packet->size + syn + (packet->flags & TH_FIN);
	if (self->state == END_SILENT ||
	    (syn && (!tcp_sent_syn(self) || packet->seq != self->initial))) {
		self->initial = packet->seq - !syn;
		self->next = packet->seq;
	} else if (packet->flags & TH_RST || self->state == END_RESET) {
		return; // The numbers of a reset are often made up.
	} else if (after(packet->seq, self->next)) {
		open_hole(step);
	} else if (packet->seq != self->next && end != packet->seq) {
		note_old_segment(step, end);
	}
	self->advanced = after(end, self->next);
	self->next = self->advanced ? end : self->next;
	if (step->connection->trouble)
		forget_what_is_passed(&step->connection->trouble->ends[step->role], self->next);
}

// The receiver has data that the capture lacks, so it was the capture that lost it.
static void note_gaps(struct tcp_step *step)
{
	const enum connection_role sender = !step->role;
	const uint32_t ack = step->packet->ack;
	struct tcp_trouble *trouble = need_trouble(step);
	if (!trouble)
		return;
	struct tcp_end_trouble *end = &trouble->ends[sender];
	while (end->hole_count && after(ack, end->holes[0].from)) {
		note_occurrence(step, sender, LETTER_GAP);
		if (after(end->holes[0].to, ack))
			end->holes[0].from = ack;
		else
			remove_hole(end, 0);
	}
	if (after(ack, end->acknowledged_ahead ? end->acknowledged : step->peer->next)) {
		note_occurrence(step, sender, LETTER_GAP);
		end->acknowledged = ack;
		end->acknowledged_ahead = true;
	}
}

static void time_handshake(struct tcp_step *step)
{
	struct connection *connection = step->connection;
	const struct connection_packet *packet = step->packet;
	const unsigned flags = packet->flags & (TH_SYN | TH_ACK | TH_RST);
	if (flags == TH_SYN) {
		connection->syn_time = packet->time;
	} else if (flags == TH_ACK && tcp_sent_syn(step->self) && tcp_sent_syn(step->peer)) {
		// A later acknowledgement means that the capture has missed the handshake's.
		const bool completes = packet->ack == step->peer->initial + 1 ||
				       (after(packet->ack, step->peer->initial) &&
					!history_has(step->peer, LETTER_DATA) &&
					!after(packet->ack, step->peer->next));
		connection->timed = after(packet->ack, step->peer->initial);
		if (connection->timed)
			connection->rtt =
				completes ? MAX(packet->time - connection->syn_time, 0) : 0;
	}
}

static void move_silent_end(struct tcp_step *step)
{
	const struct connection_packet *packet = step->packet;
	struct connection_end *self = step->self, *peer = step->peer;
	if (packet->flags & TH_SYN) {
		const bool answers = step->role == RESPONDER || peer->state == END_ESTABLISHED;
		self->state = answers ? END_ESTABLISHED : END_OPENING;
		if (peer->state == END_OPENING)
			peer->state = END_ESTABLISHED;
	} else if (packet->size || peer->state != END_OPENING) {
		const bool joins = packet->flags & TH_ACK && peer->state == END_ESTABLISHED;
		self->state = joins ? END_ESTABLISHED : END_PARTIAL;
	}
	step->connection->established =
		self->state == END_ESTABLISHED && peer->state == END_ESTABLISHED;
}

static void move_to_ending(struct tcp_step *step)
{
	struct connection_end *self = step->self, *peer = step->peer;
	if (step->packet->flags & TH_RST) {
		if (self->state == END_RESET ||
		    (self->state == END_CLOSED && peer->state == END_CLOSED))
			return;
		self->was_closed = self->state == END_CLOSED;
		self->state = END_RESET;
	} else if (!has_ended(self)) {
		self->state = END_CLOSED;
		// An end that has closed resets what still arrives, and that is no failure.
		if (peer->state == END_RESET && peer->was_closed)
			peer->state = END_CLOSED;
	}
}

static bool is_steady(const struct connection *connection)
{
	const struct tcp_trouble *trouble = connection->trouble;
	for (unsigned role = 0; trouble && role < GALE_COUNT(trouble->ends); role++)
		if (trouble->ends[role].hole_count || trouble->ends[role].acknowledged_ahead)
			return false;
	const struct connection_end *ends = connection->ends;
	const bool both_opened = ends[ORIGINATOR].flags & ends[RESPONDER].flags & TH_SYN;
	return (connection->timed | !both_opened) &
	       (MAX(ends[ORIGINATOR].state, ends[RESPONDER].state) < END_CLOSED) &
	       (ends[ORIGINATOR].state != END_SILENT) & (ends[RESPONDER].state != END_SILENT);
}

bool tcp_track(struct connection *connection, enum connection_role role,
	       const struct connection_packet *packet, gale_arena *arena)
{
	struct connection_end *self = &connection->ends[role], *peer = &connection->ends[!role];
	if (packet->tcp_captured < TCP_THROUGH_FLAGS) {
		if (packet->later_fragment && self->advanced)
			self->next += packet->size;
		return true;
	}
	struct tcp_step step = { connection, self, peer, role, packet, arena, true };
	note_class(&step);
	if (!packet->window && packet->tcp_captured >= TCP_THROUGH_WINDOW)
		note_zero_window(&step);
	follow_sequence(&step);
	if (!connection->timed && role == ORIGINATOR)
		time_handshake(&step);
	if (self->state == END_SILENT)
		move_silent_end(&step);
	if (packet->flags & (TH_FIN | TH_RST))
		move_to_ending(&step);
	if ((connection->trouble || after(packet->ack, peer->next)) && packet->flags & TH_ACK &&
	    connection->established && self->state != END_RESET && peer->state != END_RESET)
		note_gaps(&step);
	self->flags |= packet->flags;
	connection->steady = is_steady(connection);
	return step.complete;
}

bool tcp_begins_anew(const struct connection *connection, enum connection_role role,
		     const struct connection_packet *packet)
{
	const struct connection_end *self = &connection->ends[role],
				    *peer = &connection->ends[!role];
	const bool ended = has_ended(self) || has_ended(peer);
	const bool same = tcp_sent_syn(self) && packet->seq == self->initial;
	// A server that keeps no state may answer each repeat of a SYN with another number.
	if (packet->flags & TH_ACK)
		return self->state != END_SILENT && !same &&
		       (ended || connection->timed || !tcp_sent_syn(self) || is_quiet(peer));
	if (ended)
		return true;
	// Both ends may open at once, and two taps may deliver the answer before the SYN.
	if (self->state == END_SILENT)
		return peer->state == END_PARTIAL || history_has(peer, LETTER_DATA);
	return !same;
}

// Whether the originator went from its SYN to a reset without a sign that anyone had answered.
static bool gave_up_unanswered(const struct connection *connection)
{
	char history[HISTORY_MAX + 2];
	history[history_write(connection, history)] = '\0';
	const char *start = history + connection->flipped;
	return *start == 'S' && start[strcspn(start, "HAFGIQR")] == 'R';
}

enum connection_state tcp_state(const struct connection *connection)
{
	const struct connection_end *client = &connection->ends[ORIGINATOR];
	const struct connection_end *server = &connection->ends[RESPONDER];
	if (server->state == END_RESET) {
		const bool had_data =
			history_has(client, LETTER_DATA) || history_has(server, LETTER_DATA);
		if (client->state == END_OPENING || (client->state == END_RESET && !had_data))
			return STATE_REJ;
		return is_quiet(client) ? STATE_RSTRH : STATE_RSTR;
	}
	if (client->state == END_RESET) {
		if (!is_quiet(server))
			return STATE_RSTO;
		return gave_up_unanswered(connection) ? STATE_RSTOS0 : STATE_OTH;
	}
	if (client->state == END_CLOSED) {
		if (server->state == END_CLOSED)
			return STATE_SF;
		return is_quiet(server) ? STATE_SH : STATE_S2;
	}
	if (server->state == END_CLOSED)
		return is_quiet(client) ? STATE_SHR : STATE_S3;
	if (client->state == END_OPENING && server->state == END_SILENT)
		return STATE_S0;
	return connection->established ? STATE_S1 : STATE_OTH;
}
