// SPDX-License-Identifier: BSD-3-Clause
// What waits for a later datagram: data sets without a template or a sampling rate, and holes in
// the sequence numbers.
#include <gale/memory.h>
#include <gale/task.h>
#include <gale/time.h>
#include <gale/value.h>

#include "decoder.h"

enum { EXPORTER_SHARE = 4 }; // one exporter may fill a quarter of max_waiting
enum { BUDGET_SHARE = 4 }; // and all of them a quarter of --memory

// Data that waits must leave room for the templates that it waits for, and for later bolts.
static size_t most_waiting(const struct flow_decoder *decoder)
{
	const gale_task *task = decoder->account.task;
	return MIN((size_t)decoder->settings->max_waiting,
		   task ? gale_budget(task) / BUDGET_SHARE : SIZE_MAX);
}

void waiting_attend(struct flow_decoder *decoder, struct export_session *session, int64_t due)
{
	if (!session->pending)
		LIST_INSERT_HEAD(&decoder->pending, session, pending_link);
	session->pending = true;
	decoder->due = MIN(decoder->due, due);
}

bool waiting_add(struct flow_decoder *decoder, const struct export_message *message,
		 uint16_t template_id, gale_bytes bytes, int64_t due)
{
	struct export_session *session = message->session;
	const size_t size = sizeof(struct waiting_set) + bytes.size, limit = most_waiting(decoder);
	if (decoder->waiting_bytes + size > limit ||
	    session->exporter->waiting_bytes + size > limit / EXPORTER_SHARE ||
	    !gale_charge(&decoder->account, size))
		return false;
	decoder->waiting_bytes += size;
	session->exporter->waiting_bytes += size;
	struct waiting_set *set = gale_alloc(1, size);
	set->session = session;
	set->times = message->times;
	set->template_id = template_id;
	set->size = bytes.size;
	memcpy(set->bytes, bytes.data, bytes.size);
	STAILQ_INSERT_TAIL(&session->waiting, set, link);
	session->waiting_due = MIN(session->waiting_due, due);
	waiting_attend(decoder, session, due);
	return true;
}

static struct waiting_set *take(struct flow_decoder *decoder, struct waiting_list *list)
{
	struct waiting_set *set = STAILQ_FIRST(list);
	if (!set)
		return NULL;
	STAILQ_REMOVE_HEAD(list, link);
	const size_t size = sizeof *set + set->size;
	gale_refund(&decoder->account, size);
	decoder->waiting_bytes -= size;
	set->session->exporter->waiting_bytes -= size;
	return set;
}

void waiting_retry(struct flow_decoder *decoder, struct export_session *session)
{
	STAILQ_CONCAT(&decoder->retried, &session->waiting);
	session->waiting_due = INT64_MAX;
}

// Takes up to `most` of the datagrams that the socket dropped while a hole arose.
static uint64_t take_drops(struct flow_decoder *decoder, const struct sequence_hole *hole,
			   uint64_t most)
{
	struct socket_drops *drops = &decoder->drops;
	if (hole->since > drops->to || hole->noticed < drops->from)
		return 0;
	const uint64_t taken = most < drops->unexplained ? most : drops->unexplained;
	drops->unexplained -= taken;
	return taken;
}

static void close_hole(struct flow_decoder *decoder, struct export_session *session)
{
	struct sequence *sequence = &session->kept.sequence;
	const struct sequence_hole hole = sequence_close_hole(sequence);
	const bool records = session->key.version == NETFLOW_V5 ||
			     (session->key.version == IPFIX && !sequence_counts_messages(sequence));
	// What the socket dropped has been counted as lost already. How many records a datagram
	// held is unknown, so one drop may explain a whole hole of those.
	const uint64_t missing = hole.to - hole.from;
	const uint64_t dropped = records ? take_drops(decoder, &hole, 1) * missing
					 : take_drops(decoder, &hole, missing);
	if (dropped)
		decoder_count(decoder, session->exporter,
			      records ? COUNT_DROPPED_RECORDS : COUNT_DROPPED_DATAGRAMS, dropped,
			      hole.since);
	if (dropped < missing)
		decoder_count(decoder, session->exporter,
			      records ? COUNT_LOST_RECORDS : COUNT_LOST_DATAGRAMS,
			      missing - dropped, hole.since);
}

void waiting_follow_holes(struct flow_decoder *decoder, struct export_session *session)
{
	const struct sequence *sequence = &session->kept.sequence;
	while (sequence->hole_count) {
		const int64_t due = sequence->holes[0].noticed + waiting_for_reordering(decoder);
		if (due > decoder->now && !decoder->ending && sequence->hole_count <= MAX_HOLES) {
			waiting_attend(decoder, session, due);
			return;
		}
		close_hole(decoder, session);
	}
}

static void give_up_in(struct flow_decoder *decoder, struct waiting_list *list,
		       const struct export_session *session, uint16_t template_id)
{
	struct waiting_list kept = STAILQ_HEAD_INITIALIZER(kept);
	for (struct waiting_set *set; (set = STAILQ_FIRST(list));) {
		if (set->session == session &&
		    (template_id == ANY_TEMPLATE || set->template_id == template_id)) {
			decoder_count(decoder, session->exporter, COUNT_NO_TEMPLATE, 1,
				      set->times.arrival);
			free(take(decoder, list));
		} else {
			STAILQ_REMOVE_HEAD(list, link);
			STAILQ_INSERT_TAIL(&kept, set, link);
		}
	}
	STAILQ_CONCAT(list, &kept);
}

void waiting_give_up(struct flow_decoder *decoder, struct export_session *session,
		     uint16_t template_id)
{
	give_up_in(decoder, &decoder->retried, session, template_id);
	give_up_in(decoder, &session->waiting, session, template_id);
}

void waiting_forget(struct flow_decoder *decoder, struct export_session *session)
{
	waiting_give_up(decoder, session, ANY_TEMPLATE);
	while (session->kept.sequence.hole_count)
		close_hole(decoder, session);
	if (session->pending)
		LIST_REMOVE(session, pending_link);
	session->pending = false;
}

static void report_overdue(struct flow_decoder *decoder, const struct waiting_set *set,
			   int64_t watermark)
{
	if (!set || !decoder->windowed || set->times.arrival >= watermark)
		return;
	// This includes the oldest open window, which gets the data of all those before it.
	gale_report_gap_ns(decoder->account.task, GALE_GAP_LOST, set->times.arrival, watermark + 1);
	if (!decoder->warned_of_waiting)
		gale_warn(decoder->account.task,
			  "%s sent data that has waited longer than `lateness` for its template or "
			  "its sampling rate, so windows close without it; have it send both more "
			  "often",
			  gale_show(GALE_IP, &set->session->key.exporter).text);
	decoder->warned_of_waiting = true;
}

void waiting_report_overdue(struct flow_decoder *decoder, int64_t watermark)
{
	const struct export_session *session;
	LIST_FOREACH(session, &decoder->pending, pending_link)
		report_overdue(decoder, STAILQ_FIRST(&session->waiting), watermark);
	report_overdue(decoder, STAILQ_FIRST(&decoder->retried), watermark);
}

static void attend_to_sessions(struct flow_decoder *decoder)
{
	struct export_session *next = LIST_FIRST(&decoder->pending);
	LIST_INIT(&decoder->pending);
	decoder->due = INT64_MAX;
	for (struct export_session *session; (session = next);) {
		next = LIST_NEXT(session, pending_link);
		session->pending = false;
		waiting_follow_holes(decoder, session);
		if (session->waiting_due <= decoder->now || decoder->ending)
			waiting_retry(decoder, session);
		else if (!STAILQ_EMPTY(&session->waiting))
			waiting_attend(decoder, session, session->waiting_due);
	}
}

bool waiting_work(struct flow_decoder *decoder)
{
	if (STAILQ_EMPTY(&decoder->retried))
		attend_to_sessions(decoder);
	GALE_AUTO_FREE struct waiting_set *set = take(decoder, &decoder->retried);
	if (!set)
		return false;
	report_overdue(decoder, set, decoder->watermark);
	struct export_message message = { set->session, set->times };
	netflow_read_data(decoder, &message, set->template_id,
			  (gale_bytes){ set->bytes, set->size });
	return true;
}
