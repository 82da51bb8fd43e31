// SPDX-License-Identifier: BSD-3-Clause
// Some exporters send a flow's counts since its start in each of its records. The last counts are
// remembered here, by the flow's key and start, so that nothing is counted twice.
#include <gale/memory.h>

#include "decoder.h"

// Flows are forgotten a generation at a time. One that has a record in each is never forgotten.
#define GENERATION_LENGTH (3600 * GALE_SECOND)
enum { GENERATION_FLOWS = 1 << 20 };

gale_table *running_table(struct flow_decoder *decoder, unsigned generation)
{
	if (!decoder->running[generation])
		decoder->running[generation] =
			gale_table_new_on(&decoder->account, sizeof(struct running_key),
					  sizeof(struct running_totals));
	return decoder->running[generation];
}

static void age(struct flow_decoder *decoder, bool full)
{
	if (decoder->running_retired) {
		if (gale_table_dismantle(decoder->running_retired))
			decoder->running_retired = NULL;
	} else if (!decoder->running_since) {
		decoder->running_since = decoder->now;
	} else if (full || decoder->now - decoder->running_since >= GENERATION_LENGTH) {
		decoder->running_retired = decoder->running[1];
		decoder->running[1] = decoder->running[0];
		decoder->running[0] = NULL;
		decoder->running_since = decoder->now;
	}
}

// A generation takes at most an eighth of the budget.
static bool is_full(struct flow_decoder *decoder)
{
	const size_t count = gale_table_count(running_table(decoder, 0)),
		     each = sizeof(struct running_key) + sizeof(struct running_totals);
	gale_task *task = decoder->account.task;
	return count >= GENERATION_FLOWS || (task && count * each >= gale_budget(task) / 8);
}

void running_subtract(struct flow_decoder *decoder, const struct export_session *session,
		      const struct record_reader *reader, struct flow_row *flow, uint64_t counts[4])
{
	// Without a start, the records of one flow cannot be told from those of successive flows.
	const enum value_form start = reader->template->forms[SLOT_FIRST];
	if (start == FORM_PLAIN || start == FORM_BEFORE_EXPORT)
		return;
	age(decoder, is_full(decoder));
	const struct running_key key = {
		.session = session->key,
		.src = flow->src,
		.dst = flow->dst,
		.first = record_number(reader, SLOT_FIRST),
		.sport = flow->sport | flow->icmp_type << 8 | flow->icmp_code,
		.dport = flow->dport,
		.proto = flow->proto,
		.vlan = flow->vlan,
		.in_interface = flow->in_interface,
		.direction = flow->egress,
	};
	void *value, *older;
	gale_table_find(running_table(decoder, 1), &key, sizeof key, 1, &older);
	gale_table_add(running_table(decoder, 0), &key, sizeof key, 1, &value);
	struct running_totals *totals = value ?: older;
	if (!totals)
		return;
	if (older && !totals->last)
		*totals = *(const struct running_totals *)older;
	for (unsigned i = 0; i < GALE_COUNT(totals->counts); i++) {
		if (reader->template->forms[SLOT_BYTES + i] != FORM_TOTAL)
			continue;
		// A smaller total is that of a record that was overtaken, and has been counted.
		const uint64_t total = MAX(counts[i], totals->counts[i]);
		counts[i] = total - totals->counts[i];
		totals->counts[i] = total;
	}
	flow->first.ns = MIN(MAX(flow->first.ns, totals->last), flow->last.ns);
	totals->last = MAX(totals->last, flow->last.ns);
}
