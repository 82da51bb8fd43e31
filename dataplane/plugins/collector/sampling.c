// SPDX-License-Identifier: BSD-3-Clause
// Finds the sampling rate of a NetFlow v9 or IPFIX record, in the record or in options data.
#include "decoder.h"

static struct sampling_rate ratio(uint64_t population, uint64_t size)
{
	if (!size || population < size || population > UINT32_MAX)
		return (struct sampling_rate){ 0 };
	return population % size ? (struct sampling_rate){ population, size }
				 : (struct sampling_rate){ population / size, 1 };
}

static struct sampling_rate rate_of_probability(const struct record_reader *reader)
{
	enum { PRECISION = 1000 };
	const uint64_t bits = record_number(reader, SLOT_PROBABILITY);
	const double probability = reader->places[SLOT_PROBABILITY].size == sizeof(float)
					   ? (double)GALE_LOAD(float, &(uint32_t){ bits })
					   : GALE_LOAD(double, &bits);
	if (!(probability >= 1.0 / UINT32_MAX && probability <= 1))
		return (struct sampling_rate){ 0 };
	const unsigned size = probability * PRECISION < 1 ? 1 : PRECISION;
	return ratio((uint64_t)(size / probability + 0.5), size);
}

struct sampling_rate sampling_in_record(const struct record_reader *reader)
{
	const uint64_t interval = record_number(reader, SLOT_RANDOM_INTERVAL)
					  ?: record_number(reader, SLOT_INTERVAL),
		       taken = record_number(reader, SLOT_PACKET_INTERVAL),
		       size = record_number(reader, SLOT_SAMPLE_SIZE);
	if (interval)
		return ratio(interval, 1);
	// Without a space after it, the interval can only be meant as that of NetFlow.
	if (taken)
		return record_has(reader, SLOT_PACKET_SPACE)
			       ? ratio(taken + record_number(reader, SLOT_PACKET_SPACE), taken)
			       : ratio(taken, 1);
	return size ? ratio(record_number(reader, SLOT_POPULATION), size)
		    : rate_of_probability(reader);
}

static struct scoped_rate scope_of(const struct export_session *session,
				   const struct record_reader *options)
{
	const uint64_t interface = record_number(options, SLOT_IN_INTERFACE),
		       template = record_number(options, SLOT_TEMPLATE),
		       domain = record_number(options, SLOT_DOMAIN);
	if (record_has(options, SLOT_SAMPLER))
		return (struct scoped_rate){ SCOPE_SAMPLER,
					     .id = record_number(options, SLOT_SAMPLER) };
	if (interface)
		return (struct scoped_rate){ SCOPE_INTERFACE, .id = interface };
	if (template >= FIRST_TEMPLATE_ID)
		return (struct scoped_rate){ SCOPE_TEMPLATE, .id = template };
	if (domain && domain != session->key.domain)
		return (struct scoped_rate){ SCOPE_DOMAIN, .id = domain };
	return (struct scoped_rate){ SCOPE_SESSION };
}

void sampling_learn(struct flow_decoder *decoder, struct export_session *session,
		    const struct record_reader *options)
{
	// An exporter that does not sample may say so with a rate of 0.
	struct sampling_rate rate = sampling_in_record(options);
	const struct scoped_rate scope = scope_of(session, options);
	struct scoped_rate *entry = session_add_rate(decoder, session, scope.scope, scope.id);
	if (!entry)
		return;
	const bool is_new = !entry->rate.size;
	struct flow_exporter *exporter = session->exporter;
	entry->rate = rate.size ? rate : sampling_choose(exporter, rate);
	exporter->has_interface_rates |= scope.scope == SCOPE_INTERFACE;
	if (!is_new)
		return;
	if (session->kept.unrated && rate.population > rate.size)
		decoder_count(decoder, exporter, COUNT_UNSCALED, session->kept.unrated,
			      session->kept.first_arrival);
	session->kept.unrated = 0;
	TAILQ_FOREACH(session, &exporter->sessions, link)
		waiting_retry(decoder, session);
}

// The rate that all the entries of a session have, if they agree.
static const struct scoped_rate *only_rate(const struct export_session *session,
					   enum rate_scope scope)
{
	const struct scoped_rate *first = session->rates;
	for (unsigned i = 0; i < session->rate_count; i++)
		if (first[i].scope != scope ||
		    memcmp(&first[i].rate, &first->rate, sizeof first->rate) != 0)
			return NULL;
	return first;
}

// Looks among the rates of `source`, from the narrowest scope to the widest.
static const struct scoped_rate *find_in(const struct export_session *source, uint32_t domain,
					 const struct record_reader *reader)
{
	const bool names_sampler = record_has(reader, SLOT_SAMPLER);
	const uint64_t in = record_number(reader, SLOT_IN_INTERFACE),
		       out = record_number(reader, SLOT_OUT_INTERFACE);
	const struct scoped_rate *found =
		names_sampler
			? session_rate(source, SCOPE_SAMPLER, record_number(reader, SLOT_SAMPLER))
			: NULL;
	found = found ?: session_rate(source, SCOPE_INTERFACE, in)
		      ?: session_rate(source, SCOPE_INTERFACE, out)
		      ?: session_rate(source, SCOPE_TEMPLATE, reader->template->id)
		      ?: session_rate(source, SCOPE_DOMAIN, domain)
		      ?: session_rate(source, SCOPE_SESSION, 0);
	// Many records do not say which sampler or interface they are from.
	if (!found && !names_sampler)
		found = only_rate(source, SCOPE_SAMPLER);
	return found || in || out ? found : only_rate(source, SCOPE_INTERFACE);
}

struct sampling_rate sampling_announced(const struct export_message *message,
					const struct record_reader *reader)
{
	const struct export_session *session = message->session, *other;
	const struct scoped_rate *found = find_in(session, session->key.domain, reader);
	// Some routers send their options from a domain of their own. Rates that came with another
	// stream of flows are that stream's, unless nothing else explains a sampler's id.
	const bool last_resort = record_has(reader, SLOT_SAMPLER) &&
				 (message->impatient || session->kept.waited_in_vain);
	TAILQ_FOREACH(other, &session->exporter->sessions, link) {
		if (found || session->announces_rates)
			break;
		if (other == session || other->key.version != session->key.version)
			continue;
		if (!other->has_flow_templates)
			found = find_in(other, session->key.domain, reader);
		else if (last_resort)
			found = session_rate(other, SCOPE_SAMPLER,
					     record_number(reader, SLOT_SAMPLER));
	}
	return found ? found->rate : (struct sampling_rate){ 0 };
}

bool sampling_is_expected(const struct export_session *session, const struct record_reader *reader)
{
	if (record_has(reader, SLOT_SAMPLER))
		return record_number(reader, SLOT_SAMPLER) ||
		       (session->announces_rates && !session->rate_count);
	return session->announces_rates &&
	       (!session->rate_count || session->rates[0].scope == SCOPE_SAMPLER);
}

bool sampling_may_vary(const struct export_session *session, const struct record_reader *reader)
{
	const struct flow_template *template = reader->template;
	if (session->exporter->override_rate)
		return false;
	// Records usually agree in the values that choose a rate, if they have any.
	for (enum template_slot slot = session->exporter->has_interface_rates ? SLOT_IN_INTERFACE
									      : SLOT_SAMPLER;
	     slot <= SLOT_PROBABILITY; slot++) {
		if (!record_has(reader, slot))
			continue;
		const struct number_column column = record_column(reader, slot);
		for (const uint8_t *record = reader->next;
		     reader->end - record >= template->least_size; record += template->least_size)
			if (template->variable ||
			    column_number(column, record) != column_number(column, reader->next))
				return true;
	}
	return false;
}

int64_t sampling_awaited(const struct flow_decoder *decoder, const struct export_message *message,
			 const struct flow_template *template, gale_bytes set)
{
	const struct export_session *session = message->session;
	const struct flow_exporter *exporter = session->exporter;
	// Options usually follow the first templates at once, so all data waits for a moment.
	const int64_t moment = session->kept.first_template + waiting_for_reordering(decoder);
	const bool may_expect = !exporter->default_rate && !session->kept.waited_in_vain &&
				(session->announces_rates || template->places[SLOT_SAMPLER].size);
	if (exporter->override_rate || (decoder->now >= moment && !may_expect))
		return INT64_MIN;

	int64_t until = INT64_MIN;
	struct record_reader reader;
	records_begin(&reader, template, set);
	const bool varies = sampling_may_vary(session, &reader);
	for (bool first = true; (first || varies) && records_next(&reader); first = false) {
		if ((template->has_rate && sampling_in_record(&reader).size) ||
		    sampling_announced(message, &reader).size)
			continue;
		if (may_expect && sampling_is_expected(session, &reader))
			return message->times.arrival + decoder->settings->wait;
		until = decoder->now < moment ? moment : INT64_MIN;
	}
	return until;
}
