// SPDX-License-Identifier: BSD-3-Clause
// Writes and checks the files of checkpoints.
#include "control/worker/checkpoint/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_hash_crc.h>

#include "dataplane/graph/node.h"
#include "dataplane/runtime/pack.h"

#define MAGIC "GALESTAT"
#define DESCRIPTION UINT32_MAX // the section of the last frame

// The file is written in whole blocks. To overwrite part of a page, the kernel might have to read
// it.
enum { BLOCK_BYTES = 256 << 10 };

struct checkpoint_header {
	char magic[8];
	uint32_t version;
	uint32_t crc; // of the two above, so that damage is not taken for a later version
};

// Everything in the file is whole words, and aligned to them.
static uint32_t add_crc(uint32_t crc, const void *data, size_t size)
{
	for (const uint64_t *word = data; size; size -= sizeof *word)
		crc = rte_hash_crc_8byte(*word++, crc);
	return crc;
}

static uint32_t header_crc(const struct checkpoint_header *header)
{
	uint64_t magic;
	memcpy(&magic, header->magic, sizeof magic);
	return rte_hash_crc_4byte(header->version, rte_hash_crc_8byte(magic, UINT32_MAX));
}

static uint32_t frame_crc(uint32_t crc, const struct checkpoint_frame *frame)
{
	return rte_hash_crc_8byte((uint64_t)frame->section << 32 | frame->rows,
				  rte_hash_crc_4byte(frame->size, crc));
}

static size_t in_words(size_t size)
{
	return round_up(size, sizeof(uint64_t));
}

static void write_block(struct checkpoint_writer *writer)
{
	gale_buffer *block = &writer->block;
	for (size_t at = 0; at < block->size && !writer->error;) {
		const ssize_t done =
			TEMP_FAILURE_RETRY(write(writer->fd, block->data + at, block->size - at));
		writer->error = done < 0 ? errno : 0;
		at += done;
	}
	block->size = 0;
}

static void append(struct checkpoint_writer *writer, const void *data, size_t size)
{
	writer->size += size;
	for (size_t part, at = 0; at < size; at += part) {
		part = MIN(size - at, BLOCK_BYTES - writer->block.size);
		gale_buffer_add(&writer->block, (const char *)data + at, part);
		if (writer->block.size == BLOCK_BYTES)
			write_block(writer);
	}
}

// The payload is `size` bytes of `words`, then the writer's views.
static void write_frame(struct checkpoint_writer *writer, struct checkpoint_frame frame,
			void *words, size_t size)
{
	gale_buffer *rest = &writer->views;
	if (size + rest->size > UINT32_MAX)
		writer->error = writer->error ?: EFBIG;
	frame.size = size + rest->size;
	gale_buffer_add(rest, &(uint64_t){ 0 }, in_words(rest->size) - rest->size);
	frame.crc = writer->crc = add_crc(add_crc(frame_crc(writer->crc, &frame), words, size),
					  rest->data, rest->size);
	append(writer, &frame, sizeof frame);
	append(writer, words, size);
	append(writer, rest->data, rest->size);
	rest->size = 0;
}

void checkpoint_writer_open(struct checkpoint_writer *writer, const char *path)
{
	struct checkpoint_header header = { MAGIC, CHECKPOINT_VERSION };
	header.crc = header_crc(&header);
	const int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
	*writer = (struct checkpoint_writer){ fd, fd < 0 ? errno : 0, header.crc,
					      .sections = json_array() };
	append(writer, &header, sizeof header);
}

void checkpoint_write_section(struct checkpoint_writer *writer, const gale_task *task,
			      const struct task_store *store)
{
	const gale_node *owner = state_keeper_of(task->component);
	const gale_store *spec = &store->spec;
	json_t *fields = json_array();
	for (const gale_field *field = spec->schema.fields;
	     field != spec->schema.fields + spec->schema.count; field++)
		if (!field->unused)
			json_array_append_new(fields, json_pack("[ssi]", field->name,
								gale_kind_name(field->kind),
								field->offset));
	json_t *section = json_pack(
		"{ss ss ss ss? sb sb si si si si si so}", "component", owner->component.name,
		"type", owner->component.type->name, "store", spec->name, "meaning", spec->meaning,
		"pinned", store->pinned, "of_engine", store->of_engine, "task", task->index,
		"tasks", task->peers.count, "version", spec->version, "opaque_size",
		spec->opaque_size, "row_size", spec->schema.size, "fields", fields);
	if (json_array_append_new(writer->sections, section))
		writer->error = writer->error ?: EILSEQ;
}

void checkpoint_write_rows(struct checkpoint_writer *writer, unsigned section,
			   const struct task_store *store, struct batch *batch)
{
	const struct packed_layout layout = packed_layout_of(&store->to_checkpoint.subscription);
	const size_t size = batch->count * layout.row_size, odd = size % sizeof(uint64_t);
	const size_t views = pack_views_size(layout, batch->rows, batch->count);
	char *rest = gale_buffer_room(&writer->views, odd + views);
	pack_views(layout, batch->rows, batch->count, batch->rows, rest + odd);
	memcpy(rest, batch->rows + size - odd, odd);
	writer->views.size = odd + views;
	write_frame(writer, (struct checkpoint_frame){ .section = section, .rows = batch->count },
		    batch->rows, size - odd);
}

int checkpoint_writer_close(struct checkpoint_writer *writer, bool whole)
{
	if (whole) {
		// The blanks are the padding that must follow the last view.
		GALE_AUTO_FREE char *text = json_dumps(writer->sections, JSON_COMPACT);
		gale_buffer_printf(&writer->views, "%s%*s\n", text, GALE_VIEW_PADDING, "");
		write_frame(writer, (struct checkpoint_frame){ .section = DESCRIPTION }, NULL, 0);
		write_block(writer);
	}
	if (whole && !writer->error &&
	    (ftruncate(writer->fd, (off_t)writer->size) || fdatasync(writer->fd)))
		writer->error = errno;
	if (writer->fd >= 0 && close(writer->fd) && !writer->error)
		writer->error = errno;
	json_decref(writer->sections);
	gale_buffer_free(&writer->views);
	gale_buffer_free(&writer->block);
	return writer->error;
}

static gale_kind kind_named(const char *name)
{
	gale_kind kind = GALE_BYTES;
	while (kind && strcmp(gale_kind_name(kind), name) != 0)
		kind--;
	return kind;
}

static bool read_section(struct checkpoint_section *section, json_t *json)
{
	json_t *meaning, *list;
	int pinned, of_engine;
	if (json_unpack(json, "{ss ss ss so sb sb si si si si si so}", "component",
			&section->component, "type", &section->type, "store", &section->store,
			"meaning", &meaning, "pinned", &pinned, "of_engine", &of_engine, "task",
			&section->task, "tasks", &section->tasks, "version", &section->version,
			"opaque_size", &section->opaque_size, "row_size", &section->schema.size,
			"fields", &list))
		return false;
	section->meaning = json_string_value(meaning);
	section->pinned = pinned;
	section->of_engine = of_engine;
	gale_field *field = gale_alloc(json_array_size(list), sizeof *field);
	section->schema.fields = field;
	for (; section->schema.count < json_array_size(list); section->schema.count++, field++) {
		const char *kind;
		if (json_unpack(json_array_get(list, section->schema.count), "[ssi]", &field->name,
				&kind, &field->offset) ||
		    !(field->kind = kind_named(kind)) ||
		    (size_t)field->offset + gale_kind_size(field->kind) > section->schema.size)
			return false;
	}
	return section->schema.size && section->opaque_size <= section->schema.size &&
	       section->task < section->tasks;
}

static const struct checkpoint_frame *frame_after(const struct checkpoint_frame *frame)
{
	return (const void *)((const char *)(frame + 1) + in_words(frame->size));
}

static bool read_description(struct checkpoint_file *file, const struct checkpoint_frame *first,
			     const struct checkpoint_frame *last)
{
	file->json = json_loadb((const char *)(last + 1), last->size, 0, NULL);
	file->section_count = json_array_size(file->json);
	file->sections = gale_alloc(file->section_count, sizeof *file->sections);
	for (size_t i = 0; i < file->section_count; i++)
		if (!read_section(&file->sections[i], json_array_get(file->json, i)))
			return false;
	for (const struct checkpoint_frame *frame = first; frame < last;
	     frame = frame_after(frame)) {
		if (frame->section >= file->section_count || frame->rows > GALE_BATCH_MAX)
			return false;
		struct checkpoint_section *section = &file->sections[frame->section];
		if ((size_t)frame->rows * section->schema.size > frame->size)
			return false;
		GALE_APPEND(section->frames, section->frame_count, frame);
	}
	return json_is_array(file->json) && last->size >= GALE_VIEW_PADDING;
}

// Returns NULL, or what is wrong.
static char *read_frames(struct checkpoint_file *file)
{
	const struct checkpoint_header *header = (const void *)file->map;
	const struct checkpoint_frame *first = (const void *)(header + 1);
	uint32_t crc = header->crc;
	for (const struct checkpoint_frame *frame = first;; frame = frame_after(frame)) {
		const size_t at = (const char *)frame - file->map, left = file->size - at;
		if (left < sizeof *frame || left - sizeof *frame < in_words(frame->size))
			return gale_sprintf("it is cut off or damaged after byte %zu", at);
		crc = add_crc(frame_crc(crc, frame), frame + 1, in_words(frame->size));
		if (crc != frame->crc)
			return gale_sprintf("its checksum is wrong after byte %zu", at);
		if (frame->section == DESCRIPTION)
			return read_description(file, first, frame)
				       ? NULL
				       : gale_strdup("its description makes no sense");
	}
}

enum checkpoint_state checkpoint_file_open(struct checkpoint_file *file, const char *path,
					   char **why)
{
	*file = (struct checkpoint_file){ 0 };
	struct stat status;
	const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	const bool opened = fd >= 0 && fstat(fd, &status) == 0;
	const bool has_header =
		opened && (size_t)status.st_size >= sizeof(struct checkpoint_header);
	const void *map = has_header ? mmap(NULL, status.st_size, PROT_READ,
					    MAP_PRIVATE | MAP_POPULATE, fd, 0)
				     : NULL;
	*why = !opened || map == MAP_FAILED ? gale_strdup(strerror(errno)) : NULL;
	if (fd >= 0)
		close(fd);
	if (*why)
		return CHECKPOINT_UNREADABLE;

	*file = (struct checkpoint_file){ map, map ? status.st_size : 0 };
	const struct checkpoint_header *header = map;
	if (!header || memcmp(header->magic, MAGIC, sizeof header->magic) != 0 ||
	    header->crc != header_crc(header)) {
		*why = gale_strdup("it does not begin as a checkpoint does");
		return CHECKPOINT_DAMAGED;
	}
	if (header->version != CHECKPOINT_VERSION) {
		*why = gale_sprintf("it has version %u, from a later release of Gale",
				    header->version);
		return CHECKPOINT_UNREADABLE;
	}
	*why = read_frames(file);
	return *why ? CHECKPOINT_DAMAGED : CHECKPOINT_GOOD;
}

void checkpoint_file_close(struct checkpoint_file *file)
{
	for (size_t i = 0; i < file->section_count; i++) {
		free((void *)file->sections[i].schema.fields);
		free(file->sections[i].frames);
	}
	free(file->sections);
	json_decref(file->json);
	if (file->map)
		munmap((void *)file->map, file->size);
	*file = (struct checkpoint_file){ 0 };
}
