// SPDX-License-Identifier: BSD-3-Clause
// Prints what a topology's workers have written, for gale logs and gale submit --wait.
#include <errno.h>

#include "control/cluster/client_private.h"
#include "control/cluster/logs.h"

#define FOLLOW_PERIOD (200 * GALE_MILLISECOND)
// How long the last of the output is waited for, if its supervisor is paused or restarting.
#define SUPERVISOR_TIMEOUT (60 * GALE_SECOND)
// The engine and the components begin their messages so. The cluster's own begin with the time.
#define WARNING_PREFIX "gale: "

struct output_reader {
	struct cluster_client *cluster;
	const struct log_request *request;
	struct topology_view view;
	json_t *offsets; // how far each file has been printed
	bool has_former_output; // from a machine that the worker has left

	// These describe the last pass over the files.
	char *error;
	bool worth_retrying; // the supervisor of one of the present workers did not answer
};

json_t *output_read(struct cluster_client *cluster, const struct topology_view *view,
		    const char *machine, unsigned worker, const char *file, int64_t offset,
		    gale_buffer *lines)
{
	json_auto_t *supervisor = store_get(cluster->store, STORE_MACHINES, machine);
	json_auto_t *request = json_pack(
		"{ss ss ss si ss sI sb}", "verb", "read", "name", text_at(view->topology, "name"),
		"id", text_at(view->topology, "id"), "worker", worker, "file", file, "offset",
		(json_int_t)offset, "complete", view_is_over(view));
	lines->size = 0;
	if (json_is_object(supervisor))
		return channel_ask(&cluster->key, text_at(supervisor, "address"), request, NULL,
				   lines);
	json_t *reply = reply_failure("the supervisor of %s is not running", machine);
	json_object_set_new(reply, "unreachable", json_true());
	return reply;
}

static void print_messages(const struct log_request *request, const char *prefix,
			   const gale_buffer *lines)
{
	for (const char *line = lines->data, *end = line + lines->size, *next; line < end;
	     line = next) {
		next = memchr(line, '\n', end - line);
		next = next != NULL ? next + 1 : end;
		const bool warning = (size_t)(next - line) > strlen(WARNING_PREFIX) &&
				     memcmp(line, WARNING_PREFIX, strlen(WARNING_PREFIX)) == 0;
		if (warning || !request->only_warnings)
			fprintf(request->messages, "%s: %.*s", prefix, (int)(next - line), line);
	}
}

// Prints what is new in one file. `log` is {machine, worker}.
static void print_file(struct output_reader *reader, const json_t *log, const char *file, FILE *to)
{
	const struct topology_view *view = &reader->view;
	const char *machine = text_at(log, "machine");
	const unsigned worker = integer_at(log, "worker");
	GALE_AUTO_FREE char *source = gale_sprintf("worker %u on %s", worker, machine);
	GALE_AUTO_FREE char *key = gale_sprintf("%s %s", source, file);
	GALE_AUTO_BUFFER gale_buffer lines = { 0 };
	do {
		json_auto_t *reply = output_read(reader->cluster, view, machine, worker, file,
						 integer_at(reader->offsets, key), &lines);
		if (reply_error(reply) != NULL)
			set_error(&reader->error, "no log from %s: %s", source, reply_error(reply));
		else if (flag_at(reply, "missing") &&
			 text_is(member_of(view->members, "status", worker), "machine", machine))
			set_error(&reader->error, "no log from %s: its %s has been removed", source,
				  file);
		const bool present =
			text_is(topology_slot(view->topology, worker), "machine", machine);
		reader->worth_retrying |= flag_at(reply, "unreachable") && present;
		reader->has_former_output |=
			!present && lines.size > 0 && strcmp(file, WORKER_OUTPUT) == 0;
		json_object_set(reader->offsets, key, json_object_get(reply, "offset"));
		if (flag_at(reply, "skipped"))
			fprintf(stderr, "%s: the older part of its %s is no longer kept\n", source,
				file);
		if (lines.size > 0 && strcmp(file, WORKER_LOG) == 0)
			print_messages(reader->request, source, &lines);
		else if (lines.size > 0)
			fwrite(lines.data, 1, lines.size, to);
		fflush(to);
	} while (lines.size >= LOGS_READ_SIZE / 2 ||
		 (lines.size > 0 && topology_has_ended(view->topology)));
}

// Returns NULL, or a failed reply if there is no point in another pass.
static json_t *print_files(struct output_reader *reader)
{
	const struct log_request *request = reader->request;
	free(reader->error);
	reader->error = NULL;
	reader->worth_retrying = false;
	json_t *log;
	size_t i, chosen = 0;
	json_array_foreach(json_object_get(reader->view.topology, "logs"), i, log) {
		if (request->worker >= 0 && request->worker != integer_at(log, "worker"))
			continue;
		chosen++;
		print_file(reader, log, WORKER_LOG, request->messages);
		print_file(reader, log, WORKER_OUTPUT, request->output);
		if (ferror(request->output))
			return reply_failure("cannot write the output: %s", strerror(errno));
	}
	if (chosen == 0)
		return reply_refusal("%s has workers 0 to %u", request->name,
				     topology_workers(reader->view.topology) - 1);
	return NULL;
}

// A topology with state that sends all its results elsewhere is whole without a lost machine's
// logs.
static bool needs_every_log(const struct log_request *request, const json_t *topology)
{
	return !request->only_warnings || topology_state(topology) == NULL ||
	       flag_at(json_object_get(topology, "plan"), "prints");
}

// Prints the files of the topology in `view`, and leaves the last view there. Returns NULL, or a
// failed reply. `has_former_output` may be NULL.
static json_t *print_logs(struct cluster_client *cluster, const struct log_request *request,
			  struct topology_view *view, bool *has_former_output)
{
	struct output_reader reader = { cluster, request, *view, .offsets = json_object() };
	json_t *failure = NULL;
	for (int64_t over_at = 0; (failure = print_files(&reader)) == NULL && request->follow;) {
		if (view_is_over(&reader.view)) {
			if (!reader.worth_retrying)
				break;
			if (over_at == 0) {
				fprintf(stderr, "%s; waiting for it\n", reader.error);
				over_at = boot_clock();
			} else if (boot_clock() - over_at > SUPERVISOR_TIMEOUT) {
				break;
			}
		}
		mainloop_wait(FOLLOW_PERIOD);
		if ((failure = view_update(cluster, &reader.view)) != NULL)
			break;
	}
	if (failure == NULL && reader.error != NULL) {
		if (needs_every_log(request, reader.view.topology))
			failure = reply_failure("%s", reader.error);
		else
			fprintf(stderr, "%s\n", reader.error);
	}
	if (has_former_output != NULL)
		*has_former_output = reader.has_former_output;
	*view = reader.view;
	free(reader.error);
	json_decref(reader.offsets);
	return failure;
}

json_t *cluster_print_logs(struct client *client, const struct log_request *request)
{
	struct cluster_client *cluster = (struct cluster_client *)client;
	AUTO_VIEW struct topology_view view = { 0 };
	return view_read(cluster, request->name, &view) ?:
	       print_logs(cluster, request, &view, NULL) ?: json_object();
}

// Returns NULL if the results of a topology that is over are whole, or else a failed reply.
static json_t *check_results(struct cluster_client *cluster, const struct topology_view *view)
{
	const json_t *topology = view->topology;
	const char *name = text_at(topology, "name");
	if (!topology_is_live(topology) && text_is(topology, "phase", "killed"))
		return reply_failure("%s was killed before it had finished, so its results are "
				     "partial",
				     name);
	return check_losses(cluster, view, (struct cluster_loss){ 0 },
			    "has ended, but its results may be partial");
}

// A restore takes files back to the checkpoint, but not what the workers have printed.
static json_t *check_repeats(struct cluster_client *cluster, const json_t *topology,
			     bool has_former_output)
{
	struct cluster_loss loss;
	if (!loss_count(cluster->store, topology, &loss))
		return reply_failure("ZooKeeper is out of reach");
	if (topology_state(topology) == NULL || !(loss.workers > 0 || loss.declined) ||
	    !(loss.had_output || has_former_output))
		return NULL;
	return reply_failure("%s went back to a checkpoint, so rows may have "
			     "been printed twice; print to a file to get each once",
			     text_at(topology, "name"));
}

json_t *cluster_print_results(struct client *client, const json_t *submitted, FILE *output)
{
	struct cluster_client *cluster = (struct cluster_client *)client;
	AUTO_VIEW struct topology_view view = { json_incref((json_t *)submitted) };
	json_t *failure;
	// A run on finite input may start again, so only its final output is printed.
	while ((failure = view_update(cluster, &view)) == NULL &&
	       !topology_is_live(view.topology) && !view_is_over(&view))
		mainloop_wait(FOLLOW_PERIOD);
	const struct log_request request = { text_at(submitted, "name"), -1, true, output, stderr,
					     .only_warnings = true };
	// With state, the next run does not print again what a failed one has printed.
	if (failure == NULL && topology_state(view.topology) == NULL)
		failure = check_not_failed(view.topology);
	bool has_former_output;
	return failure ?: print_logs(cluster, &request, &view, &has_former_output) ?:
	       check_not_failed(view.topology) ?: check_results(cluster, &view) ?:
	       check_repeats(cluster, view.topology, has_former_output) ?: json_object();
}
