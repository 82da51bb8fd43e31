// SPDX-License-Identifier: BSD-3-Clause
// Checks a new version against a checkpoint that has the running version's stores, without rows.
#include "control/cluster/upgrade.h"

#include "control/worker/checkpoint/checkpoints.h"
#include "dataplane/graph/node.h"

json_t *upgrade_list_stores(gale_worker *worker)
{
	const struct engine *engine = &worker->engine;
	json_t *stores = json_array();
	for (unsigned c = 0; c < engine->graph->component_count; c++) {
		const struct component *component = engine->graph->components[c];
		const gale_task *task = first_local_task(engine, component);
		for (unsigned i = 0; task && keeps_own_state(component) && i < task->stores->count;
		     i++) {
			const struct task_store *store = task->stores->list[i];
			if (store->spec.meaning != NULL && !store->of_engine)
				json_array_append_new(stores, json_pack("[ssss]", component->name,
									component->type->name,
									store->spec.name,
									store->spec.meaning));
		}
	}
	return json_pack("{so}", "stores", stores);
}

struct upgrade_trial {
	struct checkpoint_file file;
	bool misfit;
};

static void add_sections(struct checkpoint_file *file, const json_t *stores)
{
	size_t i;
	json_t *store;
	json_array_foreach(stores, i, store) {
		struct checkpoint_section section = { 0 };
		if (json_unpack(store, "[ssss]", &section.component, &section.type, &section.store,
				&section.meaning) == 0)
			GALE_APPEND(file->sections, file->section_count, section);
	}
}

static char *open_nothing(void *context, struct checkpoint_folder *folder, struct restore *restore)
{
	(void)context, (void)folder, (void)restore;
	return NULL;
}

static bool check_stores(void *context, const struct restore *restore)
{
	struct upgrade_trial *trial = context;
	struct restore described = *restore;
	described.files = &trial->file;
	described.file_count = 1;
	trial->misfit = !restore_check(&described);
	return !trial->misfit;
}

// The tasks that must stay closed are given to a worker that does not exist.
static uint32_t *share_out(const struct graph *graph)
{
	uint32_t *worker_of = gale_alloc(graph->task_count + 1, sizeof(*worker_of));
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *component = graph->components[c];
		for (unsigned i = 0; i < component->tasks.count; i++)
			worker_of[component->tasks.first + i] =
				is_spout(component) || component->traits & GALE_EXTERNAL ||
				node_of(component)->device_count > 0;
	}
	return worker_of;
}

static void notify_nobody(void *context, gale_task *remote)
{
	(void)context, (void)remote;
}

// A bolt may fail to open here and not on the cluster, so only a misfit counts.
char *upgrade_check(gale_topology *topology, const json_t *replies)
{
	GALE_AUTO_FREE uint32_t *worker_of = share_out(&topology->graph);
	topology->settings.user = NULL;
	topology->settings.eal.count = 0;
	gale_worker *worker =
		worker_create(topology, &(struct share){ worker_of, .notify = notify_nobody });
	if (worker == NULL)
		return NULL;
	struct upgrade_trial trial = { 0 };
	for (size_t i = 0; i < json_array_size(replies); i++)
		add_sections(&trial.file, json_object_get(json_array_get(replies, i), "stores"));
	worker->checkpoints->source =
		(struct checkpoint_source){ open_nothing, check_stores, &trial };
	worker_open(worker);
	char *error = trial.misfit ? gale_strdup(worker->engine.failure) : NULL;
	engine_halt(&worker->engine);
	worker_close(worker);
	worker_destroy(worker);
	checkpoint_file_close(&trial.file);
	return error;
}
