// SPDX-License-Identifier: BSD-3-Clause
// Live input for a spout: its ports, and one reader for each of its tasks.
//
// A port has queues, which are dealt to the readers. A monitor thread follows the links and adds
// up what was lost, in the counters packets.dropped and port.LABEL.*, and on stderr.
#pragma once

#include <gale/declare.h>

#include "dataplane/packet/frame.h"

struct port_list {
	struct port_name *names;
	const char **obstacles; // for each name
	unsigned count;
	unsigned lcores;
};

// From declare: parses the PORT arguments of an option, names their devices to the engine and
// chooses the number of tasks. False if it refused the topology.
bool port_list_declare(struct port_list *list, gale_node *node, const char *option,
		       gale_list texts);

// How much of a frame may be looked at. Where frames are copied, the rest may be left out.
enum port_depth { PORT_OUTER_HEADERS, PORT_ALL_HEADERS, PORT_WHOLE_FRAMES };

// From setup and teardown. NULL after gale_abort, which close accepts.
struct port_set *port_set_open(gale_task *task, const struct port_list *list,
			       enum port_depth depth);
void port_set_close(struct port_set *set);

// From open and close.
struct port_reader *port_reader_open(struct port_set *set, gale_task *task);
void port_reader_close(struct port_reader *reader);

// Gives `take` the frames that wait, a burst at a time, until it returns false or the task has had
// its share. The frames are good only for that call. Returns what `next` should.
typedef bool port_take(void *argument, const struct frame *frames, unsigned count);
gale_step port_reader_poll(struct port_reader *reader, port_take *take, void *argument);

// In place of port_reader_poll once the topology stops. It returns GALE_DONE when every frame that
// had arrived by then has been either read or counted as lost.
gale_step port_reader_drain(struct port_reader *reader, port_take *take, void *argument);

// No frame with an earlier time is expected. It advances on a silent link too.
int64_t port_reader_watermark(const struct port_reader *reader);
