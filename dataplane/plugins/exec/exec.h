// SPDX-License-Identifier: BSD-3-Clause
// The `exec` sink. Its task fills in the arguments (arguments.c), and its I/O thread runs the
// programs (program.c) and remembers what is still to be undone (undo.c).
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include <gale/duration.h>
#include <gale/gale.h>
#include <gale/process.h>
#include <gale/sink.h>
#include <gale/template.h>
#include <gale/value.h>

#define EXEC_FIRST_BACKOFF (250 * GALE_MILLISECOND)
#define EXEC_MAX_BACKOFF (60 * GALE_SECOND)

struct exec_options {
	gale_list command, undo, reset, key;
	int64_t timeout, retries, queue, limit;
};

// A batch is one of these bytes, and then what its comment says. Checkpoints hold such batches.
enum exec_request {
	REQUEST_RUN = 'r', // a command line
	REQUEST_REFUSED = 'x', // a message with a NUL after it
	REQUEST_RAISE = '+', // the key as a line of JSON, and the command lines of command and undo
	REQUEST_CLEAR = '-', // the key
	REQUEST_RESET = '0',
	REQUEST_CATCH_UP = 'c',
};

// A command line in a batch is a uint32_t count, and then that many arguments, each with a NUL.
struct exec_arguments {
	gale_list sources;
	gale_template **templates;
};

bool arguments_declare(gale_node *node, const char *option, gale_list sources);
bool arguments_prepare(gale_task *task, gale_list sources, struct exec_arguments *arguments);
void arguments_free(struct exec_arguments *arguments);
// Adds a command line. Returns NULL, or why the row's values cannot be arguments.
const char *arguments_write(const struct exec_arguments *arguments, const void *row,
			    gale_buffer *out);
// Reads the command line at *at, and moves past it. The caller frees the array, not its strings.
char **arguments_read(const char **at);

struct exec_outcome {
	char *failure; // the command line and what went wrong, or NULL; the caller frees it
	bool permanent; // another attempt cannot help
};

bool program_exists(const char *name);
// Runs a program once. It gives way to gale_io_stopping, unless `io` is NULL.
struct exec_outcome program_run(gale_task *task, gale_io *io, char *const *command);

// One raised key, or one that is cleared and has yet to be undone.
struct exec_action {
	TAILQ_ENTRY(exec_action) link;
	bool raised;
	bool begun; // its command was tried, so it may be in force even if that failed
	bool done; // and it succeeded
	gale_process standby; // while it is begun
	char **command, **undo; // these point into `request`
	size_t key_size;
	char request[]; // begins with the key
};

struct exec {
	gale_sink *sink;
	const gale_field *raised;
	gale_json_writer *key, *row; // the second is for messages
	struct exec_arguments command, undo, reset;
	bool reset_queued;
	// The thread sets this when a command has failed for good, and a tick then asks it to try
	// again.
	atomic_bool behind;

	// The rest belongs to the I/O thread.
	gale_task *task;
	const struct exec_options *options;
	gale_counter *ran, *retried, *held_back;
	bool failing; // on input that ends: the last row used up its retries
	TAILQ_HEAD(, exec_action) actions; // oldest first
	int64_t action_count, begun_count;
};

// Runs a program with its retries, and reports a failure. `io` is NULL once the run is closing.
bool exec_run(struct exec *exec, gale_io *io, char *const *command, bool replayed);

// `request` is what follows the first byte of a batch. These return whether all went well.
bool undo_raise(struct exec *exec, gale_io *io, gale_text request);
bool undo_clear(struct exec *exec, gale_io *io, gale_text key);
void undo_catch_up(struct exec *exec, gale_io *io);
void undo_all(gale_io *io, void *exec);
