// SPDX-License-Identifier: BSD-3-Clause
// The decoder turns datagrams of NetFlow, IPFIX and sFlow into flows, with their counts scaled and
// their times on the collector's clock. It belongs to one task, or to none in a test.
//
// An exporter is an address. It has a session for each source port, version and domain, and a
// session has its own templates, sampling rates and sequence numbers.
#pragma once

#include <sys/param.h>
#include <sys/queue.h>

#include <gale/buffer.h>
#include <gale/prefix.h>
#include <gale/table.h>

#include "counts.h"
#include "duplicates.h"
#include "flow.h"
#include "sequence.h"
#include "template.h"

enum { NETFLOW_V5 = 5, NETFLOW_V9 = 9, IPFIX = 10, SFLOW = 0 }; // the first two bytes of each
enum { MAX_SESSIONS = 256, MAX_TEMPLATES = 4096, MAX_RATES = 4096 }; // for one exporter

struct export_datagram {
	gale_bytes bytes;
	gale_ip sender;
	uint16_t port;
	int64_t arrival;
};

// Sampling rates by the address of an exporter.
struct configured_rates {
	gale_prefix_map *map; // or NULL
	uint32_t *rates;
	uint32_t others; // or 0
};

struct decoder_settings {
	gale_prefix_map *allowed; // NULL for all senders
	struct configured_rates defaults, overrides;
	int64_t lateness, wait, max_skew;
	int64_t max_exporters, max_waiting;
};

// Of `population` packets, `size` are seen. Both are 0 if the rate is not known.
struct sampling_rate {
	uint32_t population, size;
};

// A number that a session keeps for something that the exporter names.
struct scoped_rate {
	enum rate_scope {
		SCOPE_SESSION,
		SCOPE_SAMPLER,
		SCOPE_INTERFACE,
		SCOPE_TEMPLATE,
		SCOPE_DOMAIN,
		SCOPE_SFLOW_SOURCE,
	} scope;
	uint32_t drops; // the last count of an sFlow source
	uint64_t id;
	struct sampling_rate rate;
};

// What the records of a message need from its header.
struct message_times {
	int64_t arrival;
	int64_t exported; // by the exporter's clock
	int64_t correction; // makes a time of that clock the collector's
	uint32_t uptime;
};

// A data set that waits for its template or its sampling rate.
struct waiting_set {
	STAILQ_ENTRY(waiting_set) link;
	struct export_session *session;
	struct message_times times;
	uint16_t template_id, size;
	uint8_t bytes[];
};

STAILQ_HEAD(waiting_list, waiting_set);

struct session_key {
	gale_ip exporter;
	uint32_t domain;
	uint16_t port, version;
};

// The part of a session that a checkpoint has as it is.
struct session_memory {
	struct sequence sequence;
	int64_t correction;
	int64_t boot_ms; // when an IPFIX exporter started; 0 if it has not said
	int64_t first_template; // when that arrived
	int64_t first_arrival;
	uint64_t unrated; // records that were counted while nothing suggested sampling
	bool waited_in_vain; // for a sampling rate, so that later data does not wait
	struct recent_messages recent;
};

struct export_session {
	struct session_key key;
	struct flow_exporter *exporter;
	TAILQ_ENTRY(export_session) link; // in its exporter, least recently heard first
	struct session_memory kept;
	struct flow_template **templates; // sorted by id
	struct scoped_rate *rates; // sorted by scope and id
	unsigned template_count, rate_count;
	bool has_flow_templates, announces_rates;

	struct waiting_list waiting;
	int64_t waiting_due; // when those sets must be looked at again
	LIST_ENTRY(export_session) pending_link;
	bool pending; // it has waiting sets or holes
};

struct flow_exporter {
	gale_ip address;
	TAILQ_ENTRY(flow_exporter) link; // least recently heard first
	int64_t heard;
	TAILQ_HEAD(, export_session) sessions;
	unsigned session_count, template_count, rate_count;
	bool has_interface_rates;
	size_t waiting_bytes;
	uint32_t default_rate, override_rate; // or 0
	int64_t delay; // the longest time from a first packet to its record's arrival, or -1
	struct export_burst {
		int64_t began, latest; // arrivals of records
		int64_t shift; // the least by which they are moved
	} burst;

	struct collector_counts counts; // since they were last published
	LIST_ENTRY(flow_exporter) unpublished_link;
	bool unpublished, named;
};

struct export_message {
	struct export_session *session;
	struct message_times times;
	struct sequence_message sequence;
	struct sampling_rate rate; // from the header of NetFlow v5
	bool impatient; // its data cannot wait any longer
};

// The counts that a flow's last record had, if they run from the flow's start.
struct running_key {
	struct session_key session;
	gale_ip src, dst;
	uint64_t first;
	uint16_t sport, dport, proto, vlan;
	uint32_t in_interface, direction;
};

struct running_totals {
	uint64_t counts[4];
	int64_t last;
};

struct flow_decoder {
	const struct decoder_settings *settings;
	gale_account account;
	bool details; // see flow_wants_details
	bool windowed; // a later bolt has windows
	bool folds; // the older part of a record is counted in the oldest open window

	// The caller sets these before it decodes, and takes the flows afterwards.
	int64_t now, watermark;
	bool ending; // nothing waits any longer
	struct flow_row *flows;
	size_t flow_count, flow_capacity;
	struct flow_span span; // of those flows

	gale_table *exporters, *sessions;
	TAILQ_HEAD(, flow_exporter) by_age;
	struct export_session *last_session;
	struct flow_template *v5_template;
	int64_t delay; // the greatest of the exporters'
	int64_t earliest; // the first packet of any flow

	LIST_HEAD(, export_session) pending;
	int64_t due; // when one of those needs attention
	struct waiting_list retried;
	size_t waiting_bytes;
	bool warned_of_waiting;

	gale_table *running[2]; // of struct running_totals: the recent ones, and those before
	gale_table *running_retired;
	int64_t running_since;

	struct collector_counts counts;
	// The latest spell of the socket's drops, and how many of them no hole has yet stood for.
	struct socket_drops {
		int64_t from, to;
		uint64_t unexplained;
	} drops;
	gale_ip first_causes[COUNTS];
	LIST_HEAD(, flow_exporter) unpublished;
	unsigned named_exporters;
};

// decoder.c

void decoder_init(struct flow_decoder *decoder, const struct decoder_settings *settings,
		  gale_task *task);
void decoder_free(struct flow_decoder *decoder);
// Appends the datagram's flows. Call decoder_resume until it returns false before each.
void decoder_read(struct flow_decoder *decoder, const struct export_datagram *datagram);
bool decoder_recognises(gale_bytes bytes); // by its version alone

// Adds to a count. For one that means loss, it also marks the traffic as lossy that datagrams from
// `since` until now may have covered. `sender` is for one that may not be a known exporter.
void decoder_count(struct flow_decoder *decoder, struct flow_exporter *exporter,
		   enum collector_count count, uint64_t amount, int64_t since);
void decoder_count_sender(struct flow_decoder *decoder, const gale_ip *sender,
			  enum collector_count count);
void decoder_count_drops(struct flow_decoder *decoder, uint64_t datagrams, int64_t from,
			 int64_t to);
void decoder_report_loss(const struct flow_decoder *decoder, int64_t from, int64_t to);

// Begins a message, which is all of `bytes`. Returns false, and counts it, if it is a duplicate or
// there is no room for its session. Ending it follows its sequence number.
bool message_begin(struct flow_decoder *decoder, struct export_message *message,
		   struct session_key key, struct message_times times, uint32_t number,
		   gale_bytes bytes);
void message_end(struct flow_decoder *decoder, struct export_message *message);

// Flows are written in place: get room, fill it, and add to `flow_count`.
struct flow_row *decoder_room(struct flow_decoder *decoder, size_t count);

// Scales a flow's counts. Returns false, and counts it, if it is empty or impossibly large.
bool flow_scale(struct flow_decoder *decoder, struct flow_exporter *exporter, struct flow_row *flow,
		struct sampling_rate rate);

// Counts the flows that a message has added.
void decoder_note_flows(struct flow_decoder *decoder, const struct export_message *message,
			size_t count, const struct flow_summary *summary);

// sessions.c

// Finds or adds a session, and notes that it was heard now. NULL if there is no room for it.
struct export_session *session_for(struct flow_decoder *decoder, struct session_key key);
struct flow_exporter *exporter_find(const struct flow_decoder *decoder, const gale_ip *address);
void exporters_free(struct flow_decoder *decoder);
const struct flow_template *session_template(const struct export_session *session, uint16_t id);
void session_add_template(struct flow_decoder *decoder, struct export_session *session,
			  struct flow_template *template); // which it takes over
void session_forget_templates(struct flow_decoder *decoder, struct export_session *session);
struct scoped_rate *session_rate(const struct export_session *session, enum rate_scope scope,
				 uint64_t id);
// Returns the entry, which is zero if it is new, or NULL if there is no room.
struct scoped_rate *session_add_rate(struct flow_decoder *decoder, struct export_session *session,
				     enum rate_scope scope, uint64_t id);

// netflow.c and sflow.c. The readers return what was wrong, or COUNT_DATAGRAMS.

struct flow_template *netflow_v5_template(void);
enum collector_count netflow_read(struct flow_decoder *decoder,
				  const struct export_datagram *datagram);
void netflow_read_data(struct flow_decoder *decoder, struct export_message *message,
		       uint16_t template_id, gale_bytes set);
enum collector_count sflow_read(struct flow_decoder *decoder,
				const struct export_datagram *datagram);

// records.c. This returns the number of records.

unsigned records_read_flows(struct flow_decoder *decoder, const struct export_message *message,
			    const struct flow_template *template, gale_bytes set);

// sampling.c

struct sampling_rate sampling_in_record(const struct record_reader *reader);
void sampling_learn(struct flow_decoder *decoder, struct export_session *session,
		    const struct record_reader *options);
// The rate that the exporter has announced for a record, if it has.
struct sampling_rate sampling_announced(const struct export_message *message,
					const struct record_reader *reader);
// Whether the record or its session shows that there is a rate to know.
bool sampling_is_expected(const struct export_session *session, const struct record_reader *reader);
// The time until which a set should wait for its rate. It is INT64_MIN if there is no need.
int64_t sampling_awaited(const struct flow_decoder *decoder, const struct export_message *message,
			 const struct flow_template *template, gale_bytes set);

// Whether the records of a set, which the reader is at the start of, may differ in their rates.
bool sampling_may_vary(const struct export_session *session, const struct record_reader *reader);

// The rate to scale by, given the one that the exporter sent or {0}.
static inline struct sampling_rate sampling_choose(const struct flow_exporter *exporter,
						   struct sampling_rate sent)
{
	if (exporter->override_rate || !sent.size)
		return (struct sampling_rate){
			exporter->override_rate ?: exporter->default_rate ?: 1, 1
		};
	return sent;
}

// waiting.c

// How long to allow for datagrams that overtake each other. Windows are still open after it.
static inline int64_t waiting_for_reordering(const struct flow_decoder *decoder)
{
	return MIN(GALE_SECOND, decoder->settings->lateness / 2);
}

// Keeps a copy of a set until there is news for its session, or until `due`. False if it cannot.
bool waiting_add(struct flow_decoder *decoder, const struct export_message *message,
		 uint16_t template_id, gale_bytes set, int64_t due);
void waiting_attend(struct flow_decoder *decoder, struct export_session *session, int64_t due);
void waiting_retry(struct flow_decoder *decoder, struct export_session *session);
void waiting_follow_holes(struct flow_decoder *decoder, struct export_session *session);
// Counts the sets of one template, or of ANY_TEMPLATE, as lost.
enum { ANY_TEMPLATE = 0 };
void waiting_give_up(struct flow_decoder *decoder, struct export_session *session,
		     uint16_t template_id);
void waiting_forget(struct flow_decoder *decoder, struct export_session *session);
// Marks the windows as lossy that close at this watermark without data that still waits.
void waiting_report_overdue(struct flow_decoder *decoder, int64_t watermark);
bool waiting_work(struct flow_decoder *decoder);

// Does a small piece of the work that time or a datagram has made due, which may append flows.
// Returns false if there was none.
static inline bool decoder_resume(struct flow_decoder *decoder)
{
	return (decoder->now >= decoder->due || decoder->ending ||
		!STAILQ_EMPTY(&decoder->retried)) &&
	       waiting_work(decoder);
}

// running.c

// Turns the counts of a record that are running totals into what was added since the flow's last
// record, and moves `first` up to that record's end.
void running_subtract(struct flow_decoder *decoder, const struct export_session *session,
		      const struct record_reader *reader, struct flow_row *flow,
		      uint64_t counts[4]);
gale_table *running_table(struct flow_decoder *decoder, unsigned generation);
