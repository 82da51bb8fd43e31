// SPDX-License-Identifier: BSD-3-Clause
// Gives tasks to workers. A task stays where it was if it may. Otherwise it takes the worker, and
// then the machine, with the fewest tasks of its component; then with the fewest tasks; then the
// worker with the most of its neighbours.
#include "control/cluster/scheduling.h"

#include <limits.h>
#include <stdlib.h>

#include <gale/memory.h>

enum { KIN, HOST_KIN, LOAD, HOST_LOAD, DISTANCE, SEAT, CRITERIA };

// The lowest is the best.
struct rank {
	unsigned by[CRITERIA];
};

static struct rank rank_seat(const struct scheduling *s, unsigned index)
{
	const struct seat *seat = &s->seats[index];
	const struct host *host = &s->hosts[seat->host];
	return (struct rank){ { seat->kin, host->kin, seat->tasks, host->tasks,
				UINT_MAX - seat->neighbours, index } };
}

static bool precedes(const struct rank *a, const struct rank *b)
{
	for (int i = 0; i < CRITERIA; i++)
		if (a->by[i] != b->by[i])
			return a->by[i] < b->by[i];
	return false;
}

static void sift_down(struct rank *heap, unsigned count, unsigned at)
{
	struct rank sinking = heap[at];
	for (unsigned child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && precedes(&heap[child + 1], &heap[child]);
		if (!precedes(&heap[child], &sinking))
			break;
		heap[at] = heap[child];
	}
	heap[at] = sinking;
}

// Ranks only ever rise, so the heap may hold stale ones: a top that is up to date is the best.
static int best_seat(const struct scheduling *s, struct rank *heap, unsigned count)
{
	for (; count > 0; sift_down(heap, count, 0)) {
		struct rank now = rank_seat(s, heap[0].by[SEAT]);
		if (!precedes(&heap[0], &now))
			return (int)now.by[SEAT];
		heap[0] = now;
	}
	return NOWHERE;
}

static void put(struct scheduling *s, const struct part *part, unsigned task, int index)
{
	struct seat *seat = &s->seats[index];
	if (part->shared_seat != NULL)
		*part->shared_seat = index;
	s->seat_of[task] = index;
	seat->tasks++;
	seat->kin++;
	s->hosts[seat->host].tasks++;
	s->hosts[seat->host].kin++;
}

static const struct part *listed_part(const struct scheduling *s, const json_t *list, size_t i)
{
	const json_t *number = json_array_get(list, i);
	uint64_t index = json_integer_value(number);
	return number != NULL && index < s->part_count ? &s->parts[index] : NULL;
}

static void count_neighbours(struct scheduling *s, const struct part *other)
{
	for (unsigned task = other->first; task < other->first + other->tasks; task++)
		if (s->seat_of[task] != NOWHERE)
			s->seats[s->seat_of[task]].neighbours++;
}

// A bolt's neighbours are its inputs, and a spout's its consumers.
static void begin_part(struct scheduling *s, const struct part *part)
{
	for (struct seat *seat = s->seats; seat < s->seats + s->seat_count; seat++)
		seat->kin = seat->neighbours = s->hosts[seat->host].kin = 0;
	const json_t *inputs = json_object_get(part->json, "inputs");
	const struct part *input;
	for (size_t i = 0; (input = listed_part(s, inputs, i)) != NULL; i++)
		count_neighbours(s, input);
	for (unsigned k = 0; json_array_size(inputs) == 0 && k < s->part_count; k++) {
		const json_t *theirs = json_object_get(s->parts[k].json, "inputs");
		for (size_t i = 0; (input = listed_part(s, theirs, i)) != NULL; i++)
			if (input == part)
				count_neighbours(s, &s->parts[k]);
	}
}

static int forced_seat(const struct part *part)
{
	return part->shared_seat != NULL ? *part->shared_seat : NOWHERE;
}

static bool may_sit(const struct scheduling *s, const struct part *part, unsigned task, int seat)
{
	const struct host *host = &s->hosts[s->seats[seat].host];
	if (forced_seat(part) != NOWHERE && seat != forced_seat(part))
		return false;
	return !part->bound ||
	       (host_suits(host, part, task) && !(flag_at(part->json, "apart") && host->kin > 0));
}

static void keep_previous(struct scheduling *s, const struct part *part, const json_t *previous)
{
	for (unsigned task = 0; task < part->tasks; task++) {
		const json_t *number = json_array_get(previous, part->first + task);
		uint64_t seat = json_integer_value(number);
		if (json_is_integer(number) && seat < s->seat_count &&
		    may_sit(s, part, task, (int)seat))
			put(s, part, part->first + task, (int)seat);
	}
}

// Deals the tasks that have the same entry of `place`.
static bool deal_demand(struct scheduling *s, const struct part *part, unsigned demand,
			struct rank *heap, char **error)
{
	unsigned count = 0;
	for (unsigned i = 0; i < s->seat_count; i++)
		if (host_suits(&s->hosts[s->seats[i].host], part, demand))
			heap[count++] = rank_seat(s, i);
	for (unsigned i = count / 2; i-- > 0;)
		sift_down(heap, count, i);

	for (unsigned task = demand; task < part->tasks; task += part->demands) {
		if (s->seat_of[part->first + task] != NOWHERE)
			continue;
		bool together = forced_seat(part) != NOWHERE;
		int seat = together ? forced_seat(part) : best_seat(s, heap, count);
		if (seat == NOWHERE || !may_sit(s, part, task, seat))
			return set_error(error, "%s cannot be placed as asked: %s", part->name,
					 together ? "its tasks must share one worker"
						  : "two of its tasks would share a machine");
		put(s, part, part->first + task, seat);
	}
	return true;
}

// Seats the followers whose sources now have seats.
static void deal_followers(struct scheduling *s, const struct part *const *followers, size_t count)
{
	for (size_t f = 0; f < count; f++) {
		const struct part *part = followers[f], *source;
		const json_t *sources = json_object_get(part->json, "beside");
		unsigned task = part->first, end = part->first + part->tasks;
		for (size_t i = 0; (source = listed_part(s, sources, i)) != NULL; i++)
			for (unsigned k = 0; k < source->tasks && task < end; k++, task++)
				if (s->seat_of[task] == NOWHERE &&
				    s->seat_of[source->first + k] != NOWHERE)
					put(s, part, task, s->seat_of[source->first + k]);
	}
}

enum turn { BOUND, USER, SYSTEM, FOLLOWER, TURNS };

static enum turn turn_of(const struct part *part)
{
	if (part->bound)
		return BOUND;
	if (json_object_get(part->json, "beside") != NULL)
		return FOLLOWER; // for any of its tasks that have no source task to follow
	return flag_at(part->json, "system") ? SYSTEM : USER;
}

bool deal_tasks(struct scheduling *s, const json_t *previous_tasks, char **error)
{
	const struct part **followers = NULL, *end = s->parts + s->part_count;
	size_t follower_count = 0;
	for (const struct part *part = s->parts; part < end; part++)
		if (turn_of(part) == FOLLOWER)
			GALE_APPEND(followers, follower_count, part);
	for (unsigned task = 0; task < s->task_count; task++)
		s->seat_of[task] = NOWHERE;

	struct rank *heap = gale_alloc(s->seat_count, sizeof(*heap));
	bool dealt = true;
	for (enum turn turn = BOUND; turn < TURNS; turn++) {
		for (const struct part *part = s->parts; dealt && part < end; part++) {
			if (turn_of(part) != turn)
				continue;
			begin_part(s, part);
			if (turn != FOLLOWER)
				keep_previous(s, part, previous_tasks);
			for (unsigned demand = 0; dealt && demand < part->demands; demand++)
				dealt = deal_demand(s, part, demand, heap, error);
			deal_followers(s, followers, follower_count);
		}
	}
	free(heap);
	free(followers);
	return dealt;
}
