// SPDX-License-Identifier: BSD-3-Clause
// Carries gaps and steps from the monitor to a task, and reports them downstream.
#include "dataplane/port/timeline.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

// A task that does not poll gets no more gaps than this; further ones widen the latest.
enum { MAX_POSTED = 1024 };

void port_timeline_init(struct port_timeline *timeline, int64_t offset)
{
	*timeline = (struct port_timeline){ .offset = offset };
	pthread_mutex_init(&timeline->lock, NULL);
}

void port_timeline_release(struct port_timeline *timeline)
{
	pthread_mutex_destroy(&timeline->lock);
	free(timeline->posted.events);
	free(timeline->covered);
}

static void post_event(struct port_timeline *timeline, struct port_event event)
{
	for (size_t i = timeline->posted.count; !event.step && i-- > 0;) {
		struct port_event *earlier = &timeline->posted.events[i];
		if (earlier->step)
			break;
		if (earlier->kind == event.kind &&
		    (earlier->to >= event.from || timeline->posted.count >= MAX_POSTED)) {
			earlier->to = MAX(earlier->to, event.to);
			return;
		}
	}
	GALE_APPEND(timeline->posted.events, timeline->posted.count, event);
}

void port_timeline_post(struct port_timeline *timeline, const struct port_event *events,
			size_t count, int64_t offset, int64_t sampled_at)
{
	pthread_mutex_lock(&timeline->lock);
	for (size_t i = 0; i < count; i++)
		post_event(timeline, events[i]);
	timeline->posted.offset = offset;
	timeline->posted.sampled_at = sampled_at;
	atomic_store(&timeline->has_news, true);
	pthread_mutex_unlock(&timeline->lock);
}

void port_timeline_begin(struct port_timeline *timeline, gale_task *task, int64_t time)
{
	timeline->began = time;
	gale_report_gap_ns(task, GALE_GAP_UNSEEN, INT64_MIN, time);
}

void port_timeline_end(gale_task *task, int64_t time)
{
	gale_report_gap_ns(task, GALE_GAP_UNSEEN, time, INT64_MAX);
}

void port_timeline_follow(struct port_timeline *timeline, gale_task *task)
{
	if (timeline->stepping || pthread_mutex_trylock(&timeline->lock) != 0)
		return;
	struct port_event *events = timeline->posted.events;
	size_t taken = 0;
	while (taken < timeline->posted.count && !timeline->stepping) {
		const struct port_event *event = &events[taken++];
		if (event->step) {
			timeline->step = *event;
			timeline->stepping = true;
			timeline->sampled_at = event->from;
			timeline->ends = event->to;
		} else {
			gale_report_gap_ns(task, event->kind, event->from, event->to);
		}
	}
	timeline->posted.count -= taken;
	if (taken)
		memmove(events, events + taken, timeline->posted.count * sizeof(*events));
	if (!timeline->stepping) {
		timeline->offset = timeline->posted.offset;
		timeline->sampled_at = timeline->posted.sampled_at;
		atomic_store(&timeline->has_news, false);
	}
	pthread_mutex_unlock(&timeline->lock);
}

// The first frame after the step is either later than the old clock ever came, or it goes back in
// time by more than disorder explains. It also shows when the step was, at the latest.
unsigned port_timeline_split(struct port_timeline *timeline, const struct port_queue *queue,
			     const gale_frame *frames, unsigned count, int64_t now)
{
	const struct port_event *step = &timeline->step;
	int64_t watermark = queue->watermark;
	for (unsigned i = 0; i < count; i++) {
		const int64_t time = frames[i].time;
		if (time > step->to ||
		    (time < watermark && time <= now + step->step + PORT_DISORDER)) {
			timeline->ends = MIN(timeline->ends, MAX(time - step->step, step->from));
			return i;
		}
		watermark = MAX(watermark, time - PORT_DISORDER);
	}
	return count;
}

void port_timeline_step(struct port_timeline *timeline, gale_task *task)
{
	const int64_t step = timeline->step.step, resumes = timeline->ends + step;
	GALE_APPEND(timeline->covered, timeline->covered_count,
		    (struct port_event){ timeline->began, timeline->ends });
	if (step > 0) {
		gale_report_gap_ns(task, GALE_GAP_UNSEEN, timeline->ends, resumes);
		timeline->began = resumes;
	} else {
		port_timeline_end(task, timeline->ends);
		gale_step_back(task);
		port_timeline_begin(timeline, task, resumes);
		for (size_t i = 0; i < timeline->covered_count; i++)
			gale_report_gap_ns(task, GALE_GAP_REPEATED, timeline->covered[i].from,
					   timeline->covered[i].to);
	}
	timeline->offset += step;
	timeline->sampled_at += step;
	timeline->stepped_by += step;
	timeline->stepping = false;
}
