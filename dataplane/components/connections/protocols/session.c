// SPDX-License-Identifier: BSD-3-Clause
// The memory of names, sessions and waiting requests, and the fields that all logs share.
#include "session.h"

#include <gale/task.h>

void count_over_budget(struct protocols *protocols)
{
	if (gale_counter_get(protocols->over_budget) == 0 &&
	    !atomic_exchange(protocols->warned, true))
		gale_warn(
			protocols->logs.task,
			"memory is short, so some names and answers are left out; raise --memory");
	gale_count(protocols->over_budget, 1);
}

void set_name(struct protocols *protocols, struct protocol_state *state, gale_text name)
{
	if (state->name || name.size == 0 || !protocols->wants.name)
		return;
	const uint8_t size = (uint8_t)MIN(name.size, UINT8_MAX);
	state->name = gale_arena_alloc(&protocols->names, size);
	if (!state->name) {
		count_over_budget(protocols);
		return;
	}
	memcpy(state->name, name.data, size);
	fold_name(state->name, size);
	state->name_size = size;
}

struct protocol_session *session_keep(struct protocols *protocols,
				      const struct protocol_session *session)
{
	struct protocol_session *kept = charged_alloc(&protocols->account, sizeof(*kept));
	if (!kept) {
		count_over_budget(protocols);
		return NULL;
	}
	*kept = *session;
	LIST_INSERT_HEAD(&protocols->sessions, kept, link);
	return kept;
}

void session_clear(struct protocols *protocols, struct protocol_session *session)
{
	while (session->oldest)
		session_remove_request(protocols, session, NULL);
	reassembly_clear(&session->streams[0].held, &protocols->account);
	reassembly_clear(&session->streams[1].held, &protocols->account);
}

void session_free(struct protocols *protocols, struct protocol_session *session)
{
	session_clear(protocols, session);
	LIST_REMOVE(session, link);
	charged_free(&protocols->account, session, sizeof(*session));
}

static size_t stored_size(const struct protocol_request *request)
{
	size_t size = sizeof(struct waiting_request);
	for (size_t i = 0; i < REQUEST_TEXTS; i++)
		size += MIN(request->texts[i].size, REQUEST_TEXT_MAX);
	return size;
}

bool session_add_request(struct protocols *protocols, struct protocol_session *session,
			 const struct protocol_request *request)
{
	struct waiting_request *added = charged_alloc(&protocols->account, stored_size(request));
	if (!added) {
		count_over_budget(protocols);
		return false;
	}
	*added = (struct waiting_request){ .request = *request };
	char *storage = added->storage;
	for (size_t i = 0; i < REQUEST_TEXTS; i++) {
		const size_t size = MIN(request->texts[i].size, REQUEST_TEXT_MAX);
		if (size)
			memcpy(storage, request->texts[i].data, size);
		added->request.texts[i] = (gale_text){ storage, size };
		storage += size;
	}
	*(session->newest ? &session->newest->next : &session->oldest) = added;
	session->newest = added;
	session->waiting++;
	return true;
}

void session_remove_request(struct protocols *protocols, struct protocol_session *session,
			    struct waiting_request *previous)
{
	struct waiting_request **link = previous ? &previous->next : &session->oldest;
	struct waiting_request *removed = *link;
	*link = removed->next;
	if (session->newest == removed)
		session->newest = previous;
	session->waiting--;
	charged_free(&protocols->account, removed, stored_size(&removed->request));
}

static void log_unanswered(struct inspection *in, const struct protocol_request *request)
{
	if (in->state->service == SERVICE_DNS)
		dns_log_unanswered(in, request);
	else if (in->state->service == SERVICE_HTTP)
		http_log_unanswered(in, request);
	else
		tls_log(in, request);
}

void give_up_oldest(struct inspection *in)
{
	log_unanswered(in, &in->session->oldest->request);
	session_remove_request(in->protocols, in->session, NULL);
}

void await_answer(struct inspection *in, const struct protocol_request *request)
{
	// This bounds the search for a DNS answer's question, and the rows that one close emits.
	enum { MOST_WAITING = 512 };
	struct inspection early = *in;
	early.cut_short = true;
	if (in->session->waiting >= MOST_WAITING)
		give_up_oldest(&early);
	if (!session_add_request(in->protocols, in->session, request))
		log_unanswered(&early, request);
}

void log_row(struct inspection *in, enum protocol_log log, struct protocol_row *row,
	     const struct protocol_request *request, int64_t answer_time)
{
	const gale_flow_key *key = &in->session->progress.key;
	const bool client = request ? request->side : !in->side;
	row->src = client ? key->dst : key->src;
	row->dst = client ? key->src : key->dst;
	row->sport = client ? key->dport : key->sport;
	row->dport = client ? key->sport : key->dport;
	row->proto = key->proto;
	row->time.ns = request ? request->time : answer_time;
	row->logged.ns = in->now;
	row->partial |= in->cut_short && !row->answered;
	if (row->answered && answer_time > row->time.ns)
		row->delay = (uint64_t)answer_time - (uint64_t)row->time.ns;
	in->protocols->emit(&in->protocols->logs, log, row);
}
