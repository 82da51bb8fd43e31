// SPDX-License-Identifier: BSD-3-Clause
// What a reader knows of the batches that Redis keeps for it. A list's position in a checkpoint is
// a line "OWNER LAST_BATCH", and a line "NUMBER FATES" for each batch that Redis may still have.
//
// A restore keeps the owner's name. It puts back the batches that the position does not name, and
// emits the unsettled messages of the others first, so that all come again in their order.
#pragma once

#include "pending.h"

struct redis_batch *batch_new(struct redis_list *list, uint64_t number); // as the list's newest
void batch_free(struct redis_batch *batch);

// Makes the batch's parcel, of those of its messages that are unsettled.
gale_parcel *batch_fill(struct redis_batch *batch, const redisReply *messages);
void batch_return(struct redis_batch *batch); // takes the fates from its parcel
// Takes the fates back to those of the last checkpoint. False if some were GALE_COVERED.
bool batch_revert(struct redis_batch *batch);

// The receipt of a position is the list's number of saves, in decimal.
void batches_save(struct redis_list *list, gale_feed *feed);
bool batches_load(struct redis_list *list, const gale_feed *feed); // false if it is malformed
// Puts the unsettled messages of restored batches. False if the connection is lost.
bool batches_resume(struct redis_list *list, struct redis *redis, gale_feed *feed);
