// SPDX-License-Identifier: BSD-3-Clause
// Gives workers to machines: first where components need them, then where they were before, and
// the rest spread out.
#include "control/cluster/scheduling.h"

#include <stdlib.h>

#include <gale/memory.h>

// The machine name or label that `place` gives for a task, or NULL.
static const char *place_of(const struct sched_component *component, unsigned task)
{
	return json_string_value(json_array_get(json_object_get(component->json, "place"),
						task % component->places));
}

static bool has_label(const struct sched_machine *machine, const char *label)
{
	return label == NULL || strcmp(label, machine->name) == 0 ||
	       list_has(json_object_get(machine->offer, "labels"), label);
}

bool machine_suits(const struct sched_machine *machine, const struct sched_component *component,
		   unsigned task)
{
	if (!component->constrained)
		return true;
	size_t i;
	const json_t *label, *port;
	json_array_foreach(json_object_get(component->json, "labels"), i, label)
		if (!has_label(machine, json_string_value(label)))
			return false;
	json_array_foreach(json_object_get(component->json, "ports"), i, port)
		if (!list_has(json_object_get(machine->offer, "ports"),
			      json_string_value(port) ?: ""))
			return false;
	return has_label(machine, place_of(component, task));
}

static bool read_plan(struct scheduling *s, const json_t *plan, char **error)
{
	const json_t *components = json_object_get(plan, "components");
	s->cores = integer_at(plan, "cores") ?: 1;
	s->component_count = json_array_size(components);
	s->components = gale_alloc(s->component_count, sizeof(*s->components));
	for (unsigned i = 0; i < s->component_count; i++) {
		const json_t *json = json_array_get(components, i);
		uint64_t tasks = integer_at(json, "tasks");
		if (tasks > SCHEDULE_MAX_TASKS - s->task_count)
			return set_error(error, "a topology may have %d tasks", SCHEDULE_MAX_TASKS);
		size_t places = json_array_size(json_object_get(json, "place"));
		s->components[i] = (struct sched_component){
			.json = json,
			.inputs = json_object_get(json, "inputs"),
			.beside = json_object_get(json, "beside"),
			.first = s->task_count,
			.tasks = tasks,
			.places = MIN(places, tasks) ?: 1,
			.apart = flag_at(json, "apart"),
			.constrained = places > 0 || flag_at(json, "apart") ||
				       json_array_size(json_object_get(json, "ports")) > 0 ||
				       json_array_size(json_object_get(json, "labels")) > 0,
		};
		const json_t *leader = json_object_get(json, "together");
		if (json_is_integer(leader) && (uint64_t)json_integer_value(leader) <= i)
			s->components[i].leader = &s->components[json_integer_value(leader)];
		s->task_count += tasks;
	}
	s->worker_of = gale_alloc(s->task_count, sizeof(struct sched_worker *));
	return s->task_count > 0 || set_error(error, "the topology has no tasks");
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct sched_machine *)a)->name,
		      ((const struct sched_machine *)b)->name);
}

static void read_machines(struct scheduling *s, const json_t *machines, const json_t *former_slots)
{
	s->machines = gale_alloc(json_object_size(machines) + 1, sizeof(*s->machines));
	const char *name;
	json_t *offer;
	json_object_foreach((json_t *)machines, name, offer) {
		json_t *cpus = json_copy(json_object_get(offer, "cpus"));
		s->machines[s->machine_count++] =
			(struct sched_machine){ name, offer, cpus, json_array_size(cpus) };
	}
	qsort(s->machines, s->machine_count, sizeof(*s->machines), by_name);

	s->workers = gale_alloc(s->worker_count, sizeof(*s->workers));
	for (unsigned i = 0; i < s->worker_count; i++) {
		struct sched_machine wanted = { text_at(json_array_get(former_slots, i),
							"machine") };
		s->workers[i].former_machine =
			bsearch(&wanted, s->machines, s->machine_count, sizeof(wanted), by_name);
	}
}

static void put_on(const struct scheduling *s, struct sched_worker *worker,
		   struct sched_machine *machine)
{
	worker->machine = machine;
	worker->slot.parent = &machine->usage;
	machine->free_cores -= s->cores;
	machine->workers++;
}

// Whether the machine has room for another worker. With a component, it must also suit that task
// and have no worker yet, since a second one there would not add to the machines that suit it.
static bool can_take(const struct scheduling *s, const struct sched_machine *machine,
		     const struct sched_component *component, unsigned task)
{
	return machine->free_cores >= s->cores &&
	       (component == NULL ||
		(machine->workers == 0 && machine_suits(machine, component, task)));
}

static bool put_on_former(const struct scheduling *s, struct sched_worker *worker,
			  const struct sched_component *component, unsigned task)
{
	if (worker->machine || !worker->former_machine ||
	    !can_take(s, worker->former_machine, component, task))
		return false;
	put_on(s, worker, worker->former_machine);
	return true;
}

static struct sched_machine *
emptiest_machine(const struct scheduling *s, const struct sched_component *component, unsigned task)
{
	struct sched_machine *best = NULL, *end = s->machines + s->machine_count;
	for (struct sched_machine *machine = s->machines; machine < end; machine++)
		if ((best == NULL || machine->workers < best->workers ||
		     (machine->workers == best->workers &&
		      machine->free_cores > best->free_cores)) &&
		    can_take(s, machine, component, task))
			best = machine;
	return best;
}

// A worker that has no machine yet, and if possible no former machine that it would lose.
static struct sched_worker *unplaced_worker(const struct scheduling *s)
{
	struct sched_worker *found = NULL;
	for (unsigned i = 0; i < s->worker_count && (found == NULL || found->former_machine); i++)
		if (s->workers[i].machine == NULL)
			found = &s->workers[i];
	return found;
}

static bool refuse_constraint(const struct scheduling *s, const struct sched_component *component,
			      unsigned task, unsigned machines, char **error)
{
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	gale_buffer_printf(&text, "%s needs ", text_at(component->json, "name"));
	gale_buffer_printf(&text, machines == 1 ? "a machine" : "%u machines", machines);
	if (place_of(component, task) != NULL)
		gale_buffer_printf(&text, " named or labelled %s", place_of(component, task));
	size_t i;
	const json_t *label, *port;
	json_array_foreach(json_object_get(component->json, "labels"), i, label)
		gale_buffer_printf(&text, " %s %s", i ? "and" : "labelled",
				   json_string_value(label));
	json_array_foreach(json_object_get(component->json, "ports"), i, port)
		gale_buffer_printf(&text, " %s port %s", i ? "and" : "with",
				   json_string_value(port));

	unsigned suited = 0;
	for (unsigned m = 0; m < s->machine_count; m++)
		suited += machine_suits(&s->machines[m], component, task);
	const char *need = gale_buffer_string(&text);
	if (suited < machines)
		set_error(error, "%s, and the cluster has %u", need, suited);
	else if (emptiest_machine(s, component, task) == NULL)
		set_error(error, "%s, and too few cores are free there", need);
	else
		set_error(error, "%s, which takes more workers than %u; raise --workers", need,
			  s->worker_count);
	return false;
}

// Puts workers on enough machines for the tasks that share one entry of the component's `place`.
static bool meet_constraint(struct scheduling *s, const struct sched_component *component,
			    unsigned place, char **error)
{
	const unsigned wanted =
		component->apart ? howmany(component->tasks - place, component->places) : 1;
	unsigned met = 0;
	for (unsigned i = 0; i < s->machine_count; i++)
		met += s->machines[i].workers > 0 &&
		       machine_suits(&s->machines[i], component, place);
	for (unsigned i = 0; i < s->worker_count && met < wanted; i++)
		met += put_on_former(s, &s->workers[i], component, place);
	for (; met < wanted; met++) {
		struct sched_worker *worker = unplaced_worker(s);
		struct sched_machine *machine = emptiest_machine(s, component, place);
		if (worker == NULL || machine == NULL)
			return refuse_constraint(s, component, place, wanted, error);
		put_on(s, worker, machine);
	}
	return true;
}

static bool check_room(const struct scheduling *s, char **error)
{
	unsigned room = 0;
	for (unsigned i = 0; i < s->machine_count; i++)
		room += s->machines[i].free_cores / s->cores;
	if (s->machine_count == 0)
		return set_error(error, "no supervisor is running");
	return room >= s->worker_count ||
	       set_error(error,
			 "it needs %u worker%s of %u core%s, and there are free cores for %u",
			 s->worker_count, s->worker_count == 1 ? "" : "s", s->cores,
			 s->cores == 1 ? "" : "s", room);
}

static bool place_workers(struct scheduling *s, char **error)
{
	// `apart` comes last, because the machines chosen for other constraints may serve it too.
	for (int apart = 0; apart <= 1; apart++) {
		for (unsigned i = 0; i < s->component_count; i++) {
			const struct sched_component *component = &s->components[i];
			for (unsigned place = 0; place < component->places; place++)
				if (component->constrained && component->apart == apart &&
				    !meet_constraint(s, component, place, error))
					return false;
		}
	}
	for (unsigned i = 0; i < s->worker_count; i++)
		put_on_former(s, &s->workers[i], NULL, 0);
	for (unsigned i = 0; i < s->worker_count; i++)
		if (s->workers[i].machine == NULL)
			put_on(s, &s->workers[i], emptiest_machine(s, NULL, 0));
	return true;
}

// Moves CPUs from `free_cpus` to `taken` until it has enough: any, or only those of `wanted`.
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

// Workers that stay on their machine get their former CPUs back before any other takes one.
static json_t *write_assignment(const struct scheduling *s, const json_t *former_slots)
{
	json_t *slots = json_array(), *tasks = json_array(), *cpus[s->worker_count];
	for (unsigned i = 0; i < s->worker_count; i++) {
		const struct sched_worker *worker = &s->workers[i];
		cpus[i] = worker->slot.usage.load ? json_array() : NULL;
		if (cpus[i] != NULL && worker->machine == worker->former_machine)
			take_cpus(worker->machine->free_cpus,
				  json_object_get(json_array_get(former_slots, i), "cpus"),
				  s->cores, cpus[i]);
	}
	for (unsigned i = 0; i < s->worker_count; i++) {
		struct sched_worker *worker = &s->workers[i];
		if (cpus[i] == NULL)
			continue;
		take_cpus(worker->machine->free_cpus, NULL, s->cores, cpus[i]);
		worker->number = json_array_size(slots);
		json_array_append_new(slots, json_pack("{ss so}", "machine", worker->machine->name,
						       "cpus", cpus[i]));
	}
	for (unsigned task = 0; task < s->task_count; task++)
		json_array_append_new(tasks, json_integer(s->worker_of[task]->number));
	return json_pack("{so so}", "slots", slots, "tasks", tasks);
}

json_t *schedule(const json_t *machines, const json_t *plan, unsigned workers,
		 const json_t *previous, char **error)
{
	if (workers < 1 || workers > SCHEDULE_MAX_WORKERS) {
		set_error(error, "a topology has 1 to %d workers", SCHEDULE_MAX_WORKERS);
		return NULL;
	}
	struct scheduling s = { .worker_count = workers };
	const json_t *former_slots = json_object_get(previous, "slots");
	json_t *assignment = NULL;
	read_machines(&s, machines, former_slots);
	if (read_plan(&s, plan, error) && check_room(&s, error) && place_workers(&s, error) &&
	    deal_tasks(&s, json_object_get(previous, "tasks"), error))
		assignment = write_assignment(&s, former_slots);
	for (unsigned i = 0; i < s.machine_count; i++)
		json_decref(s.machines[i].free_cpus);
	free(s.worker_of);
	free(s.components);
	free(s.workers);
	free(s.machines);
	return assignment;
}
