// SPDX-License-Identifier: BSD-3-Clause
// The fates of batches, from their parcels to a checkpoint and back.
#include "batches.h"

#include <inttypes.h>

#include <gale/lines.h>

#include "crashes.h"

enum { UNSETTLED = '0' + GALE_UNSETTLED, ACKED = '0' + GALE_ACKED, COVERED = '0' + GALE_COVERED };

struct redis_batch *batch_new(struct redis_list *list, uint64_t number)
{
	struct redis_batch *batch = gale_alloc(1, sizeof *batch);
	*batch = (struct redis_batch){ .list = list, .number = number, .fates = gale_strdup("") };
	TAILQ_INSERT_TAIL(&list->batches, batch, link);
	return batch;
}

// The feed frees a parcel that it has not returned.
void batch_free(struct redis_batch *batch)
{
	TAILQ_REMOVE(&batch->list->batches, batch, link);
	if (batch->returned)
		gale_parcel_free(batch->parcel);
	free(batch->fates);
	free(batch->saved_fates);
	free(batch);
}

static void replace(char **fates, char *with)
{
	free(*fates);
	*fates = with;
}

gale_parcel *batch_fill(struct redis_batch *batch, const redisReply *messages)
{
	if (strlen(batch->fates) != messages->elements)
		replace(&batch->fates, memset(gale_alloc(messages->elements + 1, 1), UNSETTLED,
					      messages->elements));
	gale_parcel *parcel = batch->parcel = gale_parcel_new(batch->list->name);
	parcel->owner = batch;
	for (size_t i = 0; i < messages->elements; i++) {
		const gale_text message = redis_element(messages, i);
		if (batch->fates[i] == UNSETTLED)
			gale_parcel_add(parcel, message.data, message.size);
	}
	crashes_mark(batch->list, parcel);
	return parcel;
}

// Returns the batch's fates on the heap, with those of its parcel in place of the unsettled ones.
static char *fates_with(const struct redis_batch *batch,
			gale_fate (*fate_of)(const gale_parcel *parcel, unsigned record))
{
	char *fates = gale_strdup(batch->fates);
	if (!batch->parcel || batch->returned)
		return fates;
	unsigned record = 0;
	bool all_acked = true;
	for (char *fate = fates; *fate; fate++) {
		if (*fate == UNSETTLED)
			*fate = (char)('0' + fate_of(batch->parcel, record++));
		all_acked &= *fate == ACKED;
	}
	if (all_acked)
		replace(&fates, gale_strdup(ALL_ACKED));
	return fates;
}

void batch_return(struct redis_batch *batch)
{
	const bool all_acked = batch->parcel->acked == strlen(batch->fates);
	replace(&batch->fates,
		all_acked ? gale_strdup(ALL_ACKED) : fates_with(batch, gale_parcel_fate));
	batch->returned = true;
	for (unsigned record = 0; batch->list->crash_count && record < batch->parcel->count;
	     record++)
		if (gale_parcel_crashes(batch->parcel, record))
			return;
	gale_parcel_free(batch->parcel);
	batch->parcel = NULL;
}

bool batch_revert(struct redis_batch *batch)
{
	replace(&batch->fates, gale_strdup(batch->saved_fates ?: ""));
	return !strchr(batch->fates, COVERED);
}

void batches_save(struct redis_list *list, gale_feed *feed)
{
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	GALE_AUTO_FREE char *receipt = gale_sprintf("%" PRIu64, ++list->saves);
	gale_buffer_printf(&text, "%s %" PRIu64 "\n", list->owner, list->last_batch);
	struct redis_batch *batch;
	TAILQ_FOREACH(batch, &list->batches, link) {
		if (!batch->fates[0]) // its reply was lost, so it is on its way back
			continue;
		replace(&batch->saved_fates, fates_with(batch, gale_parcel_saved_fate));
		gale_buffer_printf(&text, "%" PRIu64 " %s\n", batch->number, batch->saved_fates);
		if (!batch->settled_in && !strchr(batch->fates, UNSETTLED))
			batch->settled_in = list->saves;
	}
	gale_feed_set_position(feed, list->source, (gale_text){ text.data, text.size },
			       (gale_text){ receipt, strlen(receipt) });
}

bool batches_load(struct redis_list *list, const gale_feed *feed)
{
	gale_text rest = gale_feed_position(feed, list->source), line;
	if (!rest.data)
		return true;
	const size_t name_size = sizeof list->owner - 1;
	if (!gale_cut_line(&rest, &line) || line.size <= name_size || line.data[name_size] != ' ')
		return false;
	memcpy(list->owner, line.data, name_size);
	list->last_batch = strtoull(line.data + name_size, NULL, 10);
	while (gale_cut_line(&rest, &line)) {
		char *end;
		struct redis_batch *batch = batch_new(list, strtoull(line.data, &end, 10));
		const int size = (int)(line.data + line.size - end) - 1;
		if (size < 1)
			return false;
		replace(&batch->fates, gale_sprintf("%.*s", size, end + 1));
		// A sink has restored these messages from its own store.
		for (char *fate = batch->fates; (fate = strchr(fate, COVERED));)
			*fate = ACKED;
	}
	return list->restored = true;
}

// A stop, or another reader, may have put a batch back already.
bool batches_resume(struct redis_list *list, struct redis *redis, gale_feed *feed)
{
	for (struct redis_batch *batch = TAILQ_FIRST(&list->batches), *next; batch; batch = next) {
		next = TAILQ_NEXT(batch, link);
		if (batch->parcel || !strchr(batch->fates, UNSETTLED))
			continue;
		redisReply *messages = pending_read(redis, batch);
		if (!messages)
			return false;
		if (messages->elements)
			gale_feed_put(feed, batch_fill(batch, messages));
		else
			batch_free(batch);
		freeReplyObject(messages);
	}
	return true;
}
