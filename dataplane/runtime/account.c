// SPDX-License-Identifier: BSD-3-Clause
// An account reserves somewhat more of the budget than it uses, so that small tables rarely touch
// the budget's shared counter.
#include <sys/param.h>

#include <gale/arena.h>
#include <gale/memory.h>

enum { MOST_SPARE = 64 << 10 };

static size_t spare(size_t used)
{
	return MIN(used, MOST_SPARE);
}

static bool reserve_up_to(gale_account *account, size_t total)
{
	if (account->task && !gale_reserve(account->task, total - account->reserved))
		return false;
	account->reserved = total;
	return true;
}

static bool may_use(gale_account *account, size_t used)
{
	return (!account->limit || used <= account->limit) &&
	       (used <= account->reserved || reserve_up_to(account, used + spare(used)));
}

bool gale_charge(gale_account *account, size_t bytes)
{
	if (!may_use(account, account->used + bytes) && !account->overdraw)
		return false;
	account->used += bytes;
	return true;
}

bool gale_is_overdrawn(gale_account *account)
{
	return !may_use(account, account->used);
}

void gale_refund(gale_account *account, size_t bytes)
{
	account->used -= bytes;
	size_t kept = account->used + spare(account->used);
	if (account->reserved <= kept + spare(account->used))
		return;
	if (account->task)
		gale_unreserve(account->task, account->reserved - kept);
	account->reserved = kept;
}
