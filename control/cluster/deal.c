// SPDX-License-Identifier: BSD-3-Clause
// Gives tasks to workers. A task stays where it was if it may, and otherwise goes to the worker
// where it costs least (control/placement/cost.h).
#include "control/cluster/scheduling.h"

static slot_cost cost_of_worker(const struct scheduling *s, unsigned index)
{
	return cost_of_slot(&s->workers[index].slot, index, (struct slot_request){ 0 });
}

static void sift_down(slot_cost *heap, unsigned count, unsigned at)
{
	const slot_cost sinking = heap[at];
	for (unsigned child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && heap[child + 1] < heap[child];
		if (heap[child] >= sinking)
			break;
		heap[at] = heap[child];
	}
	heap[at] = sinking;
}

// Costs only rise, so the heap may hold stale ones: a top that is up to date is the least of all.
static struct sched_worker *cheapest_worker(const struct scheduling *s, slot_cost *heap,
					    unsigned count)
{
	for (; count > 0; sift_down(heap, count, 0)) {
		const slot_cost now = cost_of_worker(s, cost_slot_index(heap[0]));
		if (now == heap[0])
			return &s->workers[cost_slot_index(now)];
		heap[0] = now;
	}
	return NULL;
}

static void assign(struct scheduling *s, const struct sched_component *component, unsigned task,
		   struct sched_worker *worker)
{
	if (component->leader != NULL)
		component->leader->group_worker = worker;
	s->worker_of[component->first + task] = worker;
	slot_add_task(&worker->slot, 1);
}

// The component that a list of component numbers has at `i`, or NULL.
static const struct sched_component *listed(const struct scheduling *s, const json_t *list,
					    size_t i)
{
	const json_t *number = json_array_get(list, i);
	uint64_t index = json_integer_value(number);
	return number != NULL && index < s->component_count ? &s->components[index] : NULL;
}

static void count_neighbours(struct scheduling *s, const struct sched_component *other)
{
	for (unsigned task = other->first; task < other->first + other->tasks; task++)
		if (s->worker_of[task] != NULL)
			s->worker_of[task]->slot.neighbours++;
}

// A bolt's neighbours are the tasks of its inputs, and a spout's are those of its consumers.
static void begin_component(struct scheduling *s, const struct sched_component *component)
{
	for (unsigned i = 0; i < s->worker_count; i++) {
		struct slot *slot = &s->workers[i].slot;
		slot->usage.own_tasks = slot->parent->own_tasks = slot->neighbours = 0;
	}
	const struct sched_component *input;
	for (size_t i = 0; (input = listed(s, component->inputs, i)) != NULL; i++)
		count_neighbours(s, input);
	for (unsigned k = 0; json_array_size(component->inputs) == 0 && k < s->component_count; k++)
		for (size_t i = 0; (input = listed(s, s->components[k].inputs, i)) != NULL; i++)
			if (input == component)
				count_neighbours(s, &s->components[k]);
}

static struct sched_worker *group_worker(const struct sched_component *component)
{
	return component->leader != NULL ? component->leader->group_worker : NULL;
}

static bool may_run(const struct sched_component *component, unsigned task,
		    const struct sched_worker *worker)
{
	return (group_worker(component) == NULL || worker == group_worker(component)) &&
	       machine_suits(worker->machine, component, task) &&
	       !(component->apart && worker->machine->usage.own_tasks > 0);
}

static void keep_previous(struct scheduling *s, const struct sched_component *component,
			  const json_t *previous)
{
	for (unsigned task = 0; task < component->tasks; task++) {
		const json_t *number = json_array_get(previous, component->first + task);
		uint64_t index = json_integer_value(number);
		if (json_is_integer(number) && index < s->worker_count &&
		    may_run(component, task, &s->workers[index]))
			assign(s, component, task, &s->workers[index]);
	}
}

// Deals the tasks that share one entry of the component's `place`.
static bool deal_place(struct scheduling *s, const struct sched_component *component,
		       unsigned place, char **error)
{
	slot_cost heap[s->worker_count];
	unsigned count = 0;
	for (unsigned i = 0; i < s->worker_count; i++)
		if (machine_suits(s->workers[i].machine, component, place))
			heap[count++] = cost_of_worker(s, i);
	for (unsigned i = count / 2; i-- > 0;)
		sift_down(heap, count, i);

	for (unsigned task = place; task < component->tasks; task += component->places) {
		if (s->worker_of[component->first + task] != NULL)
			continue;
		struct sched_worker *worker =
			group_worker(component) ?: cheapest_worker(s, heap, count);
		if (worker == NULL || !may_run(component, task, worker))
			return set_error(error, "%s cannot be placed as asked: %s",
					 text_at(component->json, "name"),
					 group_worker(component)
						 ? "its tasks must share one worker"
						 : "two of its tasks would share a machine");
		assign(s, component, task, worker);
	}
	return true;
}

// Puts each task of a component with `beside` on the worker of its source task, once that has one.
// Tasks that must share a worker all follow the first of them.
static void follow_sources(struct scheduling *s, const struct sched_component *component)
{
	const struct sched_component *source;
	unsigned task = 0;
	for (size_t i = 0; (source = listed(s, component->beside, i)) != NULL; i++)
		for (unsigned k = 0; k < source->tasks && task < component->tasks; k++, task++)
			if (s->worker_of[component->first + task] == NULL &&
			    s->worker_of[source->first + k] != NULL)
				assign(s, component, task,
				       group_worker(component) ?: s->worker_of[source->first + k]);
}

// Components are dealt in this order, so that those with the least choice come first.
enum deal_pass { PASS_CONSTRAINED, PASS_USER, PASS_SYSTEM, PASS_BESIDE, PASSES };

static enum deal_pass pass_of(const struct sched_component *component)
{
	if (component->constrained)
		return PASS_CONSTRAINED;
	if (component->beside != NULL)
		return PASS_BESIDE; // by then only tasks without a source task to follow are left
	return flag_at(component->json, "system") ? PASS_SYSTEM : PASS_USER;
}

bool deal_tasks(struct scheduling *s, const json_t *previous_tasks, char **error)
{
	const struct sched_component *end = s->components + s->component_count;
	for (enum deal_pass pass = 0; pass < PASSES; pass++) {
		for (const struct sched_component *component = s->components; component < end;
		     component++) {
			if (pass_of(component) != pass)
				continue;
			begin_component(s, component);
			if (pass != PASS_BESIDE)
				keep_previous(s, component, previous_tasks);
			for (unsigned place = 0; place < component->places; place++)
				if (!deal_place(s, component, place, error))
					return false;
			for (const struct sched_component *other = s->components; other < end;
			     other++)
				if (other->beside != NULL && !other->constrained)
					follow_sources(s, other);
		}
	}
	return true;
}
