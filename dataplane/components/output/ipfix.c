// SPDX-License-Identifier: BSD-3-Clause
// ipfix: exports flow records over UDP. One task sends them all, so that a collector sees one
// exporter with one sequence however many lcores count.
#include <errno.h>
#include <unistd.h>

#include <gale/net.h>

#include "ipfix_encoder.h"
#include "outbox.h"

enum {
	IPFIX_PORT = 4739,
	PARCELS = 64,
	PARCEL_SIZE = 64 << 10,
	LIVE_RATE = 20000,
	FILE_RATE = 2500,
	BURST = 16, // messages; a collector's default socket buffer holds about ninety
};

struct options {
	const char *collector;
	int64_t domain, mtu, rate, template_every;

	gale_address address;
};

// The I/O thread's own.
struct sender {
	const struct options *options;
	int fd;
	bool live;
	gale_buffer templates;
	int64_t templates_due, next_burst;
	unsigned burst;
	gale_counter *messages, *errors;
};

struct state {
	struct outbox outbox;
	struct ipfix_encoder encoder;
	struct sender sender;
};

// A collector that was away has lost its templates too.
static void send_failed(gale_io *io, struct sender *sender, int error)
{
	(sender->live ? gale_warn : gale_fault)(gale_io_task(io), "records for %s were lost: %s",
						sender->options->address.text, strerror(error));
	gale_count(sender->errors, 1);
	sender->templates_due = 0;
}

static bool send_message(gale_io *io, struct sender *sender, char *message, const char *next)
{
	ipfix_stamp(message, next, gale_now());
	if (send(sender->fd, message, ipfix_message_size(message), 0) < 0) {
		send_failed(io, sender, errno);
		return false;
	}
	gale_count(sender->messages, 1);
	return true;
}

// UDP cannot say that it is too fast, and records expire by the thousand.
static bool keep_pace(gale_io *io, struct sender *sender)
{
	if (!sender->options->rate || sender->burst++ % BURST)
		return true;
	int64_t wait = sender->next_burst - gale_clock();
	if (wait > 0 && gale_io_wait(io, -1, 0, wait) < 0)
		return false;
	sender->next_burst = gale_clock() + BURST * GALE_SECOND / sender->options->rate;
	return true;
}

static bool send_parcel(gale_io *io, struct sender *sender, const gale_buffer *messages)
{
	bool sent = true;
	for (size_t at = 0; at < messages->size; at += ipfix_message_size(messages->data + at)) {
		char *message = messages->data + at;
		if (!keep_pace(io, sender))
			return false;
		if (gale_clock() >= sender->templates_due) {
			sender->templates_due = gale_clock() + sender->options->template_every;
			sent &= send_message(io, sender, sender->templates.data, message);
		}
		sent &= send_message(io, sender, message, message);
	}
	int error = 0; // from an ICMP answer to the last message
	getsockopt(sender->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
	if (error)
		send_failed(io, sender, error);
	return sent && !error;
}

static void send_parcels(gale_io *io, void *sender)
{
	for (struct parcel *parcel; (parcel = gale_io_take(io));) {
		parcel->failed = !send_parcel(io, sender, &parcel->data);
		gale_io_try_put(io, parcel);
	}
}

static bool declare(gale_node *node, void *untyped)
{
	struct options *options = untyped;
	const char *fault = gale_parse_address(options->collector, IPFIX_PORT, &options->address);
	if (fault)
		return gale_refuse(node, "collector", "\"%s\": %s", options->collector, fault);
	if (!gale_option_given(node, "rate"))
		options->rate = gale_offered_live(node) ? LIVE_RATE : FILE_RATE;
	return ipfix_use_fields(node);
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
	struct state *state = gale_state(task);
	const struct options *options = gale_options(task);
	state->sender = (struct sender){
		.options = options,
		.fd = -1,
		.live = gale_is_live(task),
		.messages = gale_counter_new(task, "messages"),
		.errors = gale_counter_new(task, "send_errors"),
	};
	const char *fault = connect_to(&options->address, &state->sender.fd);
	if (fault)
		return gale_abort(task, "cannot reach %s: %s", options->address.text, fault);
	ipfix_encoder_init(&state->encoder, gale_input(task),
			   (uint32_t)options->domain + gale_task_index(task), (size_t)options->mtu);
	ipfix_add_templates(&state->encoder, &state->sender.templates);
	return outbox_start(&state->outbox, task, PARCELS, send_parcels, &state->sender);
}

static void cleanup(gale_task *task)
{
	struct state *state = gale_state(task);
	outbox_stop(&state->outbox);
	gale_buffer_free(&state->sender.templates);
	if (state->sender.fd >= 0)
		close(state->sender.fd);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct state *state = gale_state(task);
	if (outbox_full(&state->outbox))
		return 0;
	struct parcel *parcel = outbox_parcel(&state->outbox);
	size_t row_size = gale_input(task)->size;
	for (unsigned i = 0; i < count; i++)
		ipfix_add_record(&state->encoder, &parcel->data, (const char *)rows + i * row_size);
	holds_add_rows(&parcel->holds, task, 0, count);
	if (parcel->data.size >= PARCEL_SIZE)
		outbox_post(&state->outbox);
	outbox_post_soon(&state->outbox);
	return count;
}

#define OPTION(...) GALE_OPTION(struct options, __VA_ARGS__)

static const gale_option options[] = {
	OPTION(collector, TEXT, "HOST:PORT; the port defaults to 4739", .required = true),
	OPTION(domain, INTEGER, "the observation domain", .fallback = "1", .max = UINT32_MAX),
	OPTION(mtu, SIZE, "the largest message", .fallback = "1400", .min = 256, .max = 9000),
	OPTION(rate, INTEGER, "most messages a second, 0 for any; 20000 live and 2500 from files"),
	OPTION(template_every, DURATION, "how often templates are repeated", .fallback = "10s",
	       .min = GALE_MILLISECOND),
};

GALE_BOLT(ipfix, .help = "Exports flow records to an IPFIX collector",
	  .traits = GALE_EXTERNAL | GALE_UNORDERED,
	  .options = GALE_OPTIONS(struct options, options), .state_size = sizeof(struct state),
	  .declare = declare, .prepare = prepare, .cleanup = cleanup, .execute = execute,
	  .resume = outbox_task_resume, .flush = outbox_task_flush);
GALE_EXPORT(ipfix_bolt)
