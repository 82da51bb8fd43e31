// SPDX-License-Identifier: BSD-3-Clause
// Gathers a topology's workers, and checks that they all have the folder with its state.
#include "control/cluster/rendezvous.h"

#include <inttypes.h>
#include <unistd.h>

#include "control/cluster/member.h"
#include "dataplane/base/log.h"

#define PERIOD (100 * GALE_MILLISECOND)
#define SHARE_IT "every machine must mount the same folder there"

struct rendezvous {
	struct cluster_member *member;
	struct checkpoint_folder *folder;
	struct restore *restore;
	json_t *identity, *start; // once worker 0 has taken the folder
	bool told_of_lock;
	char *error;
};

// Returns the workers for `start`, or NULL until all wait for this one.
static json_t *list_workers(const struct cluster_member *member, const json_t *members)
{
	json_auto_t *workers = json_array();
	for (unsigned i = 0; i < topology_workers(member->assignment); i++) {
		const json_t *lock = member_of(members, "worker", i);
		if (i > 0 && integer_at(lock, "leader") != member->incarnation)
			return NULL;
		json_array_append_new(workers, json_pack("{sI ss}", "incarnation",
							 (json_int_t)integer_at(lock, "_serial"),
							 "address", text_at(lock, "address")));
	}
	return json_incref(workers);
}

// A file server keeps the lock of a lost machine for a while, so a topology that has run waits.
static bool lock_folder(struct rendezvous *meeting, const json_t *members)
{
	GALE_AUTO_FREE char *error = checkpoint_folder_lock(meeting->folder);
	if (error == NULL)
		return true;
	if (!meeting->folder->busy || member_of(members, "status", 0) == NULL)
		return set_error(&meeting->error, "%s", error);
	if (!meeting->told_of_lock)
		log_line("waiting for the lock on %s, which another run or a lost machine holds",
			 meeting->folder->path);
	meeting->told_of_lock = true;
	return false;
}

// Returns the random text that tells this folder from any other, and first writes it if need be.
static json_t *read_identity(const char *folder, char **error)
{
	GALE_AUTO_FREE char *path = gale_sprintf("%s/identity", folder);
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	if (access(path, F_OK) != 0) {
		json_auto_t *id = random_id();
		if (!write_file(path, json_string_value(id), json_string_length(id), error))
			return NULL;
	}
	return read_file(path, 64, &text, error) ? lenient_string(gale_buffer_string(&text)) : NULL;
}

json_t *rendezvous_identify(const json_t *request)
{
	GALE_AUTO_FREE char *path = gale_sprintf("%s/identity", text_at(request, "folder"));
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	return json_pack("{sb}", "same",
			 gale_read_file(path, 64, &text) == 0 &&
				 text_is(request, "identity", gale_buffer_string(&text)));
}

static bool is_still_on(const struct rendezvous *meeting, const json_t *known)
{
	const struct cluster_member *member = meeting->member;
	json_auto_t *machine = store_get(member->store, STORE_MACHINES, text_at(known, "machine"));
	json_auto_t *request =
		json_pack("{ss ss ss}", "verb", "identify", "folder", meeting->folder->path,
			  "identity", text_at(known, "identity"));
	json_auto_t *reply = json_is_object(machine)
				     ? channel_ask(&member->key, text_at(machine, "address"),
						   request, NULL, NULL)
				     : NULL;
	if (json_object_get(reply, "same") == NULL)
		log_message(
			"%s is not the folder that the last run had on %s, which is out of reach; "
			"unless it was removed, the state is still there",
			meeting->folder->path, text_at(known, "machine"));
	return flag_at(reply, "same");
}

// Worker 0 may have moved to a machine with a folder of its own, where it would start afresh. After
// a kill the user may also have removed the folder, which the machine that last had it can tell.
static bool check_identity(struct rendezvous *meeting, const json_t *topology)
{
	const json_t *known = json_object_get(topology, "folder");
	if (known == NULL || json_equal(meeting->identity, json_object_get(known, "identity")) ||
	    (!text_is(known, "id", text_at(topology, "id")) && !is_still_on(meeting, known)))
		return true;
	return set_error(&meeting->error,
			 "%s on %s is not the folder in which %s has kept the state; " SHARE_IT,
			 meeting->folder->path, text_at(meeting->member->config, "machine"),
			 text_at(known, "machine"));
}

static bool take_folder(struct rendezvous *meeting, const json_t *topology, const json_t *members)
{
	struct checkpoint_folder *folder = meeting->folder;
	json_auto_t *workers = list_workers(meeting->member, members), *drafts = random_id();
	if (workers == NULL || !lock_folder(meeting, members))
		return false;
	meeting->identity = read_identity(folder->path, &meeting->error);
	if (meeting->identity == NULL || !check_identity(meeting, topology))
		return false;
	meeting->error = checkpoint_folder_take(folder, meeting->restore)
				 ?: checkpoint_folder_share(folder, json_string_value(drafts));
	meeting->start = json_pack("{sO sI sO}", "drafts", drafts, "checkpoint",
				   (json_int_t)folder->good, "workers", workers);
	return meeting->error == NULL;
}

static bool lead(struct rendezvous *meeting, const json_t *topology, const json_t *members)
{
	const struct cluster_member *member = meeting->member;
	if (meeting->start == NULL && !take_folder(meeting, topology, members))
		return false;
	return topology_amend(member->store, topology,
			      json_pack("{s{sO ss ss}}", "folder", "identity", meeting->identity,
					"machine", text_at(member->config, "machine"), "id",
					text_at(topology, "id"))) &&
	       record_amend(member->store, member_of(members, "worker", 0),
			    json_pack("{sO}", "start", meeting->start), NULL) == STORE_OK;
}

static bool follow(struct rendezvous *meeting, const json_t *members)
{
	const struct cluster_member *member = meeting->member;
	const json_t *leader = member_of(members, "worker", 0);
	const json_t *lock = member_of(members, "worker", member->number);
	json_t *start = json_object_get(leader, "start");
	const json_t *listed = json_array_get(json_object_get(start, "workers"), member->number);
	if (integer_at(listed, "incarnation") != member->incarnation) {
		if (leader != NULL && integer_at(lock, "leader") != integer_at(leader, "_serial"))
			record_amend(
				member->store, lock,
				json_pack("{sO}", "leader", json_object_get(leader, "_serial")),
				NULL);
		return false;
	}
	meeting->start = json_incref(start);
	const int error = checkpoint_folder_join(meeting->folder, text_at(start, "drafts"));
	if (error != 0)
		return set_error(&meeting->error,
				 "%s on %s is not the folder that %s has (%s); " SHARE_IT
				 ", for the same user",
				 meeting->folder->path, text_at(member->config, "machine"),
				 text_at(leader, "machine"), strerror(error));
	meeting->error = checkpoint_folder_read(meeting->folder, integer_at(start, "checkpoint"),
						meeting->restore);
	return meeting->error == NULL;
}

// Returns true once this worker can start.
static bool meet(struct rendezvous *meeting)
{
	struct cluster_member *member = meeting->member;
	json_auto_t *topology = NULL, *members = NULL;
	if (!member_read(member, &topology, &members))
		return false;
	member->halted = !member_is_current(member, topology, members) ||
			 !text_is(topology, "phase", "running");
	return !member->halted &&
	       (member->number == 0 ? lead(meeting, topology, members) : follow(meeting, members));
}

char *rendezvous(void *context, struct checkpoint_folder *folder, struct restore *restore)
{
	struct cluster_member *member = context;
	struct rendezvous meeting = { member, folder, restore };
	folder->part = member->number;
	folder->parts = topology_workers(member->assignment);
	folder->submission = text_at(json_object_get(member->assignment, "plan"), "submission");
	while (!member->halted && !meet(&meeting) && meeting.error == NULL) {
		mainloop_wait(member->halted ? 0 : PERIOD);
		member->halted |= mainloop_take_stop();
	}
	if (member->halted)
		set_error(&meeting.error, "it was stopped before it had started");
	member->start = meeting.start;
	json_decref(meeting.identity);
	if (meeting.error == NULL && folder->good != 0)
		log_line("going on from checkpoint %" PRIu64 " in %s", folder->good, folder->path);
	return meeting.error;
}
