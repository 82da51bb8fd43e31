// SPDX-License-Identifier: BSD-3-Clause
// Recognises a connection's service, hands its payload to that parser, and decides when to stop.
#include <gale/memory.h>
#include <gale/task.h>

#include "session.h"

enum {
	// How many payloads of a side are tried. STARTTLS puts a hello after a few plain messages.
	TCP_ATTEMPTS = 8,
	UDP_ATTEMPTS = 4,
	// How many payloads of a side may pass while the other side's name or hello is awaited.
	PATIENCE = 200,
	SHARE_OF_BUDGET = 4, // sessions may take a quarter
};

const char *protocols_prepare(struct protocols *protocols)
{
	const struct protocol_wants *wants = &protocols->wants;
	const char *missing = crypto_prepare_digest(&protocols->crypto, DIGEST_SHA1);
	if (!missing && wants->ja3)
		missing = crypto_prepare_digest(&protocols->crypto, DIGEST_MD5);
	if (!missing && wants->ja4)
		missing = crypto_prepare_digest(&protocols->crypto, DIGEST_SHA256);
	if (!missing && (wants->name || wants->logs[LOG_OF_TLS]))
		missing = crypto_prepare_quic(&protocols->crypto);
	return missing;
}

struct protocols *protocols_new(const struct protocols_config *config)
{
	gale_task *task = config->task;
	struct protocols *protocols = gale_alloc(1, sizeof(*protocols));
	*protocols = (struct protocols){
		.names = { config->account },
		.account = { task, .limit = gale_budget(task) / SHARE_OF_BUDGET /
					    gale_local_task_count(task) },
		.over_budget = gale_counter_new(task, "payload_over_budget"),
		.gaps = gale_counter_new(task, "payload_gaps"),
		.logs = { task, config->first_stream, gale_is_live(task) },
		.emit = logs_emit,
		.warned = config->warned,
	};
	protocols->wants = (struct protocol_wants){
		.service = config->service,
		.name = config->name,
		.answers = logs_want_field(&protocols->logs, LOG_OF_DNS, "answers"),
		.ja3 = logs_want_field(&protocols->logs, LOG_OF_TLS, "ja3"),
		.ja4 = logs_want_field(&protocols->logs, LOG_OF_TLS, "ja4"),
	};
	for (unsigned log = 0; log < LOG_COUNT; log++)
		protocols->wants.logs[log] = gale_subscribed(task, config->first_stream + log);
	const char *missing = protocols_prepare(protocols);
	if (!missing)
		return protocols;
	gale_abort(task, "OpenSSL does not provide %s; check its configuration", missing);
	protocols_free(protocols);
	return NULL;
}

void protocols_free(struct protocols *protocols)
{
	if (!protocols)
		return;
	while (!LIST_EMPTY(&protocols->sessions))
		session_free(protocols, LIST_FIRST(&protocols->sessions));
	gale_arena_clear(&protocols->names);
	crypto_free(&protocols->crypto);
	gale_buffer_free(&protocols->message);
	gale_buffer_free(&protocols->text);
	gale_buffer_free(&protocols->list);
	free(protocols);
}

bool protocols_enabled(const struct protocols *protocols)
{
	const struct protocol_wants *wants = &protocols->wants;
	return wants->service || wants->name || wants->logs[LOG_OF_DNS] ||
	       wants->logs[LOG_OF_TLS] || wants->logs[LOG_OF_HTTP];
}

bool protocols_flush(struct protocols *protocols)
{
	return logs_flush(&protocols->logs);
}

static enum protocol_match ssh_match(gale_bytes data, bool cut)
{
	static const char banner[] = "SSH-";
	const size_t size = sizeof(banner) - 1;
	if (memcmp(data.data, banner, MIN(data.size, size)) != 0)
		return MATCH_NO;
	if (data.size <= size)
		return cut ? MATCH_NO : MATCH_NEEDS_MORE;
	return data.data[size] == '1' || data.data[size] == '2' ? MATCH_CLIENT : MATCH_NO;
}

static const struct protocol_service_info {
	char name[8 + GALE_VIEW_PADDING];
	enum protocol_log log; // LOG_COUNT if it has neither a log nor a name
	enum protocol_match (*match)(gale_bytes data, bool cut); // NULL if it is not over TCP
	stream_parser *parse;
} services[SERVICE_COUNT] = {
	[SERVICE_UNKNOWN] = { "", LOG_COUNT },
	[SERVICE_DNS] = { "dns", LOG_OF_DNS, dns_match_segment, dns_parse_stream },
	[SERVICE_TLS] = { "tls", LOG_OF_TLS, tls_match, tls_parse_stream },
	[SERVICE_QUIC] = { "quic", LOG_OF_TLS },
	[SERVICE_HTTP] = { "http", LOG_OF_HTTP, http_match, http_parse_stream },
	[SERVICE_SSH] = { "ssh", LOG_COUNT, ssh_match },
};

gale_text protocols_service(const struct protocol_state *state)
{
	return text_of_string(services[state->service].name);
}

static bool logs_service(const struct protocols *protocols, enum protocol_service service)
{
	const enum protocol_log log = services[service].log;
	return log != LOG_COUNT && protocols->wants.logs[log];
}

static bool is_logged(const struct inspection *in)
{
	return logs_service(in->protocols, in->state->service);
}

bool needs_parsing(const struct protocols *protocols, enum protocol_service service)
{
	return service != SERVICE_SSH &&
	       (protocols->wants.name || logs_service(protocols, service));
}

static void set_service(struct inspection *in, enum protocol_service service,
			enum protocol_match match)
{
	struct protocol_state *state = in->state;
	state->service = service;
	// Either end may send the first SSH banner, and a QUIC client shows only once decrypted.
	if (service != SERVICE_SSH && service != SERVICE_QUIC)
		state->server = 1 + (match == MATCH_SERVER ? in->side : !in->side);
	state->done = !needs_parsing(in->protocols, service);
}

static uint64_t recognise_stream(struct inspection *in, gale_bytes data, bool cut)
{
	static const enum protocol_service order[] = { SERVICE_TLS, SERVICE_HTTP, SERVICE_SSH,
						       SERVICE_DNS };
	struct protocol_stream_position *at = position_of(in);
	bool needs_more = false;
	for (size_t i = 0; i < GALE_COUNT(order); i++) {
		const enum protocol_match match = services[order[i]].match(data, cut);
		needs_more |= match == MATCH_NEEDS_MORE;
		if (match < MATCH_CLIENT)
			continue;
		set_service(in, order[i], match);
		// Whatever the other side had begun belongs to a dialogue before this protocol.
		struct protocol_stream *other = &in->session->streams[!in->side];
		if (other->at.size) {
			reassembly_clear(&other->held, &in->protocols->account);
			*other = (struct protocol_stream){ 0 };
		}
		return in->state->done ? 0 : parse_stream(in, data, cut);
	}
	// If an earlier segment was too short to tell, a message may yet begin right after it.
	const size_t earlier = MIN(at->size, data.size);
	uint8_t *attempts = &in->state->payloads[in->side];
	needs_more &= *attempts < TCP_ATTEMPTS;
	*attempts += earlier && !needs_more && *attempts < TCP_ATTEMPTS;
	at->size = needs_more ? (uint32_t)data.size : 0;
	if (needs_more)
		return 0;
	return earlier ?: search_next_segment(in, data);
}

uint64_t parse_stream(struct inspection *in, gale_bytes data, bool cut)
{
	if (in->state->service == SERVICE_UNKNOWN)
		return recognise_stream(in, data, cut);
	stream_parser *parse = services[in->state->service].parse;
	return parse ? parse(in, data, cut) : data.size;
}

static void add_datagram(struct inspection *in, const struct protocol_payload *payload)
{
	const gale_bytes data = { payload->data, payload->captured };
	const bool has_start = payload->fragment_offset == 0;
	if (in->state->service == SERVICE_UNKNOWN && has_start) {
		const enum protocol_match match = dns_match_datagram(
			data, payload->captured < payload->size || payload->more_fragments);
		if (match >= MATCH_CLIENT)
			set_service(in, SERVICE_DNS, match);
		else if (quic_match(data))
			set_service(in, SERVICE_QUIC, MATCH_CLIENT);
	}
	if (in->state->done)
		return;
	if (in->state->service == SERVICE_DNS) {
		dns_add_datagram(in, payload);
	} else if (in->state->service == SERVICE_QUIC && has_start) {
		position_of(in)->time = payload->time;
		quic_add_datagram(in, data);
	}
}

// Parses what the session still holds, and logs the requests that were not answered.
static void finish(struct inspection *in)
{
	const struct protocol_progress *progress = &in->session->progress;
	const bool client = in->state->server == 1;
	for (unsigned turn = 0; turn < 2 && !in->state->done; turn++) {
		in->side = turn ? !client : client;
		in->ack = 0;
		if (progress->key.proto == IPPROTO_TCP)
			tcp_finish(in);
		else if (in->state->service == SERVICE_DNS)
			dns_finish_fragments(in);
		else if (in->state->service == SERVICE_QUIC)
			quic_finish(in);
	}
	if (services[in->state->service].log == LOG_OF_TLS && is_logged(in) &&
	    progress->tls.has_answer && !progress->tls.has_hello) {
		in->side = !client;
		tls_log(in, NULL);
	}
	while (in->session->oldest)
		give_up_oldest(in);
}

static bool holds_bytes(const struct protocol_session *session)
{
	return session->streams[0].held.data || session->streams[1].held.data;
}

static bool has_waited_enough(const struct inspection *in)
{
	const uint8_t *payloads = in->state->payloads;
	const bool tcp = in->session->progress.key.proto == IPPROTO_TCP;
	// A DNS or HTTP log needs every message, and tcp.c bounds the wait for the rest of one.
	if ((is_logged(in) && services[in->state->service].log != LOG_OF_TLS) ||
	    (tcp && holds_bytes(in->session)))
		return false;
	if (in->state->service == SERVICE_UNKNOWN &&
	    (tcp ? MIN(payloads[0], payloads[1]) >= TCP_ATTEMPTS
		 : payloads[0] + payloads[1] >= UDP_ATTEMPTS))
		return true;
	return MAX(payloads[0], payloads[1]) >= PATIENCE;
}

static bool must_keep_session(const struct inspection *in)
{
	const struct protocol_session *session = in->session;
	if (holds_bytes(session) || session->oldest)
		return true;
	if (in->state->service == SERVICE_QUIC)
		return session->progress.tls.has_keys || session->progress.tls.has_answer;
	// Only its place in a TCP stream tells a new message from a retransmitted one.
	return is_logged(in) && session->progress.key.proto == IPPROTO_TCP;
}

static gale_flow_key key_from_side_0(const struct protocol_payload *payload)
{
	const gale_flow_key *key = payload->key;
	if (!payload->side)
		return *key;
	return (gale_flow_key){ key->dst, key->src, key->dport, key->sport, key->proto };
}

// Keeps or frees the session, which is on the stack unless the state points to it.
static void settle_session(struct inspection *in)
{
	struct protocol_state *state = in->state;
	if (!state->done && !has_waited_enough(in)) {
		if (!must_keep_session(in)) {
			if (state->session)
				session_free(in->protocols, state->session);
			state->session = NULL;
			return;
		}
		state->session = state->session ?: session_keep(in->protocols, in->session);
		if (state->session)
			return;
		in->cut_short = true;
	}
	if (is_logged(in))
		finish(in);
	if (state->session)
		session_free(in->protocols, state->session);
	else
		session_clear(in->protocols, in->session);
	state->session = NULL;
	state->done = true;
}

void protocols_inspect(struct protocols *protocols, struct protocol_state *state,
		       const struct protocol_payload *payload)
{
	const bool tcp = payload->key->proto == IPPROTO_TCP;
	uint8_t *payloads = &state->payloads[payload->side];
	if (state->service == SERVICE_UNKNOWN && !state->session && *payloads >= TCP_ATTEMPTS) {
		state->done = ++*payloads >= PATIENCE;
		return;
	}
	struct protocol_session fresh;
	if (!state->session)
		fresh = (struct protocol_session){ .progress.key = key_from_side_0(payload) };
	struct inspection in = { protocols, state, state->session ?: &fresh, payload->time,
				 payload->side };
	if (tcp)
		tcp_add_segment(&in, payload);
	else
		add_datagram(&in, payload);
	// However many segments a message takes, they count as one.
	*payloads += *payloads < (tcp && in.session->streams[in.side].held.data ? 1 : UINT8_MAX);
	settle_session(&in);
}

void protocols_close(struct protocols *protocols, struct protocol_state *state, int64_t now,
		     bool cut)
{
	if (state->session)
		finish(&(struct inspection){ protocols, state, state->session, now,
					     .cut_short = cut });
	protocols_forget(protocols, state);
}

void protocols_forget(struct protocols *protocols, struct protocol_state *state)
{
	if (state->session)
		session_free(protocols, state->session);
	if (state->name)
		gale_arena_recycle(&protocols->names, state->name, state->name_size);
	*state = (struct protocol_state){ 0 };
}
