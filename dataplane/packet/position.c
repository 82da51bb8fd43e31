// SPDX-License-Identifier: BSD-3-Clause
// Follows the marks of the chunks that tasks take, saves them, and finds their files again.
#include "dataplane/packet/position.h"

#include <sys/param.h>

#include <gale/memory.h>

enum { MARK_VERSION = 1, FILES_A_STEP = 64 };

struct position_file {
	struct capture_mark mark;
	uint64_t size; // of the file, when the run began
	uint64_t head, head_frames; // the hash of so many of its first frames
	gale_text path;
};

void position_init(struct capture_position *position, struct capture_inputs *inputs, bool loops)
{
	*position = (struct capture_position){ inputs, loops,
					       gale_alloc(inputs->count, sizeof *position->marks) };
}

void position_release(struct capture_position *position)
{
	free(position->marks);
	gale_buffer_free(&position->replaced);
}

uint32_t position_advance(struct capture_position *position, const struct capture_mark *marks,
			  size_t mark_count, uint32_t count)
{
	position->replaced.size = 0;
	for (const struct capture_mark *mark = marks; mark_count--; mark++) {
		struct capture_mark old = position->marks[mark->input];
		old.input = mark->input;
		old.begun = true;
		gale_buffer_add(&position->replaced, &old, sizeof old);
		position->marks[mark->input] = *mark;
	}
	const uint32_t skipped = MIN(position->skip, count);
	position->skip -= skipped;
	position->played += count;
	position->latest_count = count;
	return skipped;
}

// A merged chunk does not say which file each frame is from. So a checkpoint inside one has the
// marks from before it, and the number of frames that follow those.
uint64_t position_frames_after_marks(const struct capture_position *position)
{
	if (position->loops)
		return position->played + position->skip - position->unused;
	return position->unused ? position->latest_count - position->unused : position->skip;
}

static struct capture_mark mark_to_save(const struct capture_position *position, size_t input)
{
	const struct capture_mark *replaced = (const struct capture_mark *)position->replaced.data;
	for (size_t i = 0; position->unused && i < position->replaced.size / sizeof *replaced; i++)
		if (replaced[i].input == input)
			return replaced[i];
	return position->marks[input];
}

static gale_step save_files(gale_task *task, gale_out *out, void *argument)
{
	struct capture_position *position = argument;
	if (gale_task_index(task) > 0)
		return GALE_DONE;
	while (position->saving < position->inputs->count) {
		const struct capture_input *input = &position->inputs->items[position->saving];
		const struct capture_mark mark = mark_to_save(position, position->saving++);
		if (input->head_frames && (mark.begun || position->loops))
			GALE_EMIT(out, GALE_UNANCHORED,
				  (struct position_file){ mark,
							  input->size,
							  input->heads[input->head_frames - 1],
							  input->head_frames,
							  { input->path, strlen(input->path) } });
		if (position->saving % FILES_A_STEP == 0 &&
		    (gale_out_blocked(out) || gale_should_yield(task)))
			return GALE_BUSY;
	}
	position->saving = 0;
	return GALE_DONE;
}

static bool has_name(const struct capture_input *input, const struct position_file *file)
{
	return strlen(input->path) == file->path.size &&
	       memcmp(input->path, file->path.data, file->path.size) == 0;
}

static bool has_content(const struct capture_input *input, const struct position_file *file)
{
	return !input->resume.begun && file->head_frames - 1 < input->head_frames &&
	       input->heads[file->head_frames - 1] == file->head;
}

// Returns the input that begins as the file did, or NULL. Among copies, the name decides. Files are
// saved in the order of the inputs, so the search starts behind the last one found.
static struct capture_input *find_input(struct capture_position *position,
					const struct position_file *file,
					const struct capture_input **namesake)
{
	const struct capture_inputs *inputs = position->inputs;
	struct capture_input *renamed = NULL;
	for (size_t i = 0; i < inputs->count; i++) {
		struct capture_input *input =
			&inputs->items[(position->last_found + i) % inputs->count];
		const bool named = has_name(input, file), same = has_content(input, file);
		if (named && same)
			return input;
		*namesake = named ? input : *namesake;
		renamed = renamed ?: same ? input : NULL;
	}
	return renamed;
}

static bool refuse(gale_task *task, const char *what, const char *how)
{
	return gale_abort(task, "%s %s; to read the input from its start, add --forget %s", what,
			  how, gale_component_name(task));
}

static bool load_file(struct capture_position *position, gale_task *task,
		      const struct position_file *file)
{
	static const char other[] = "is not the file that the checkpoint has read from";
	const struct capture_input *namesake = NULL;
	struct capture_input *input = find_input(position, file, &namesake);
	GALE_AUTO_FREE char *path = gale_sprintf("%.*s", (int)file->path.size, file->path.data);
	if (position->loops && (!input || input->size != file->size))
		return refuse(task, path, "has changed since the checkpoint of this loop");
	// A ring of captures uses the names of its finished files again.
	if (!input && namesake && !(namesake->in_folder && file->mark.final_size))
		return refuse(task, path, other);
	if (input && input->plain && input->size < file->mark.place.offset)
		return refuse(task, input->path,
			      "is shorter than what the checkpoint has read of it");
	if (!input && !file->mark.final_size) {
		gale_warn(task, "%s is no longer in the input, and had not been read to its end",
			  path);
		position->lost_input = true;
	}
	if (!input)
		return true;
	position->last_found = input - position->inputs->items;
	input->resume = file->mark;
	input->resume.input = position->last_found;
	input->resume.begun = true;
	position->marks[position->last_found] = input->resume;
	position->inputs->resumed = MAX(position->inputs->resumed, position->last_found + 1);
	return true;
}

static bool load_files(gale_task *task, const void *rows, unsigned count, void *argument)
{
	for (const struct position_file *file = rows; count--; file++)
		if (!load_file(argument, task, file))
			return false;
	return true;
}

void position_keep_files(struct capture_position *position, gale_task *task)
{
	static const gale_field fields[] = { GALE_FIELD(struct position_file, path) };
	gale_keep(task,
		  (gale_store){ "captures",
				position->loops ? "a place in a loop of captures"
						: "a place in captures",
				GALE_SCHEMA(struct position_file, fields),
				offsetof(struct position_file, path), MARK_VERSION, GALE_TO_ANY,
				.save = save_files, .load = load_files, .argument = position });
}

bool position_restore(struct capture_position *position, gale_task *task, uint64_t frames)
{
	const struct capture_inputs *inputs = position->inputs;
	for (size_t i = 0; position->loops && i < inputs->count; i++)
		if (inputs->items[i].head_frames && !inputs->items[i].resume.begun)
			return refuse(task, inputs->items[i].path,
				      "was not in the checkpoint of this loop");
	// The frames can be counted off only in the sequence that they were counted in.
	position->skip = inputs->has_pipe || position->lost_input ? 0 : frames;
	return true;
}
