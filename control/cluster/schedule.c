// SPDX-License-Identifier: BSD-3-Clause
// Gives workers to machines: first where components demand them, then where they were before, and
// the rest spread out.
#include "control/cluster/scheduling.h"

#include <stdlib.h>

#include <gale/memory.h>

static const char *place_of(const struct part *part, unsigned task)
{
	return json_string_value(
		json_array_get(json_object_get(part->json, "place"), task % part->demands));
}

static bool is_called(const struct host *host, const char *label)
{
	return label == NULL || strcmp(label, host->name) == 0 ||
	       list_has(json_object_get(host->offer, "labels"), label);
}

bool host_suits(const struct host *host, const struct part *part, unsigned task)
{
	if (part == NULL || !part->bound)
		return true;
	size_t i;
	const json_t *label, *port;
	json_array_foreach(json_object_get(part->json, "labels"), i, label)
		if (!is_called(host, json_string_value(label)))
			return false;
	json_array_foreach(json_object_get(part->json, "ports"), i, port)
		if (!list_has(json_object_get(host->offer, "ports"), json_string_value(port) ?: ""))
			return false;
	return is_called(host, place_of(part, task));
}

static bool read_plan(struct scheduling *s, const json_t *plan, char **error)
{
	const json_t *components = json_object_get(plan, "components");
	s->cores = integer_at(plan, "cores") ?: 1;
	s->part_count = json_array_size(components);
	s->parts = gale_alloc(s->part_count, sizeof(*s->parts));
	for (unsigned i = 0; i < s->part_count; i++) {
		const json_t *json = json_array_get(components, i);
		uint64_t tasks = integer_at(json, "tasks");
		if (tasks > SCHEDULE_MAX_TASKS - s->task_count)
			return set_error(error, "a topology may have %d tasks", SCHEDULE_MAX_TASKS);
		size_t places = json_array_size(json_object_get(json, "place"));
		s->parts[i] = (struct part){
			.json = json,
			.name = text_at(json, "name"),
			.first = s->task_count,
			.tasks = tasks,
			.demands = (places < tasks ? places : tasks) ?: 1,
			.bound = places > 0 || flag_at(json, "apart") ||
				 json_array_size(json_object_get(json, "ports")) > 0 ||
				 json_array_size(json_object_get(json, "labels")) > 0,
			.group_seat = NOWHERE,
		};
		const json_t *group = json_object_get(json, "together");
		if (json_is_integer(group) && (uint64_t)json_integer_value(group) <= i)
			s->parts[i].shared_seat = &s->parts[json_integer_value(group)].group_seat;
		s->task_count += tasks;
	}
	s->seat_of = gale_alloc(s->task_count, sizeof(*s->seat_of));
	return s->task_count > 0 || set_error(error, "the topology has no tasks");
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct host *)a)->name, ((const struct host *)b)->name);
}

static void read_machines(struct scheduling *s, const json_t *machines, const json_t *former_slots)
{
	s->hosts = gale_alloc(json_object_size(machines) + 1, sizeof(*s->hosts));
	const char *name;
	json_t *offer;
	json_object_foreach((json_t *)machines, name, offer)
		s->hosts[s->host_count++] =
			(struct host){ name, offer,
				       json_array_size(json_object_get(offer, "cpus")) };
	qsort(s->hosts, s->host_count, sizeof(*s->hosts), by_name);

	s->seats = gale_alloc(s->seat_count, sizeof(*s->seats));
	for (unsigned i = 0; i < s->seat_count; i++) {
		struct host wanted = { text_at(json_array_get(former_slots, i), "machine") };
		const struct host *former =
			bsearch(&wanted, s->hosts, s->host_count, sizeof(wanted), by_name);
		s->seats[i] = (struct seat){ NOWHERE, former ? (int)(former - s->hosts) : NOWHERE };
	}
}

static void settle(struct scheduling *s, struct seat *seat, int host)
{
	seat->host = host;
	s->hosts[host].free_cores -= s->cores;
	s->hosts[host].workers++;
}

// A demand is only ever met by a machine that has no worker yet.
static bool can_take(const struct scheduling *s, int host, const struct part *part, unsigned task)
{
	const struct host *candidate = &s->hosts[host];
	return candidate->free_cores >= s->cores && (part == NULL || candidate->workers == 0) &&
	       host_suits(candidate, part, task);
}

static bool settle_as_before(struct scheduling *s, struct seat *seat, const struct part *part,
			     unsigned task)
{
	bool can = seat->host == NOWHERE && seat->former_host != NOWHERE &&
		   can_take(s, seat->former_host, part, task);
	if (can)
		settle(s, seat, seat->former_host);
	return can;
}

static int emptiest_host(const struct scheduling *s, const struct part *part, unsigned task)
{
	int best = NOWHERE;
	for (int i = 0; i < (int)s->host_count; i++) {
		const struct host *host = &s->hosts[i], *rival = &s->hosts[best < 0 ? i : best];
		if ((host == rival || host->workers < rival->workers ||
		     (host->workers == rival->workers && host->free_cores > rival->free_cores)) &&
		    can_take(s, i, part, task))
			best = i;
	}
	return best;
}

// One that has no former machine to lose, if possible.
static struct seat *vacant_seat(const struct scheduling *s)
{
	struct seat *vacant = NULL;
	for (struct seat *seat = s->seats; seat < s->seats + s->seat_count; seat++) {
		if (seat->host == NOWHERE && seat->former_host == NOWHERE)
			return seat;
		vacant = seat->host == NOWHERE ? seat : vacant;
	}
	return vacant;
}

static bool refuse_demand(const struct scheduling *s, const struct part *part, unsigned task,
			  unsigned machines, char **error)
{
	gale_buffer need = { 0 };
	gale_buffer_printf(&need, machines == 1 ? "a machine" : "%u machines", machines);
	if (place_of(part, task) != NULL)
		gale_buffer_printf(&need, " named or labelled %s", place_of(part, task));
	size_t i;
	const json_t *label, *port;
	json_array_foreach(json_object_get(part->json, "labels"), i, label)
		gale_buffer_printf(&need, " %s %s", i ? "and" : "labelled",
				   json_string_value(label));
	json_array_foreach(json_object_get(part->json, "ports"), i, port)
		gale_buffer_printf(&need, " %s port %s", i ? "and" : "with",
				   json_string_value(port));

	unsigned suited = 0;
	for (unsigned host = 0; host < s->host_count; host++)
		suited += host_suits(&s->hosts[host], part, task);
	if (suited < machines)
		set_error(error, "%s needs %s, and the cluster has %u", part->name,
			  gale_buffer_string(&need), suited);
	else if (emptiest_host(s, part, task) == NOWHERE)
		set_error(error, "%s needs %s, and too few cores are free there", part->name,
			  gale_buffer_string(&need));
	else
		set_error(error, "%s needs %s, which takes more workers than %u; raise --workers",
			  part->name, gale_buffer_string(&need), s->seat_count);
	gale_buffer_free(&need);
	return false;
}

static bool meet_demand(struct scheduling *s, const struct part *part, unsigned task, char **error)
{
	unsigned wanted = 1, met = 0;
	if (flag_at(part->json, "apart"))
		wanted = (part->tasks - task + part->demands - 1) / part->demands;
	for (unsigned i = 0; i < s->host_count; i++)
		met += s->hosts[i].workers > 0 && host_suits(&s->hosts[i], part, task);
	for (unsigned i = 0; i < s->seat_count && met < wanted; i++)
		met += settle_as_before(s, &s->seats[i], part, task);
	for (; met < wanted; met++) {
		struct seat *seat = vacant_seat(s);
		int host = emptiest_host(s, part, task);
		if (seat == NULL || host == NOWHERE)
			return refuse_demand(s, part, task, wanted, error);
		settle(s, seat, host);
	}
	return true;
}

static bool check_room(const struct scheduling *s, char **error)
{
	unsigned room = 0;
	for (unsigned i = 0; i < s->host_count; i++)
		room += s->hosts[i].free_cores / s->cores;
	if (s->host_count == 0)
		return set_error(error, "no supervisor is running");
	return room >= s->seat_count ||
	       set_error(error,
			 "it needs %u worker%s of %u core%s, and there are free cores for %u",
			 s->seat_count, s->seat_count == 1 ? "" : "s", s->cores,
			 s->cores == 1 ? "" : "s", room);
}

static bool seat_workers(struct scheduling *s, char **error)
{
	// Any machine that is chosen for a narrow demand also serves "one a machine".
	for (int apart = 0; apart <= 1; apart++)
		for (const struct part *part = s->parts; part < s->parts + s->part_count; part++)
			for (unsigned task = 0; part->bound && task < part->demands; task++)
				if (flag_at(part->json, "apart") == apart &&
				    !meet_demand(s, part, task, error))
					return false;
	for (unsigned i = 0; i < s->seat_count; i++)
		settle_as_before(s, &s->seats[i], NULL, 0);
	for (unsigned i = 0; i < s->seat_count; i++)
		if (s->seats[i].host == NOWHERE)
			settle(s, &s->seats[i], emptiest_host(s, NULL, 0));
	return true;
}

// Moves those of `wanted` that are free, or else the first ones, until there are enough.
static void take_cpus(json_t *free_cpus, const json_t *wanted, unsigned enough, json_t *taken)
{
	for (size_t i = 0; i < json_array_size(free_cpus) && json_array_size(taken) < enough;) {
		json_t *cpu = json_array_get(free_cpus, i);
		bool fits = wanted == NULL;
		for (size_t k = 0; k < json_array_size(wanted); k++)
			fits |= json_equal(json_array_get(wanted, k), cpu);
		if (!fits) {
			i++;
			continue;
		}
		json_array_append(taken, cpu);
		json_array_remove(free_cpus, i);
	}
}

static json_t *write_assignment(const struct scheduling *s, const json_t *former_slots)
{
	json_t *slots = json_array(), *tasks = json_array(), *free_cpus = json_object();
	json_int_t *numbers = gale_alloc(s->seat_count, sizeof(*numbers));
	for (unsigned i = 0; i < s->seat_count; i++) {
		const struct seat *seat = &s->seats[i];
		const struct host *host = &s->hosts[seat->host];
		if (seat->tasks == 0)
			continue;
		if (json_object_get(free_cpus, host->name) == NULL)
			json_object_set_new(free_cpus, host->name,
					    json_copy(json_object_get(host->offer, "cpus")));
		json_t *cpus = json_array();
		if (seat->host == seat->former_host)
			take_cpus(json_object_get(free_cpus, host->name),
				  json_object_get(json_array_get(former_slots, i), "cpus"),
				  s->cores, cpus);
		numbers[i] = (json_int_t)json_array_size(slots);
		json_array_append_new(slots,
				      json_pack("{ss so}", "machine", host->name, "cpus", cpus));
	}
	size_t i;
	json_t *slot;
	json_array_foreach(slots, i, slot)
		take_cpus(json_object_get(free_cpus, text_at(slot, "machine")), NULL, s->cores,
			  json_object_get(slot, "cpus"));
	for (unsigned task = 0; task < s->task_count; task++)
		json_array_append_new(tasks, json_integer(numbers[s->seat_of[task]]));
	json_decref(free_cpus);
	free(numbers);
	return json_pack("{so so}", "slots", slots, "tasks", tasks);
}

json_t *schedule(const json_t *machines, const json_t *plan, unsigned workers,
		 const json_t *previous, char **error)
{
	if (workers < 1 || workers > SCHEDULE_MAX_WORKERS) {
		set_error(error, "a topology has 1 to %d workers", SCHEDULE_MAX_WORKERS);
		return NULL;
	}
	struct scheduling s = { .seat_count = workers };
	const json_t *former_slots = json_object_get(previous, "slots");
	json_t *assignment = NULL;
	read_machines(&s, machines, former_slots);
	if (read_plan(&s, plan, error) && check_room(&s, error) && seat_workers(&s, error) &&
	    deal_tasks(&s, json_object_get(previous, "tasks"), error))
		assignment = write_assignment(&s, former_slots);
	free(s.seat_of);
	free(s.parts);
	free(s.seats);
	free(s.hosts);
	return assignment;
}
