// SPDX-License-Identifier: BSD-3-Clause
// Declares, opens and closes the ports of a bolt that sends. Its thread follows their links, and
// reports what was and was not sent.
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/buffer.h>

#include "dataplane/base/memory.h"
#include "dataplane/graph/node.h"
#include "dataplane/port/ports.h"
#include "dataplane/port/sender.h"
#include "dataplane/runtime/engine.h"

#define SAMPLE_PERIOD (50 * GALE_MILLISECOND)

static const struct {
	const char *counter, *words;
} causes[TX_CAUSES] = {
	[TX_TOO_LONG] = { "unsent_too_long", "were too long for the MTU" },
	[TX_TOO_SHORT] = { "unsent_too_short", "were shorter than an Ethernet header" },
	[TX_CUT] = { "unsent_cut", "were cut by a snap length" },
	[TX_LINK_TYPE] = { "unsent_link_type", "were not Ethernet frames" },
	[TX_LINK_DOWN] = { "unsent_link_down", "found the link down" },
	[TX_QUEUE_FULL] = { "unsent_queue_full", "found the queue full" },
	[TX_REFUSED] = { "unsent_refused", "were refused by the device" },
};

const gale_tx_list *gale_tx_declare(gale_node *node, const char *option, gale_list names)
{
	gale_tx_list *list = gale_node_alloc(node, 1, sizeof(*list));
	if (!port_list_declare(&list->ports, node, option, names, false))
		return NULL;
	// With a task beside each source task, rows keep their order and their mbufs.
	const unsigned tasks = gale_declare_parallelism(node, gale_offered_tasks(node));
	gale_declare_traits(node, GALE_EXTERNAL | GALE_TOGETHER);
	port_list_declare_devices(&list->ports, node, tasks);
	for (unsigned i = 0; i < list->ports.count; i++) {
		list->first_sender[i] = list->ports.uses[i]->senders;
		list->ports.uses[i]->senders += tasks;
	}
	list->next = node->topology->ports->senders;
	return node->topology->ports->senders = list;
}

// Of several bolts that send on a port, the first reports what the device lost later.
static void add_up(const gale_tx *tx, unsigned index, uint64_t counts[TX_COUNTS])
{
	const struct port *port = tx->list->ports.uses[index]->port;
	for (unsigned task = 0; task < gale_task_count(tx->task); task++)
		for (size_t i = 0; i < TX_COUNTS; i++)
			counts[i] += gale_counter_get(&tx_lane(tx, task, index)->counts[i]);
	if (tx->list->first_sender[index] == 0)
		counts[TX_REFUSED] += __atomic_load_n(&port->tx_errors, __ATOMIC_RELAXED);
}

static void set_total(const gale_tx *tx, const char *label, const char *what, uint64_t value)
{
	const gale_counter_spec spec = { what, GALE_TOTAL, GALE_OF_PORT, label };
	gale_counter_set(gale_counter_make(tx->task, spec), value);
}

// Warns when a cause first occurs, and at the end. Returns how many frames were not sent.
static uint64_t report(gale_tx *tx, unsigned index, bool final)
{
	const char *label = tx->list->ports.uses[index]->name.label;
	struct tx_report *record = &tx->reports[index];
	uint64_t counts[TX_COUNTS] = { 0 }, unsent = 0;
	add_up(tx, index, counts);
	GALE_AUTO_BUFFER gale_buffer why = { 0 };
	unsigned occurred = 0;
	for (size_t i = 0; i < TX_CAUSES; i++) {
		set_total(tx, label, causes[i].counter, counts[i]);
		if (!counts[i])
			continue;
		unsent += counts[i];
		occurred |= 1U << i;
		gale_buffer_printf(&why, "%s%" PRIu64 " %s", why.size ? ", " : "", counts[i],
				   causes[i].words);
	}
	// A frame may be refused some time after it was taken, but a running total must not fall.
	const uint64_t sent = counts[TX_TAKEN] - MIN(counts[TX_REFUSED], counts[TX_TAKEN]);
	record->sent = final ? sent : MAX(record->sent, sent);
	set_total(tx, label, "sent", record->sent);
	set_total(tx, label, "sent_bytes", counts[TX_BYTES]);
	set_total(tx, label, "sent_zero_copy", counts[TX_ZERO_COPY]);
	set_total(tx, label, "unsent", unsent);
	if (final ? occurred : occurred & ~record->warned)
		gale_warn(tx->task, "%s: %" PRIu64 " of %" PRIu64 " packets not sent %s: %s", label,
			  unsent, unsent + sent, final ? "in all" : "so far",
			  gale_buffer_string(&why));
	// As for other sinks, a result that lacks rows is a failure. The loss that `drop` or a stop
	// causes was asked for, and a live run is expected to meet frames that it cannot send.
	if (final && occurred & ~(1U << TX_LINK_DOWN | 1U << TX_QUEUE_FULL) &&
	    !gale_is_live(tx->task))
		gale_fault(tx->task, "some packets could not be sent");
	record->warned = occurred;
	return unsent;
}

static void report_all(gale_tx *tx, bool final)
{
	uint64_t sent = 0, unsent = 0;
	for (unsigned i = 0; i < tx->list->ports.count; i++) {
		if (tx->list->ports.uses[i]->port)
			unsent += report(tx, i, final);
		sent += tx->reports[i].sent;
	}
	gale_counter_set(gale_counter_new(tx->task, "sent"), sent);
	gale_counter_set(gale_counter_new(tx->task, "undelivered"), unsent);
}

static void sample(gale_tx *tx)
{
	for (unsigned i = 0; i < tx->list->ports.count; i++) {
		struct port *port = tx->reports[i].opened;
		if (port) {
			port->driver->sample(port);
			port_report_link(port);
		}
	}
}

static void run_monitor(gale_io *io, void *argument)
{
	while (gale_io_wait(io, -1, 0, SAMPLE_PERIOD) >= 0) {
		sample(argument);
		report_all(argument, false);
	}
	sample(argument);
}

static bool open_port(gale_tx *tx, unsigned index)
{
	struct port_use *use = tx->list->ports.uses[index];
	if (use->port ||
	    (use->reader && first_local_task(tx->task->engine, &use->reader->component)))
		return true;
	struct port *port = tx->reports[index].opened = gale_alloc(1, sizeof(*port));
	if (!port_open(port, use, tx->task, index, GALE_OUTER_HEADERS))
		return false;
	port_note(port, "link", "up");
	use->port = port;
	return true;
}

gale_tx *gale_tx_open(gale_task *task, const gale_tx_list *list, gale_tx_settings settings)
{
	const struct port_use *feedback =
		settings.allow_loops ? NULL : port_find_feedback(port_uses_of(task), list);
	if (feedback) {
		gale_abort(task,
			   "what it sends would be read again on %s, and so go round for ever; "
			   "choose other ports, or set allow_loops if the topology ends the loop",
			   feedback->name.label);
		return NULL;
	}
	gale_tx *tx = gale_alloc(1, sizeof(*tx));
	*tx = (gale_tx){ (gale_tx_list *)list, task, settings };
	tx->lanes =
		alloc_lines((size_t)gale_task_count(task) * list->ports.count * sizeof(*tx->lanes));
	bool opened = true;
	for (unsigned i = 0; i < list->ports.count && opened; i++)
		opened = open_port(tx, i);
	if (opened) {
		sample(tx);
		report_all(tx, false);
		tx->monitor = gale_io_start(task, 1, run_monitor, tx);
	}
	if (tx->monitor)
		return tx->list->open = tx;
	gale_tx_close(tx);
	return NULL;
}

void port_stop_senders(const gale_task *task)
{
	struct port_uses *uses = port_uses_of(task);
	for (const gale_tx_list *list = uses->senders; list; list = list->next)
		if (list->open)
			gale_io_stop(list->open->monitor, NULL);
	for (struct port_use *use = uses->first; use; use = use->next)
		if (use->port && use->senders && use->port->driver->stop_sending)
			use->port->driver->stop_sending(use->port);
	for (gale_tx_list *list = uses->senders; list; list = list->next) {
		if (list->open)
			report_all(list->open, true);
		list->open = NULL;
	}
	for (struct port_use *use = uses->first; use; use = use->next)
		use->port = NULL;
}

void gale_tx_close(gale_tx *tx)
{
	if (!tx)
		return;
	port_stop_senders(tx->task);
	for (unsigned i = 0; i < tx->list->ports.count; i++) {
		if (tx->reports[i].opened)
			port_close(tx->reports[i].opened);
		free(tx->reports[i].opened);
	}
	free(tx->lanes);
	free(tx);
}
