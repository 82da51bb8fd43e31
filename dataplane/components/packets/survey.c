// SPDX-License-Identifier: BSD-3-Clause
// Counts frames that are out of order, cut short or copies, without removing any.
#include "survey.h"

#include <gale/emit.h>

#include "row.h"
#include "shares.h"

#define FIELD(member, text) GALE_FIELD(struct survey_row, member, .help = (text))

static const gale_field fields[] = {
	FIELD(backwards, "frames of a capture with an earlier time than the frame before"),
	FIELD(truncated, "frames of which only the start was captured"),
	FIELD(duplicates, "copies that `dedupe` would remove"),
	FIELD(removed, "copies that it did remove"),
	FIELD(filtered, "frames that `filter`, `from` or `to` left out"),
	FIELD(dropped, "frames that a port lost, or that a pcapng file records as lost"),
};

const gale_schema survey_schema = GALE_SCHEMA(struct survey_row, fields);

void survey_close(struct packets_survey *survey)
{
	duplicates_close(&survey->own_copies);
	duplicates_batch_free(&survey->batch);
}

static void count_copies(struct packets_survey *survey, const gale_frame *frames, uint32_t count,
			 int64_t shift)
{
	if (!survey->copies || !count)
		return;
	duplicates_find(survey->copies, &survey->batch, survey->task, frames, count, shift);
	for (uint32_t i = 0; i < count; i++)
		survey->total.duplicates += survey->batch.is_copy[i];
}

// What every task sees is counted by the first.
void survey_see_chunk(struct packets_survey *survey, const gale_chunk *chunk, uint32_t count)
{
	const unsigned index = gale_task_index(survey->task);
	for (uint32_t i = 0; index == 0 && i < count; i++) {
		const int64_t time = chunk->frames[i].time + chunk->shift;
		survey->total.backwards += time < survey->previous;
		survey->total.truncated += chunk->frames[i].captured < chunk->frames[i].wire;
		survey->previous = time;
	}
	if (!chunk->owners) {
		count_copies(survey, chunk->frames, count, chunk->shift);
		return;
	}
	for (uint32_t done = 0; done < count; done += SHARES_PICK_MAX) {
		gale_frame own[SHARES_PICK_MAX];
		const uint32_t size =
			shares_pick(survey->task, chunk->frames + done, chunk->owners + done,
				    MIN(count - done, SHARES_PICK_MAX), index == 0, own);
		count_copies(survey, own, size, chunk->shift);
	}
}

void survey_see_burst(struct packets_survey *survey, const gale_frame *frames, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		survey->total.truncated += frames[i].captured < frames[i].wire;
	count_copies(survey, frames, count, 0);
}

void survey_send(struct packets_survey *survey)
{
	const struct survey_row *total = &survey->total, *sent = &survey->sent;
	if (memcmp(total, sent, sizeof *total) == 0)
		return;
	const struct survey_row row = {
		total->backwards - sent->backwards,   total->truncated - sent->truncated,
		total->duplicates - sent->duplicates, total->removed - sent->removed,
		total->filtered - sent->filtered,     total->dropped - sent->dropped,
	};
	gale_out out = gale_out_begin(survey->task, STREAM_SURVEY);
	memcpy(gale_emit(&out, GALE_UNANCHORED), &row, out.row_size);
	gale_out_end(&out);
	survey->sent = *total;
}
