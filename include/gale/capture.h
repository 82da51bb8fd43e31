// SPDX-License-Identifier: BSD-3-Clause
// Reads captures for a spout (docs/reference/packets-api.md): pcap, pcapng or ERF files, compressed
// or not, folders of them, and pipes. Several are merged by time. The input is cut into chunks of
// about 128 KiB, and each task takes the next chunk when it is free, so that one file can keep
// every core busy.
//
// The spout must have GALE_TOGETHER. A capture that cannot be read aborts the run, unless it
// was found in a folder. That, or one that is cut off or damaged, fails the run at its end.
#pragma once

#include <gale/component.h>
#include <gale/packet.h>
#include <gale/time.h>

typedef struct {
	const gale_frame *frames; // GALE_VIEW_PADDING readable bytes follow the data of each
	uint32_t count; // may be 0
	int64_t shift; // with `loop`, add this to the time of each frame
	// The clock has seen all earlier frames, whichever tasks took them. Publish it before you
	// emit from the chunk.
	gale_event_clock clock;
	gale_event_clock after; // it has seen the chunk's frames too
	bool on_time; // none is late or far, so that the task need not show them to a clock
	bool steps_back; // time does, within the chunk
	bool stopped; // with GALE_DONE: the input has not been read to its end
	uint64_t number; // with GALE_BUSY: its place in the input, from 0
	const uint16_t *owners; // with `divide`: what that wrote for each frame; else NULL
} gale_chunk;

// Shows the clock frames, for as long as they are neither late nor far. Returns how many it saw.
GALE_API uint32_t gale_frames_on_time(gale_event_clock *clock, const gale_frame *frames,
				      uint32_t count, int64_t shift);

typedef struct gale_captures gale_captures;

typedef struct {
	gale_list paths; // at least one file or folder; "-" is standard input
	bool ordered; // the first task takes every chunk
	int64_t loop; // unless 0, the frames are loaded into memory and played this many times
	int64_t lateness; // of the chunks' clocks
	// With this, every task gets every chunk, in order, and picks out its own frames, much as
	// RSS gives each queue of a NIC its own flows. The tasks still share the reading. The one
	// that has read a chunk calls this, to write a number for each frame, such as the index of
	// its owner. Leave `ordered` unset, and do not call gale_captures_has_turn.
	void (*divide)(gale_task *task, const gale_frame *frames, uint32_t count, uint16_t *owners);
} gale_capture_settings;

// In declare: checks the paths that an option names, and declares GALE_STORED unless one is a pipe.
GALE_API bool gale_captures_declare(gale_node *node, const char *option, gale_list paths);

// Call these from setup and teardown. open returns NULL after gale_abort, and close accepts NULL.
GALE_API gale_captures *gale_captures_open(gale_task *task, gale_capture_settings settings);
GALE_API void gale_captures_close(gale_captures *captures);

// Releases the task's previous chunk, and returns GALE_BUSY with a new one. Any other result is for
// the spout to return. The chunk then has no frames, but a clock to publish, since the other tasks'
// rows may be waiting for this one to take a step back.
// Call it from next, and from flush with `stopping` set. It then gives only what has already been
// taken out of a pipe, so that the result is that of a prefix of the input.
GALE_API gale_step gale_captures_read(gale_captures *captures, gale_task *task, bool stopping,
				      gale_chunk *chunk);

// For checkpoints (gale/state.h). Call gale_captures_keep from open. Its `settle` finishes the
// task's chunk, and then calls gale_captures_settle just as `next` calls gale_captures_read. That
// gives only the chunks that were under way, and then GALE_DONE with a clock to publish; the input
// goes on.
GALE_API void gale_captures_keep(gale_captures *captures, gale_task *task,
				 gale_step (*settle)(gale_task *task));
GALE_API gale_step gale_captures_settle(gale_captures *captures, gale_task *task,
					gale_chunk *chunk);

// With `ordered`, `settle` may call this instead and return GALE_DONE, if its chunk would take
// long. `rest` has the count of the frames that it has not used, and the clock before the first of
// those.
GALE_API void gale_captures_cut(gale_captures *captures, const gale_chunk *rest);

// For a spout with an event time, once it is done: publishes the last clock and, if the input was
// stopped, reports the time after that clock as unseen and sets the note "input".
GALE_API void gale_captures_finish(gale_task *task, const gale_event_clock *clock, bool stopped);

// True once all chunks before this task's have been released. Until its next read, the task may
// then use state that all tasks share and that needs the input in order, such as gale_fragments.
GALE_API bool gale_captures_has_turn(gale_captures *captures, const gale_task *task);

// Returns how many frames the pcapng files that have ended record as lost, since any task last
// asked.
GALE_API uint64_t gale_captures_take_dropped(gale_captures *captures);

// True if any spout of this process reads the file that is open as `fd`. A sink asks this before
// it overwrites a file.
GALE_API bool gale_captures_include(int fd);
