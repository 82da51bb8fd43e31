// SPDX-License-Identifier: BSD-3-Clause
// Keeps exporters, their sessions, and the templates and rates of those, all within bounds. An
// exporter that reaches a bound displaces only what it sent itself.
#include <gale/memory.h>

#include "decoder.h"

// At max_exporters, one that has been silent for this long makes room for a new one.
#define EXPORTER_SILENCE (600 * GALE_SECOND)

void session_forget_templates(struct flow_decoder *decoder, struct export_session *session)
{
	waiting_give_up(decoder, session, ANY_TEMPLATE);
	for (unsigned i = 0; i < session->template_count; i++) {
		gale_refund(&decoder->account, template_memory(session->templates[i]));
		free(session->templates[i]);
	}
	free(session->templates);
	session->templates = NULL;
	session->exporter->template_count -= session->template_count;
	session->template_count = 0;
}

static void session_free(struct flow_decoder *decoder, struct export_session *session)
{
	struct flow_exporter *exporter = session->exporter;
	waiting_forget(decoder, session);
	session_forget_templates(decoder, session);
	gale_refund(&decoder->account, session->rate_count * sizeof *session->rates);
	free(session->rates);
	exporter->rate_count -= session->rate_count;
	exporter->session_count--;
	TAILQ_REMOVE(&exporter->sessions, session, link);
	gale_table_remove(decoder->sessions, session);
	if (decoder->last_session == session)
		decoder->last_session = NULL;
}

static void exporter_free(struct flow_decoder *decoder, struct flow_exporter *exporter)
{
	while (!TAILQ_EMPTY(&exporter->sessions))
		session_free(decoder, TAILQ_FIRST(&exporter->sessions));
	if (exporter->unpublished)
		LIST_REMOVE(exporter, unpublished_link);
	TAILQ_REMOVE(&decoder->by_age, exporter, link);
	gale_table_remove(decoder->exporters, exporter);
}

void exporters_free(struct flow_decoder *decoder)
{
	// With a checkpoint, what waits is not lost.
	for (struct export_session *session; (session = LIST_FIRST(&decoder->pending));) {
		for (struct waiting_set *set; (set = STAILQ_FIRST(&session->waiting)); free(set))
			STAILQ_REMOVE_HEAD(&session->waiting, link);
		session->kept.sequence.hole_count = 0;
		waiting_forget(decoder, session);
	}
	while (!TAILQ_EMPTY(&decoder->by_age))
		exporter_free(decoder, TAILQ_FIRST(&decoder->by_age));
}

struct flow_exporter *exporter_find(const struct flow_decoder *decoder, const gale_ip *address)
{
	void *exporter;
	gale_table_find(decoder->exporters, address, sizeof *address, 1, &exporter);
	return exporter;
}

static uint32_t configured_rate(const struct configured_rates *rates, const gale_ip *address)
{
	uint32_t found = GALE_NO_PREFIX;
	if (rates->map)
		gale_prefix_map_find(rates->map, address, sizeof *address, 1, &found);
	return found == GALE_NO_PREFIX ? rates->others : rates->rates[found];
}

static struct flow_exporter *exporter_new(struct flow_decoder *decoder, const gale_ip *address)
{
	if (gale_table_count(decoder->exporters) >= (size_t)decoder->settings->max_exporters) {
		struct flow_exporter *oldest = TAILQ_FIRST(&decoder->by_age);
		if (decoder->now - oldest->heard < EXPORTER_SILENCE)
			return NULL;
		exporter_free(decoder, oldest);
	}
	void *value;
	if (!gale_table_add(decoder->exporters, address, sizeof *address, 1, &value))
		return NULL;
	struct flow_exporter *exporter = value;
	*exporter = (struct flow_exporter){
		.address = *address,
		.heard = decoder->now,
		.sessions = TAILQ_HEAD_INITIALIZER(exporter->sessions),
		.default_rate = configured_rate(&decoder->settings->defaults, address),
		.override_rate = configured_rate(&decoder->settings->overrides, address),
		.delay = -1,
	};
	TAILQ_INSERT_TAIL(&decoder->by_age, exporter, link);
	return exporter;
}

static struct export_session *session_new(struct flow_decoder *decoder,
					  const struct session_key *key)
{
	struct flow_exporter *exporter =
		exporter_find(decoder, &key->exporter) ?: exporter_new(decoder, &key->exporter);
	if (exporter && exporter->session_count == MAX_SESSIONS)
		session_free(decoder, TAILQ_FIRST(&exporter->sessions));
	void *value;
	if (!exporter || !gale_table_add(decoder->sessions, key, sizeof *key, 1, &value))
		return NULL;
	struct export_session *session = value;
	*session = (struct export_session){
		.key = *key,
		.exporter = exporter,
		.kept.first_arrival = decoder->now,
		.waiting = STAILQ_HEAD_INITIALIZER(session->waiting),
		.waiting_due = INT64_MAX,
	};
	TAILQ_INSERT_TAIL(&exporter->sessions, session, link);
	exporter->session_count++;
	return session;
}

struct export_session *session_for(struct flow_decoder *decoder, struct session_key key)
{
	struct export_session *session = decoder->last_session;
	if (!session || memcmp(&session->key, &key, sizeof key) != 0) {
		void *found;
		gale_table_find(decoder->sessions, &key, sizeof key, 1, &found);
		session = decoder->last_session = found ?: session_new(decoder, &key);
		if (!session)
			return NULL;
		TAILQ_REMOVE(&session->exporter->sessions, session, link);
		TAILQ_INSERT_TAIL(&session->exporter->sessions, session, link);
		TAILQ_REMOVE(&decoder->by_age, session->exporter, link);
		TAILQ_INSERT_TAIL(&decoder->by_age, session->exporter, link);
	}
	session->exporter->heard = decoder->now;
	return session;
}

// Each restart of an exporter may leave a session behind, so its older sessions make room.
static bool make_room(struct flow_decoder *decoder, struct export_session *session,
		      const unsigned *count, unsigned limit, size_t bytes)
{
	struct export_session *oldest;
	while (*count >= limit && (oldest = TAILQ_FIRST(&session->exporter->sessions)) != session)
		session_free(decoder, oldest);
	if (*count < limit && gale_charge(&decoder->account, bytes))
		return true;
	decoder_count(decoder, session->exporter, COUNT_TOO_MANY_TEMPLATES, 1, decoder->now);
	return false;
}

// Opens a place for one more item in an array.
static void *with_gap(void *array, unsigned count, unsigned at, size_t size)
{
	char *items = gale_grow(array, count, size);
	memmove(items + (at + 1) * size, items + at * size, (count - at) * size);
	return items;
}

// The index of the template, or of the place where it belongs.
static unsigned template_index(const struct export_session *session, uint16_t id)
{
	unsigned low = 0;
	for (unsigned high = session->template_count; low < high;) {
		const unsigned middle = (low + high) / 2;
		if (session->templates[middle]->id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct flow_template *session_template(const struct export_session *session, uint16_t id)
{
	const unsigned at = template_index(session, id);
	return at < session->template_count && session->templates[at]->id == id
		       ? session->templates[at]
		       : NULL;
}

void session_add_template(struct flow_decoder *decoder, struct export_session *session,
			  struct flow_template *template)
{
	const unsigned at = template_index(session, template->id);
	if (session_template(session, template->id)) {
		// Data that waits for its sampling rate has the old layout.
		const gale_bytes old = session->templates[at]->definition;
		if (old.size != template->definition.size ||
		    memcmp(old.data, template->definition.data, old.size) != 0)
			waiting_give_up(decoder, session, template->id);
		// The old layout must go even if the budget is used up, or data would be misread.
		gale_refund(&decoder->account, template_memory(session->templates[at]));
		free(session->templates[at]);
		decoder->account.overdraw = true;
		gale_charge(&decoder->account, template_memory(template));
		decoder->account.overdraw = false;
	} else if (make_room(decoder, session, &session->exporter->template_count, MAX_TEMPLATES,
			     template_memory(template))) {
		session->templates = with_gap(session->templates, session->template_count++, at,
					      sizeof(struct flow_template *));
		session->exporter->template_count++;
		waiting_retry(decoder, session);
	} else {
		free(template);
		return;
	}
	session->templates[at] = template;
	session->has_flow_templates |= !template->options;
	session->announces_rates |= template->options && template->has_rate;
	if (!template->options && !session->kept.first_template)
		session->kept.first_template = decoder->now;
}

static unsigned rate_index(const struct export_session *session, enum rate_scope scope, uint64_t id)
{
	unsigned low = 0;
	for (unsigned high = session->rate_count; low < high;) {
		const unsigned middle = (low + high) / 2;
		const struct scoped_rate *entry = &session->rates[middle];
		if (entry->scope < scope || (entry->scope == scope && entry->id < id))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct scoped_rate *session_rate(const struct export_session *session, enum rate_scope scope,
				 uint64_t id)
{
	const unsigned at = rate_index(session, scope, id);
	return at < session->rate_count && session->rates[at].scope == scope &&
			       session->rates[at].id == id
		       ? &session->rates[at]
		       : NULL;
}

struct scoped_rate *session_add_rate(struct flow_decoder *decoder, struct export_session *session,
				     enum rate_scope scope, uint64_t id)
{
	struct scoped_rate *entry = session_rate(session, scope, id);
	if (entry ||
	    !make_room(decoder, session, &session->exporter->rate_count, MAX_RATES, sizeof *entry))
		return entry;
	const unsigned at = rate_index(session, scope, id);
	session->rates = with_gap(session->rates, session->rate_count++, at, sizeof *entry);
	session->exporter->rate_count++;
	session->rates[at] = (struct scoped_rate){ .scope = scope, .id = id };
	return &session->rates[at];
}
