// SPDX-License-Identifier: BSD-3-Clause
// What all drivers share.
#include "dataplane/port/driver.h"

#include "dataplane/base/memory.h"

void port_add_queues(struct port *port, unsigned count, size_t state_size)
{
	port->queues = alloc_lines(count * sizeof(*port->queues));
	port->queue_count = count;
	for (unsigned i = 0; i < count; i++)
		port->queues[i] = (struct port_queue){
			.port = port,
			.index = i,
			.state = alloc_lines(state_size),
		};
}

void port_add_tx_queues(struct port *port, unsigned count, size_t state_size)
{
	port->tx_queues = alloc_lines(count * sizeof(*port->tx_queues));
	port->tx_queue_count = count;
	for (unsigned i = 0; i < count; i++)
		port->tx_queues[i] = (struct port_tx_queue){
			.port = port,
			.index = i,
			.state = alloc_lines(state_size),
		};
}

bool port_fail(const struct port *port, const char *format, ...)
{
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	gale_abort(port->task, "%s: %s", port->name->label, message);
	return false;
}

void port_note(const struct port *port, const char *what, const char *text)
{
	GALE_AUTO_FREE char *name = gale_sprintf("port.%s.%s", port->name->label, what);
	gale_note(port->task, name, "%s", text);
}

void port_total(const struct port *port, const char *what, uint64_t value)
{
	const gale_counter_spec spec = { what, GALE_TOTAL, GALE_OF_PORT, port->name->label };
	gale_counter_set(gale_counter_make(port->task, spec), value);
}

void port_gauge(const struct port *port, const char *what, uint64_t value)
{
	const gale_counter_spec spec = { what, GALE_GAUGE, GALE_OF_PORT, port->name->label };
	gale_counter_set(gale_counter_make(port->task, spec), value);
}
