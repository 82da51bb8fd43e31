// SPDX-License-Identifier: BSD-3-Clause
// Making and freeing panes.
#include <stdlib.h>

#include "windows.h"

// Roughly what an empty table takes.
enum { TABLE_BYTES = 256 };

static size_t pane_size(const struct aggregator *self)
{
	return sizeof(struct pane) + self->state_size;
}

static size_t pane_cost(const struct aggregator *self)
{
	return pane_size(self) + AGENDA_ITEM_BYTES + (self->key.count ? TABLE_BYTES : 0);
}

static struct pane *refuse(struct aggregator *self)
{
	gale_abort_over_budget(self->task, "use longer windows");
	return NULL;
}

struct pane *pane_new(struct aggregator *self, struct period period)
{
	// Overflow needs its pane too. Only a source with wild times keeps many of them open.
	gale_account *account = &self->key_account;
	bool overdraw = account->overdraw;
	account->overdraw |= self->plan->live && account->used < gale_budget(self->task);
	bool granted = gale_charge(account, pane_cost(self));
	account->overdraw = overdraw;
	if (!granted)
		return refuse(self);
	struct pane *pane = gale_alloc(1, pane_size(self));
	pane->period = period;
	pane->groups = groups_new(self, pane->lone);
	return pane;
}

struct pane *pane_for(struct aggregator *self, struct period period)
{
	struct agenda *open = &self->windows->open;
	struct pane *pane = agenda_find(open, period);
	if (pane || !(pane = pane_new(self, period)) || agenda_add(open, period, pane))
		return pane;
	pane_free(self, pane);
	return refuse(self);
}

void pane_free(struct aggregator *self, struct pane *pane)
{
	if (!pane)
		return;
	while (!groups_dismantle(&pane->groups))
		;
	gale_refund(&self->key_account, pane_cost(self));
	free(pane);
}
