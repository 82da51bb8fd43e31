// SPDX-License-Identifier: BSD-3-Clause
// What shell_spout and shell_bolt share: options, the handshake, and the conversation with a child.
#pragma once

#include "child.h"
#include "protocol.h"

struct shell_options {
	gale_list command, args, resources, output, streams, conf, metrics;
	const char *script;
	int64_t timeout;
	int task_ids;
	const char *name, *folder; // from here on, set by declare
	char **words;
};

enum { TASK_IDS_AUTO, TASK_IDS_ON_EMIT, TASK_IDS_AHEAD };

extern const gale_option shell_option_table[10];

struct shell;

// What differs between a spout and a bolt. Most are called when the child has sent something.
struct shell_role {
	void (*greeted)(struct shell *shell);
	void (*lost)(struct shell *shell);
	gale_anchor (*anchor)(struct shell *shell, const struct multilang_message *emit);
	void (*settled)(struct shell *shell, const json_t *id, bool acked);
	void (*synced)(struct shell *shell);
	void (*fill_output)(struct shell *shell); // may add to `outgoing`, before each write
	uint64_t (*owed)(const struct shell *shell); // how many answers the child has yet to give
};

// The state of both types begins with this.
struct shell {
	gale_task *task;
	const struct shell_options *options;
	const struct shell_role *role;
	struct shell_child child;
	enum { SHELL_DOWN, SHELL_GREETING, SHELL_READY } state;
	json_t *setup;
	struct multilang_reader reader;
	gale_buffer outgoing, log;
	size_t written; // of `outgoing`
	int64_t read_at, exchanged_at; // when bytes last came, and last moved either way
	bool blocked, caught_up; // why it last stopped reading: output blocked, or no more input
	bool lockstep; // the child waits for task ids after each emit
	bool early; // those may be sent before it asks
	unsigned ids_ahead; // how many such answers it has not used yet
	uint64_t emits;
	void *row; // room for any output row
	gale_counter **metrics, *lost_logs;
};

bool shell_declare(gale_node *node, void *options);
json_t *shell_describe(gale_task *task); // the first message, but for pidDir

bool task_ids_may_come_early(const struct shell_options *options);
void task_ids_format(gale_buffer *out, const uint32_t *ids, unsigned count);
void task_ids_send_ahead(struct shell *shell);

bool shell_open(gale_task *task, const struct shell_role *role);
void shell_close(gale_task *task);
void shell_reload(gale_task *task);
gale_step shell_resume(gale_task *task);
