// SPDX-License-Identifier: BSD-3-Clause
// Implements store.h. Templates are saved as they were sent, and compiled again when loaded.
#include "store.h"

#include <gale/memory.h>
#include <gale/state.h>
#include <gale/task.h>

// Raise this with any change to a struct that is saved as it is.
enum { STORE_VERSION = 2 };

struct saved_item {
	enum {
		ITEM_SESSION, // `bytes` is its struct session_memory, and `times.arrival` when it
			      // was heard
		ITEM_TEMPLATE, // `number` is 1 for one of options
		ITEM_RATES,
		ITEM_WAITING, // `number` is the id of its template
		ITEM_RUNNING, // `number` is the generation, and `bytes` the key and the totals
		ITEM_PARTIAL,
	} kind;
	uint32_t number;
	struct session_key session;
	struct message_times times;
	gale_bytes bytes;
};

struct saved_running {
	struct running_key key;
	struct running_totals totals;
};

enum { STAGE_SESSIONS, STAGE_OLDER_TOTALS, STAGE_RECENT_TOTALS, STAGE_PARTIALS, STAGES };

// These describe the next item of a stage, or return false at its end.

static bool next_of_sessions(struct collector_store *store, struct saved_item *item)
{
	const struct export_session *session = store->session;
	if (session && store->index < session->template_count) {
		const struct flow_template *template = session->templates[store->index++];
		*item = (struct saved_item){ ITEM_TEMPLATE, template->options,
					     .bytes = template->definition };
	} else if (session && store->index++ == session->template_count && session->rate_count) {
		*item = (struct saved_item){
			ITEM_RATES, .bytes = { (const uint8_t *)session->rates,
					       session->rate_count * sizeof *session->rates }
		};
	} else if (session && store->set) {
		const struct waiting_set *set = store->set;
		*item = (struct saved_item){ ITEM_WAITING, set->template_id, .times = set->times,
					     .bytes = { set->bytes, set->size } };
		store->set = STAILQ_NEXT(set, link);
	} else {
		session = store->session =
			gale_table_next(store->decoder->sessions, &store->cursor);
		if (!session)
			return false;
		*item = (struct saved_item){
			ITEM_SESSION, .times.arrival = session->exporter->heard,
			.bytes = { (const uint8_t *)&session->kept, sizeof session->kept }
		};
		store->index = 0;
		store->set = STAILQ_FIRST(&session->waiting);
	}
	item->session = session->key;
	return true;
}

static bool next_of_totals(struct collector_store *store, struct saved_item *item)
{
	const unsigned generation = store->stage == STAGE_OLDER_TOTALS;
	const gale_table *table = store->decoder->running[generation];
	const struct running_totals *totals = table ? gale_table_next(table, &store->cursor) : NULL;
	if (!totals)
		return false;
	struct saved_running *saved = gale_scratch(store->decoder->account.task, sizeof *saved);
	memcpy(&saved->key, gale_table_key(table, totals), sizeof saved->key);
	saved->totals = *totals;
	*item = (struct saved_item){ ITEM_RUNNING, generation,
				     .bytes = { (const uint8_t *)saved, sizeof *saved } };
	return true;
}

static bool next_of_partials(struct collector_store *store, struct saved_item *item)
{
	if (store->index == store->reassembly->count)
		return false;
	const struct partial_datagram *partial = store->reassembly->partials[store->index++];
	*item = (struct saved_item){ ITEM_PARTIAL,
				     .bytes = { (const uint8_t *)partial, sizeof *partial } };
	return true;
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct collector_store *store = argument;
	while (!gale_out_blocked(out) && !gale_should_yield(task)) {
		struct saved_item item;
		if (store->stage == STAGE_SESSIONS   ? next_of_sessions(store, &item)
		    : store->stage == STAGE_PARTIALS ? next_of_partials(store, &item)
						     : next_of_totals(store, &item)) {
			GALE_EMIT(out, GALE_UNANCHORED, item);
			continue;
		}
		*store = (struct collector_store){ store->decoder, store->reassembly,
						   (store->stage + 1) % STAGES };
		if (store->stage == STAGE_SESSIONS)
			return GALE_DONE;
	}
	return GALE_BUSY;
}

static void load_running(struct flow_decoder *decoder, const struct saved_item *item)
{
	const struct saved_running saved = GALE_LOAD(struct saved_running, item->bytes.data);
	void *totals;
	if (gale_table_add(running_table(decoder, item->number), &saved.key, sizeof saved.key, 1,
			   &totals))
		*(struct running_totals *)totals = saved.totals;
}

static void load_rates(struct flow_decoder *decoder, struct export_session *session,
		       gale_bytes bytes)
{
	for (size_t at = 0; at < bytes.size; at += sizeof(struct scoped_rate)) {
		const struct scoped_rate saved = GALE_LOAD(struct scoped_rate, bytes.data + at);
		struct scoped_rate *entry =
			session_add_rate(decoder, session, saved.scope, saved.id);
		if (entry)
			*entry = saved;
		session->exporter->has_interface_rates |= saved.scope == SCOPE_INTERFACE;
	}
}

static void load_into_session(struct flow_decoder *decoder, const struct saved_item *item)
{
	if (item->kind == ITEM_SESSION) {
		decoder->now = MAX(decoder->now, item->times.arrival);
		decoder->watermark = MAX(decoder->now - decoder->settings->lateness, 0);
	}
	struct export_session *session = session_for(decoder, item->session);
	if (!session)
		return;
	struct flow_template *template;
	if (item->kind == ITEM_SESSION) {
		memcpy(&session->kept, item->bytes.data, sizeof session->kept);
		waiting_attend(decoder, session, INT64_MIN);
	} else if (item->kind == ITEM_RATES) {
		load_rates(decoder, session, item->bytes);
	} else if (item->kind == ITEM_WAITING) {
		if (!waiting_add(decoder, &(struct export_message){ session, item->times },
				 item->number, item->bytes, INT64_MIN))
			decoder_count(decoder, session->exporter, COUNT_NO_TEMPLATE, 1,
				      item->times.arrival);
	} else if (template_compile(item->bytes, item->session.version == IPFIX, item->number,
				    &template)) {
		session_add_template(decoder, session, template);
	}
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)task;
	struct collector_store *store = argument;
	struct udp_reassembly *reassembly = store->reassembly;
	for (const struct saved_item *item = rows; count--; item++) {
		if (item->kind == ITEM_PARTIAL)
			reassembly->partials[reassembly->count++] =
				memcpy(gale_alloc(1, item->bytes.size), item->bytes.data,
				       item->bytes.size);
		else if (item->kind == ITEM_RUNNING)
			load_running(store->decoder, item);
		else
			load_into_session(store->decoder, item);
	}
	return true;
}

void store_keep(struct collector_store *store, gale_task *task)
{
	gale_keep(task, (gale_store){
				"exporters",
				.schema = GALE_FIELDS(struct saved_item, bytes),
				.opaque_size = offsetof(struct saved_item, bytes),
				.version = STORE_VERSION,
				.routing = GALE_TO_ANY,
				.save = save,
				.load = load,
				.argument = store,
			});
}
