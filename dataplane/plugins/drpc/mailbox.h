// SPDX-License-Identifier: BSD-3-Clause
// Carries answers from any lcore to the process's one DRPC server, without a lock. It is static, so
// that a bolt never has to know whether the spout still exists.
#pragma once

#include <gale/buffer.h>

enum outcome { OUTCOME_RESULT, OUTCOME_FAILED, OUTCOME_TIMED_OUT };

struct answer {
	struct answer *next;
	uint64_t request;
	enum outcome outcome;
	size_t size;
	char text[]; // the result, or the cause
};

// Returns a descriptor that is readable when there are answers, or -1 if there is a server already.
int mailbox_open(void);
void mailbox_close(void);
bool mailbox_is_open(void);

// Any thread. Answers are gathered in a chain, which starts as NULL, and posted together.
struct answer *answer_add(struct answer *chain, uint64_t request, enum outcome outcome,
			  gale_text text);
void mailbox_post(struct answer *chain);

// All that were posted, oldest first; free each.
struct answer *mailbox_take(void);
