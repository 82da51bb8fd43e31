// SPDX-License-Identifier: BSD-3-Clause
// The mailbox is a lock-free stack, to which any thread pushes and which the server takes whole. It
// is static, so that a bolt never has to know whether the spout still exists.
#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "drpc.h"

static _Atomic(struct drpc_answer *) newest;
static atomic_bool is_open;
static atomic_int doorbell = -1; // never closed, as a bolt may be about to ring it

int mailbox_open(void)
{
	if (doorbell < 0)
		doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (doorbell < 0)
		return -1;
	errno = EBUSY;
	return atomic_exchange(&is_open, true) ? -1 : doorbell;
}

void mailbox_close(void)
{
	is_open = false;
	for (struct drpc_answer *answer = mailbox_take(), *next; answer; answer = next) {
		next = answer->next;
		free(answer);
	}
}

bool mailbox_is_open(void)
{
	return is_open;
}

struct drpc_answer *answer_add(struct drpc_answer *chain, uint64_t request,
			       enum drpc_outcome outcome, gale_text text)
{
	struct drpc_answer *answer = gale_resize(NULL, 1, sizeof *answer + text.size);
	*answer = (struct drpc_answer){ chain, request, outcome, text.size };
	if (text.size)
		memcpy(answer->text, text.data, text.size);
	return answer;
}

void mailbox_post(struct drpc_answer *chain)
{
	if (!chain)
		return;
	struct drpc_answer *oldest = chain, *below = newest;
	while (oldest->next)
		oldest = oldest->next;
	do
		oldest->next = below;
	while (!atomic_compare_exchange_weak(&newest, &below, chain));
	if (!below)
		eventfd_write(doorbell, 1); // it fails only if the doorbell is readable already
}

struct drpc_answer *mailbox_take(void)
{
	eventfd_t rings;
	eventfd_read(doorbell, &rings); // first, so that a later post rings again
	struct drpc_answer *reversed = NULL;
	for (struct drpc_answer *answer = atomic_exchange(&newest, NULL), *next; answer;
	     answer = next) {
		next = answer->next;
		answer->next = reversed;
		reversed = answer;
	}
	return reversed;
}
