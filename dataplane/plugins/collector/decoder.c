// SPDX-License-Identifier: BSD-3-Clause
// What all formats share: who may send, the exporter's clock, sequence numbers, counts and loss.
#include "decoder.h"

#include <stdlib.h>

#include <gale/memory.h>
#include <gale/time.h>

// Each different gap is a message to every bolt, so gaps are rounded to this.
#define LOSS_STEP (100 * GALE_MILLISECOND)
// With this limit, a few bad records cannot make the sum of a key overflow.
#define MAX_FLOW_COUNT (UINT64_C(1) << 48)
// Most headers have whole seconds, so a correction that is off by less than this is left alone.
#define CLOCK_JITTER (2 * GALE_SECOND)
// Records that follow a silence are a burst for this long, and are moved together by at most this.
#define BURST_SILENCE (5 * GALE_SECOND)
#define BURST_LENGTH (10 * GALE_SECOND)
#define MAX_BURST_SHIFT (120 * GALE_SECOND)
#define SHORT_RECORD (10 * GALE_SECOND)

void decoder_init(struct flow_decoder *decoder, const struct decoder_settings *settings,
		  gale_task *task)
{
	*decoder = (struct flow_decoder){
		.settings = settings,
		.account = { task },
		.details = true,
		.watermark = INT64_MIN,
		.by_age = TAILQ_HEAD_INITIALIZER(decoder->by_age),
		.v5_template = netflow_v5_template(),
		.delay = -1,
		.earliest = INT64_MAX,
		.due = INT64_MAX,
		.retried = STAILQ_HEAD_INITIALIZER(decoder->retried),
	};
	decoder->exporters =
		gale_table_new_on(&decoder->account, sizeof(gale_ip), sizeof(struct flow_exporter));
	decoder->sessions = gale_table_new_on(&decoder->account, sizeof(struct session_key),
					      sizeof(struct export_session));
}

void decoder_free(struct flow_decoder *decoder)
{
	for (struct waiting_set *set; (set = STAILQ_FIRST(&decoder->retried)); free(set))
		STAILQ_REMOVE_HEAD(&decoder->retried, link);
	exporters_free(decoder);
	gale_table_free(decoder->exporters);
	gale_table_free(decoder->sessions);
	gale_table_free(decoder->running[0]);
	gale_table_free(decoder->running[1]);
	gale_table_free(decoder->running_retired);
	free(decoder->v5_template);
	free(decoder->flows);
}

struct flow_row *decoder_room(struct flow_decoder *decoder, size_t count)
{
	if (decoder->flow_capacity - decoder->flow_count <= count) {
		decoder->flow_capacity = 2 * (decoder->flow_count + count + 1);
		decoder->flows = gale_resize(decoder->flows, decoder->flow_capacity,
					     sizeof(struct flow_row));
	}
	return &decoder->flows[decoder->flow_count];
}

void decoder_report_loss(const struct flow_decoder *decoder, int64_t from, int64_t to)
{
	// What was lost would have counted in a window that is still open.
	from = MAX(MAX(from, decoder->watermark), 0);
	to = MAX(from, to);
	if (decoder->account.task)
		gale_report_gap_ns(decoder->account.task, GALE_GAP_LOST, from - from % LOSS_STEP,
				   to - to % LOSS_STEP + LOSS_STEP);
}

static void add(struct flow_decoder *decoder, struct flow_exporter *exporter, const gale_ip *cause,
		enum collector_count count, uint64_t amount)
{
	if (decoder->counts.values[count] == 0)
		decoder->first_causes[count] = *cause;
	decoder->counts.values[count] += amount;
	if (!exporter)
		return;
	exporter->counts.values[count] += amount;
	if (!exporter->unpublished)
		LIST_INSERT_HEAD(&decoder->unpublished, exporter, unpublished_link);
	exporter->unpublished = true;
}

// Lost records are taken to be no older than the oldest that has arrived.
static void report_missed(const struct flow_decoder *decoder, int64_t delay, int64_t from,
			  int64_t to)
{
	decoder_report_loss(decoder, from - (delay < 0 ? decoder->settings->lateness : delay), to);
}

void decoder_count(struct flow_decoder *decoder, struct flow_exporter *exporter,
		   enum collector_count count, uint64_t amount, int64_t since)
{
	add(decoder, exporter, &exporter->address, count, amount);
	if (count >= COUNT_TRUNCATED)
		report_missed(decoder, exporter->delay, since, decoder->now);
}

// Junk from a stranger is no loss.
void decoder_count_sender(struct flow_decoder *decoder, const gale_ip *sender,
			  enum collector_count count)
{
	struct flow_exporter *exporter = exporter_find(decoder, sender);
	add(decoder, exporter, sender, count, 1);
	if (exporter ? count >= COUNT_TRUNCATED : count >= COUNT_TOO_MANY_EXPORTERS)
		report_missed(decoder, exporter ? exporter->delay : decoder->delay, decoder->now,
			      decoder->now);
}

void decoder_count_drops(struct flow_decoder *decoder, uint64_t datagrams, int64_t from, int64_t to)
{
	decoder->counts.values[COUNT_DROPPED] += datagrams;
	if (from - decoder->drops.to > 60 * GALE_SECOND)
		decoder->drops = (struct socket_drops){ .from = from };
	decoder->drops.to = to;
	decoder->drops.unexplained += datagrams;
	report_missed(decoder, decoder->delay, from, to);
}

bool flow_scale(struct flow_decoder *decoder, struct flow_exporter *exporter, struct flow_row *flow,
		struct sampling_rate rate)
{
	__extension__ typedef unsigned __int128 wide;
	wide bytes = (wide)flow->bytes * rate.population,
	     packets = (wide)flow->packets * rate.population;
	flow->sampled = rate.population > rate.size;
	flow->sampling_rate = rate.population;
	if (rate.size > 1) {
		bytes = (bytes + rate.size / 2) / rate.size;
		packets = (packets + rate.size / 2) / rate.size;
		flow->sampling_rate = ((uint64_t)rate.population + rate.size / 2) / rate.size;
	}
	flow->bytes = bytes;
	flow->packets = packets;
	if ((bytes | packets) && (bytes | packets) < MAX_FLOW_COUNT)
		return true;
	decoder_count(decoder, exporter, bytes | packets ? COUNT_TOO_LARGE : COUNT_EMPTY, 1,
		      decoder->now);
	return false;
}

// Some exporters send all that has ended only once a minute. Those records keep their distances in
// time, since they would look like a flood if each were shifted to the oldest open window. Returns
// true if the last `count` flows were moved.
static bool shift_burst(struct flow_decoder *decoder, struct export_burst *burst, int64_t arrival,
			size_t count)
{
	if (llabs(arrival - burst->latest) >= BURST_SILENCE)
		*burst = (struct export_burst){ .began = arrival };
	burst->latest = arrival;
	if (arrival - burst->began >= BURST_LENGTH)
		return false;
	struct flow_row *flows = decoder->flows + decoder->flow_count - count;
	for (size_t i = 0; i < count; i++) {
		// The start of a long record would only delay the others.
		const int64_t first = flows[i].first.ns, last = flows[i].last.ns;
		const int64_t overdue =
			decoder->watermark - (last - first > SHORT_RECORD ? last : first);
		burst->shift = MAX(burst->shift, MIN(overdue, MAX_BURST_SHIFT));
	}
	for (size_t i = 0; i < count; i++)
		flows[i].time.ns = MAX(flows[i].time.ns, flows[i].first.ns + burst->shift);
	return burst->shift > 0;
}

void decoder_note_flows(struct flow_decoder *decoder, const struct export_message *message,
			size_t count, const struct flow_summary *summary)
{
	if (count == 0)
		return;
	struct flow_exporter *exporter = message->session->exporter;
	const gale_ip *address = &exporter->address;
	add(decoder, exporter, address, COUNT_RECORDS, count);
	add(decoder, exporter, address, COUNT_PACKETS, summary->packets);
	add(decoder, exporter, address, COUNT_BYTES, summary->bytes);
	if (summary->overdue && decoder->folds)
		add(decoder, exporter, address, COUNT_OVERDUE, summary->overdue);
	const int64_t delay = MAX(message->times.arrival - summary->first, 0);
	exporter->delay = MAX(exporter->delay, MIN(delay, decoder->settings->lateness));
	decoder->delay = MAX(decoder->delay, exporter->delay);
	decoder->earliest = MIN(decoder->earliest, summary->first);

	const bool shifted = decoder->windowed && !decoder->folds &&
			     shift_burst(decoder, &exporter->burst, message->times.arrival, count);
	const bool alone = count == decoder->flow_count;
	decoder->span.first = MIN(summary->first, alone ? INT64_MAX : decoder->span.first);
	decoder->span.last =
		MAX(MAX(summary->last, decoder->watermark), alone ? 0 : decoder->span.last);
	decoder->span.overdue = shifted || summary->overdue || (!alone && decoder->span.overdue);
}

bool message_begin(struct flow_decoder *decoder, struct export_message *message,
		   struct session_key key, struct message_times times, uint32_t number,
		   gale_bytes bytes)
{
	struct export_session *session = session_for(decoder, key);
	if (!session) {
		decoder_count_sender(decoder, &key.exporter, COUNT_TOO_MANY_EXPORTERS);
		return false;
	}
	if (duplicates_see(&session->kept.recent, number, bytes) && !session->kept.sequence.stuck) {
		add(decoder, session->exporter, &key.exporter, COUNT_DUPLICATES, 1);
		return false;
	}
	add(decoder, session->exporter, &key.exporter, COUNT_DATAGRAMS, 1);
	int64_t *correction = &session->kept.correction;
	const int64_t skew = times.arrival - times.exported;
	if (llabs(skew - *correction) > (*correction ? CLOCK_JITTER : decoder->settings->max_skew))
		*correction = llabs(skew) > decoder->settings->max_skew ? skew : 0;
	if (*correction)
		add(decoder, session->exporter, &key.exporter, COUNT_WRONG_CLOCK, 1);
	times.correction = *correction;
	*message = (struct export_message){
		.session = session,
		.times = times,
		.sequence = { .number = number,
			      .uptime = times.uptime,
			      .boot = times.exported / GALE_MILLISECOND - times.uptime,
			      .ipfix = key.version == IPFIX,
			      .arrival = times.arrival },
	};
	// The new templates may be lost or overtaken, and the old ones would then misread the data.
	if (sequence_shows_restart(&session->kept.sequence, &message->sequence)) {
		session_forget_templates(decoder, session);
		session->kept.boot_ms = 0;
	}
	return true;
}

void message_end(struct flow_decoder *decoder, struct export_message *message)
{
	struct export_session *session = message->session;
	const enum sequence_event event = sequence_see(&session->kept.sequence, &message->sequence);
	if (event != SEQUENCE_IN_ORDER)
		add(decoder, session->exporter, &session->key.exporter,
		    event == SEQUENCE_RESTART ? COUNT_RESTARTS : COUNT_OUT_OF_ORDER, 1);
	if (session->kept.sequence.hole_count)
		waiting_follow_holes(decoder, session);
}

bool decoder_recognises(gale_bytes bytes)
{
	enum { SFLOW_VERSION = 5 };
	if (bytes.size < sizeof(uint32_t))
		return false;
	const uint16_t version = gale_load_be16(bytes.data);
	return version == NETFLOW_V5 || version == NETFLOW_V9 || version == IPFIX ||
	       gale_load_be32(bytes.data) == SFLOW_VERSION;
}

static bool is_allowed(const struct flow_decoder *decoder, const gale_ip *sender)
{
	uint32_t found = 0;
	if (decoder->settings->allowed)
		gale_prefix_map_find(decoder->settings->allowed, sender, sizeof *sender, 1, &found);
	return found != GALE_NO_PREFIX;
}

void decoder_read(struct flow_decoder *decoder, const struct export_datagram *datagram)
{
	const enum collector_count fault =
		!is_allowed(decoder, &datagram->sender)         ? COUNT_NOT_ALLOWED
		: !decoder_recognises(datagram->bytes)          ? COUNT_UNKNOWN_VERSION
		: gale_load_be16(datagram->bytes.data) == SFLOW ? sflow_read(decoder, datagram)
								: netflow_read(decoder, datagram);
	if (fault != COUNT_DATAGRAMS)
		decoder_count_sender(decoder, &datagram->sender, fault);
}
