// SPDX-License-Identifier: BSD-3-Clause
// The mailbox: a stack to which any thread pushes, and which the server takes whole.
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include <gale/memory.h>

#include "mailbox.h"

static _Atomic(struct answer *) newest;
static atomic_bool is_open;
static atomic_int doorbell = -1; // never closed, as a bolt may be about to ring it

int mailbox_open(void)
{
	if (atomic_exchange(&is_open, true))
		return -1;
	if (doorbell < 0)
		doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return doorbell;
}

void mailbox_close(void)
{
	is_open = false;
	for (struct answer *answer = mailbox_take(), *next; answer; answer = next) {
		next = answer->next;
		free(answer);
	}
}

bool mailbox_is_open(void)
{
	return is_open;
}

struct answer *answer_add(struct answer *chain, uint64_t request, enum outcome outcome,
			  gale_text text)
{
	struct answer *answer = gale_resize(NULL, 1, sizeof *answer + text.size);
	*answer = (struct answer){ chain, request, outcome, text.size };
	if (text.size)
		memcpy(answer->text, text.data, text.size);
	return answer;
}

void mailbox_post(struct answer *chain)
{
	if (!chain)
		return;
	struct answer *oldest = chain, *below = newest;
	while (oldest->next)
		oldest = oldest->next;
	do
		oldest->next = below;
	while (!atomic_compare_exchange_weak(&newest, &below, chain));
	if (!below)
		eventfd_write(doorbell, 1);
}

struct answer *mailbox_take(void)
{
	eventfd_t rings;
	eventfd_read(doorbell, &rings); // first, so that a later post rings again
	struct answer *reversed = NULL;
	for (struct answer *answer = atomic_exchange(&newest, NULL), *next; answer; answer = next) {
		next = answer->next;
		answer->next = reversed;
		reversed = answer;
	}
	return reversed;
}
