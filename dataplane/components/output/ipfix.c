// SPDX-License-Identifier: BSD-3-Clause
// ipfix: exports flow records over UDP. One task sends them all, so that a collector sees one
// exporter with one sequence however many lcores count.
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include <gale/loss.h>
#include <gale/net.h>
#include <gale/sink.h>

#include "ipfix_encoder.h"

enum {
	IPFIX_PORT = 4739,
	QUEUE = 64,
	BATCH_BYTES = 64 << 10,
	LIVE_RATE = 20000,
	FILE_RATE = 2500,
	BURST = 16, // messages; a collector's default socket buffer holds about ninety
};

struct ipfix_options {
	const char *collector;
	int64_t domain, mtu, rate, template_every;
	bool biflow;

	gale_address address;
};

struct ipfix_exporter {
	gale_sink *sink;
	struct ipfix_encoder encoder;

	// The rest belongs to the I/O thread.
	const struct ipfix_options *options;
	int fd;
	bool live;
	gale_buffer templates;
	int64_t templates_due, next_burst;
	unsigned burst;
	gale_counter *messages, *errors;
};

// A collector that was unreachable may have restarted, so the templates are sent again.
static void send_failed(gale_io *io, struct ipfix_exporter *exporter, int error)
{
	(exporter->live ? gale_warn : gale_fault)(gale_io_task(io), "records for %s were lost: %s",
						  exporter->options->address.text, strerror(error));
	gale_count(exporter->errors, 1);
	exporter->templates_due = 0;
}

static bool send_message(gale_io *io, struct ipfix_exporter *exporter, char *message,
			 const char *next)
{
	ipfix_stamp(message, next, gale_now());
	while (send(exporter->fd, message, ipfix_message_size(message), MSG_DONTWAIT) < 0) {
		if (errno != EAGAIN) {
			send_failed(io, exporter, errno);
			return false;
		}
		if (gale_io_wait(io, exporter->fd, POLLOUT, -1) < 0)
			return false;
	}
	gale_count(exporter->messages, 1);
	return true;
}

// UDP has no flow control, and thousands of records can expire at once. False when stopping.
static bool limit_rate(gale_io *io, struct ipfix_exporter *exporter)
{
	if (!exporter->options->rate || exporter->burst++ % BURST)
		return true;
	int64_t wait = exporter->next_burst - gale_clock();
	if (wait > 0 && gale_io_wait(io, -1, 0, wait) < 0)
		return false;
	exporter->next_burst = gale_clock() + BURST * GALE_SECOND / exporter->options->rate;
	return true;
}

static gale_write_result send_batch(gale_io *io, gale_sink_batch *batch, void *argument)
{
	struct ipfix_exporter *exporter = argument;
	const gale_buffer *messages = &batch->data;
	bool sent = true;
	for (size_t at = 0; at < messages->size; at += ipfix_message_size(messages->data + at)) {
		char *message = messages->data + at;
		if (!limit_rate(io, exporter))
			return GALE_WRITE_FAILED;
		if (gale_clock() >= exporter->templates_due) {
			exporter->templates_due = gale_clock() + exporter->options->template_every;
			sent &= send_message(io, exporter, exporter->templates.data, message);
		}
		sent &= send_message(io, exporter, message, message);
	}
	int error = 0; // from an ICMP answer to the last message
	getsockopt(exporter->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
	if (error)
		send_failed(io, exporter, error);
	return sent && !error ? GALE_WRITE_DONE : GALE_WRITE_FAILED;
}

static bool declare(gale_node *node, void *untyped)
{
	struct ipfix_options *options = untyped;
	const char *fault = gale_parse_address(options->collector, IPFIX_PORT, &options->address);
	if (fault)
		return gale_refuse(node, "collector", "\"%s\": %s", options->collector, fault);
	if (!gale_option_given(node, "rate"))
		options->rate = gale_offered_live(node) ? LIVE_RATE : FILE_RATE;
	return ipfix_use_fields(node, options->biflow);
}

static const char *connect_to(const gale_address *address, int *fd)
{
	gale_endpoint endpoint;
	const char *fault = gale_resolve(address, 0, &endpoint);
	if (fault)
		return fault;
	*fd = socket(endpoint.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	return *fd < 0 || connect(*fd, &endpoint.any, endpoint.size) ? strerror(errno) : NULL;
}

static bool prepare(gale_task *task)
{
	struct ipfix_exporter *exporter = gale_state(task);
	const struct ipfix_options *options = gale_options(task);
	*exporter = (struct ipfix_exporter){
		.options = options,
		.fd = -1,
		.live = gale_is_live(task),
		.messages = gale_counter_new(task, "messages"),
		.errors = gale_loss_new(task, "send_errors", "message", "could not be sent"),
	};
	const char *fault = connect_to(&options->address, &exporter->fd);
	if (fault)
		return gale_abort(task, "cannot reach %s: %s", options->address.text, fault);
	ipfix_encoder_init(&exporter->encoder, gale_input(task), options->biflow,
			   (uint32_t)options->domain + gale_task_index(task), (size_t)options->mtu);
	ipfix_add_templates(&exporter->encoder, &exporter->templates);
	const gale_sink_settings settings = { .write = send_batch,
					      .argument = exporter,
					      .batch_bytes = BATCH_BYTES,
					      .delay = GALE_MILLISECOND,
					      .queue = QUEUE,
					      .remote = true };
	exporter->sink = gale_sink_open(task, settings);
	return exporter->sink;
}

static void cleanup(gale_task *task)
{
	struct ipfix_exporter *exporter = gale_state(task);
	gale_sink_close(exporter->sink);
	gale_buffer_free(&exporter->templates);
	if (exporter->fd >= 0)
		close(exporter->fd);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct ipfix_exporter *exporter = gale_state(task);
	if (gale_sink_full(exporter->sink))
		return 0;
	gale_buffer *out = gale_sink_buffer(exporter->sink);
	size_t row_size = gale_input(task)->size;
	for (unsigned i = 0; i < count; i++)
		ipfix_add_record(&exporter->encoder, out, (const char *)rows + i * row_size);
	gale_sink_commit(exporter->sink, 0, count);
	return count;
}

#define OPTION(...) GALE_OPTION(struct ipfix_options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(collector, TEXT, "HOST:PORT; the port defaults to 4739", .required = true),
	OPTION(biflow, BOOL, "export both directions of a connection in one record (RFC 5103)"),
	OPTION(domain, INTEGER, "the observation domain", .fallback = "1", .max = UINT32_MAX),
	OPTION(mtu, SIZE, "the largest message", .fallback = "1400", .min = 256, .max = 9000),
	OPTION(rate, INTEGER, "most messages a second, 0 for any; 20000 live and 2500 from files"),
	OPTION(template_every, DURATION, "how often templates are repeated", .fallback = "10s",
	       .min = GALE_MILLISECOND),
};

GALE_BOLT(ipfix, .help = "Exports flow records to an IPFIX collector",
	  .traits = GALE_EXTERNAL | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct ipfix_options, options),
	  .state_size = sizeof(struct ipfix_exporter), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, GALE_SINK_CALLBACKS);
GALE_EXPORT(ipfix_bolt)
