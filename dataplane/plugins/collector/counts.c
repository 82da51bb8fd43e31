// SPDX-License-Identifier: BSD-3-Clause
// Shows the collector's counts in the statistics, and warns of those that need attention.
#include <gale/loss.h>
#include <gale/memory.h>
#include <gale/task.h>
#include <gale/value.h>

#include "decoder.h"

// A warning follows the address of the exporter that first caused it.
static const struct count_kind {
	const char *name, *warning;
} kinds[COUNTS] = {
	[COUNT_DATAGRAMS] = { "datagrams" },
	[COUNT_RECORDS] = { "records" },
	[COUNT_PACKETS] = { "packets" },
	[COUNT_BYTES] = { "bytes" },
	[COUNT_EMPTY] = { "empty_records" },
	[COUNT_NO_COUNTS] = { "no_counts", "sent records without a standard element for bytes or "
					   "packets, which give no rows" },
	[COUNT_NON_IP] = { "non_ip_records" },
	[COUNT_OUT_OF_ORDER] = { "out_of_order" },
	[COUNT_DUPLICATES] = { "duplicates", "sent a datagram that had arrived before, with the "
					     "same sequence number, and it counts only once" },
	[COUNT_RESTARTS] = { "restarts" },
	[COUNT_WRONG_CLOCK] = { "wrong_clock", "has a wrong clock, so its times are corrected by "
					       "when its datagrams arrive" },
	[COUNT_OVERDUE] = { "overdue_records",
			    "sent a record that began more than `lateness` ago, and the older part "
			    "counts in the oldest open window; set lateness above the exporter's "
			    "active timeout" },
	[COUNT_NOT_ALLOWED] = { "not_allowed", "is not in `allow`, so it is ignored" },
	[COUNT_UNKNOWN_VERSION] = { "unknown_version", "sent a datagram that is not NetFlow v5 or "
						       "v9, IPFIX or sFlow v5" },
	[COUNT_BAD_TEMPLATE] = { "bad_template", "sent a malformed template" },
	[COUNT_TOO_MANY_TEMPLATES] = { "too_many_templates",
				       "has more templates or samplers than are kept for one "
				       "exporter, or than --memory has room for" },
	[COUNT_TRUNCATED] = { "truncated", "sent a datagram that is cut short" },
	[COUNT_BAD_SET] = { "bad_set", "sent a set whose length does not fit its datagram" },
	[COUNT_BAD_RECORD] = { "bad_record", "sent a malformed record" },
	[COUNT_TOO_LARGE] = { "too_large", "sent a record with impossibly large counts" },
	[COUNT_NO_TEMPLATE] = { "no_template", "sent data whose template did not come in time" },
	[COUNT_UNSCALED] = { "unscaled_records",
			     "samples, but did not send its rate in time, so some of its records "
			     "are not scaled; give the rate with `sampling`" },
	[COUNT_TOO_MANY_EXPORTERS] = { "too_many_exporters",
				       "is ignored, since max_exporters or --memory is used up" },
	[COUNT_LOST_RECORDS] = { "lost_records", "sent records that did not arrive" },
	[COUNT_LOST_DATAGRAMS] = { "lost_datagrams", "sent datagrams that did not arrive" },
	[COUNT_LOST_SAMPLES] = { "lost_samples", "had to drop samples" },
	[COUNT_LOST_FRAGMENTS] = { "lost_fragments",
				   "sent a datagram of which the capture lacks a fragment" },
	[COUNT_DROPPED_RECORDS] = { "dropped_records" },
	[COUNT_DROPPED_DATAGRAMS] = { "dropped_datagrams" },
	[COUNT_DROPPED] = { "dropped" },
};

static const struct count_loss {
	const char *unit, *cause;
} losses[COUNTS] = {
	[COUNT_TRUNCATED] = { "datagram", "cut short" },
	[COUNT_BAD_SET] = { "datagram", "malformed" },
	[COUNT_BAD_RECORD] = { "record", "malformed" },
	[COUNT_TOO_LARGE] = { "record", "malformed" },
	[COUNT_NO_TEMPLATE] = { "set", "had no template" },
	[COUNT_TOO_MANY_EXPORTERS] = { "datagram", "beyond max_exporters" },
	[COUNT_LOST_RECORDS] = { "record", "did not arrive" },
	[COUNT_LOST_DATAGRAMS] = { "datagram", "did not arrive" },
	[COUNT_LOST_SAMPLES] = { "sample", "dropped by the exporter" },
	[COUNT_LOST_FRAGMENTS] = { "datagram", "lacked a fragment" },
};

static gale_counter *counter_of(gale_task *task, enum collector_count count)
{
	const char *name = kinds[count].name;
	if (losses[count].cause)
		return gale_loss_new(task, name, losses[count].unit, losses[count].cause);
	if (count == COUNT_DROPPED)
		return gale_counter_make(task,
					 (gale_counter_spec){ name, .subject = GALE_OF_PACKETS });
	return gale_counter_new(task, name);
}

void counts_open(struct flow_decoder *decoder)
{
	for (enum collector_count count = 0; count < COUNTS; count++)
		decoder->counts.counters[count] = counter_of(decoder->account.task, count);
}

static void warn(const struct flow_decoder *decoder, enum collector_count count)
{
	gale_task *task = decoder->account.task;
	if (count == COUNT_DROPPED)
		gale_warn(task, "the socket's buffer was full, so datagrams were dropped; the rows "
				"of those times are lossy");
	else if (kinds[count].warning)
		gale_warn(task, "%s %s (counted as %s)",
			  gale_show(GALE_IP, &decoder->first_causes[count]).text,
			  kinds[count].warning, kinds[count].name);
}

static void publish_exporter(struct flow_decoder *decoder, struct flow_exporter *exporter)
{
	// Counters cannot be removed, and each is in every snapshot.
	enum { MAX_NAMED_EXPORTERS = 256 };
	struct collector_counts *counts = &exporter->counts;
	if (!exporter->named && decoder->named_exporters == MAX_NAMED_EXPORTERS)
		return;
	decoder->named_exporters += !exporter->named;
	exporter->named = true;
	for (enum collector_count count = 0; count < COUNTS; count++) {
		if (counts->values[count] == 0)
			continue;
		if (!counts->counters[count]) {
			GALE_AUTO_FREE char *name = gale_sprintf(
				"exporter.%s.%s", gale_show(GALE_IP, &exporter->address).text,
				kinds[count].name);
			counts->counters[count] = gale_counter_new(decoder->account.task, name);
		}
		gale_count(counts->counters[count], counts->values[count]);
		counts->values[count] = 0;
	}
}

void counts_publish(struct flow_decoder *decoder)
{
	struct collector_counts *counts = &decoder->counts;
	for (enum collector_count count = 0; count < COUNTS; count++) {
		if (counts->values[count] && !gale_counter_get(counts->counters[count]))
			warn(decoder, count);
		gale_counter_set(counts->counters[count], counts->values[count]);
	}
	for (struct flow_exporter *exporter; (exporter = LIST_FIRST(&decoder->unpublished));) {
		LIST_REMOVE(exporter, unpublished_link);
		exporter->unpublished = false;
		publish_exporter(decoder, exporter);
	}
}
