// SPDX-License-Identifier: BSD-3-Clause
// The file of one checkpoint. After a header with the version come frames of packed rows
// (dataplane/runtime/pack.h), and a last frame with JSON that describes the sections. A section is
// one store of one task. Each frame has a CRC32C of all the file up to its end.
#pragma once

#include <jansson.h>

#include <gale/buffer.h>

#include "dataplane/runtime/stores/stores.h"

enum { CHECKPOINT_VERSION = 1 };

// Only the first error counts, and nothing is written after it.
struct checkpoint_writer {
	int fd, error;
	uint32_t crc;
	uint64_t size;
	json_t *sections;
	gale_buffer views;
	gale_buffer block; // the end of the file, which is not written yet
};

// A file that is there already is overwritten in place.
void checkpoint_writer_open(struct checkpoint_writer *writer, const char *path);
// Frames name their sections by the order of these calls.
void checkpoint_write_section(struct checkpoint_writer *writer, const gale_task *task,
			      const struct task_store *store);
// It zeroes the pointers of the batch's views.
void checkpoint_write_rows(struct checkpoint_writer *writer, unsigned section,
			   const struct task_store *store, struct batch *batch);
// With `whole`, it ends the file and makes it durable. Returns 0 or the first errno.
int checkpoint_writer_close(struct checkpoint_writer *writer, bool whole);

struct checkpoint_frame {
	uint32_t crc; // of the file before this frame, and of the frame from `size` on
	uint32_t size; // of what follows, before the padding to 8 bytes
	uint32_t section, rows;
};

struct checkpoint_section {
	const char *component, *type, *store; // a first stage saves under its owner's name
	const char *meaning; // or NULL
	bool pinned, of_engine;
	unsigned task, tasks;
	uint32_t version, opaque_size;
	gale_schema schema;
	const struct checkpoint_frame **frames;
	size_t frame_count;
};

struct checkpoint_file {
	const char *map;
	size_t size;
	json_t *json;
	struct checkpoint_section *sections;
	size_t section_count;
};

enum checkpoint_state { CHECKPOINT_GOOD, CHECKPOINT_DAMAGED, CHECKPOINT_UNREADABLE };

// Checks the whole file. Unless it is good, *why is on the heap. Close it in any case.
enum checkpoint_state checkpoint_file_open(struct checkpoint_file *file, const char *path,
					   char **why);
void checkpoint_file_close(struct checkpoint_file *file);
