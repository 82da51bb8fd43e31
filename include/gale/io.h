// SPDX-License-Identifier: BSD-3-Clause
// Whatever can block runs on an I/O thread. The thread and its task exchange messages, which are
// non-NULL pointers, over one ring each way. A message belongs to the side that took it last. Each
// side is woken when the other adds a message or makes room; for the task, that is a gale_wake.
#pragma once

#include <gale/base.h>

typedef struct gale_io gale_io;

// From setup, open or prepare. Each ring holds `depth` messages. The thread has all signals
// blocked, and keeps off the lcores' CPUs if there are others. NULL after gale_abort.
GALE_API gale_io *gale_io_start(gale_task *task, unsigned depth,
				void (*run)(gale_io *io, void *argument), void *argument);

// From close, cleanup or teardown: makes gale_io_stopping true, waits for run to return, and gives
// each message left in either ring to `discard` (or NULL). Accepts NULL.
GALE_API void gale_io_stop(gale_io *io, void (*discard)(void *message));

// The task's side, which never blocks.
GALE_API bool gale_io_send(gale_io *io, void *message); // false when full
GALE_API void *gale_io_receive(gale_io *io); // NULL when empty

// The thread's side.
GALE_API bool gale_io_try_put(gale_io *io, void *message);
GALE_API void *gale_io_try_take(gale_io *io);
GALE_API bool gale_io_put(gale_io *io, void *message); // waits for room; false when stopping
GALE_API void *gale_io_take(gale_io *io); // waits; NULL when stopping and empty
GALE_API bool gale_io_stopping(const gale_io *io);
GALE_API gale_task *gale_io_task(const gale_io *io);

// For a thread with an event loop: a descriptor that becomes readable when the task next sends,
// receives or stops. Signalling costs the task a system call, so it does that only once after each
// gale_io_arm. Arm, which also clears the descriptor, then look at the rings, and then wait.
GALE_API int gale_io_fd(const gale_io *io);
GALE_API void gale_io_arm(gale_io *io);

// Waits until `fd` has one of the poll(2) `events`, or for `ns` if that is not negative. With a
// negative fd it just sleeps. Returns 1 when ready, 0 on timeout and -1 when stopping.
GALE_API int gale_io_wait(gale_io *io, int fd, short events, int64_t ns);
