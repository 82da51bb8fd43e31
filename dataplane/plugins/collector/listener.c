// SPDX-License-Identifier: BSD-3-Clause
// Implements listener.h.
#include "listener.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include <gale/duration.h>
#include <gale/memory.h>
#include <gale/task.h>
#include <gale/value.h>

#define HEARTBEAT (50 * GALE_MILLISECOND)
// Waking for each datagram would cost more than decoding it, so the thread lets some gather. It
// sleeps for no longer than this rate, in bytes a nanosecond, takes to fill the socket's buffer.
#define LONGEST_NAP (8 * GALE_MILLISECOND)
enum { FASTEST_FILL = 4 };

enum {
	BURST = 64,
	// Datagrams of the usual size lie close together in the parcel. What a longer one has
	// beyond its slot is received elsewhere, and the two parts are joined after the last slot.
	SLOT_SIZE = 1536,
	SLOTS_SIZE = PARCEL_DATAGRAMS * SLOT_SIZE,
	TAIL_SIZE = UINT16_MAX + 1 - SLOT_SIZE,
	POOL_PARCELS = 32,
};

union socket_name {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct udp_listener {
	gale_task *task;
	gale_feed *feed;
	int fd;

	// The rest belongs to the thread.
	int64_t nap;
	uint32_t drops; // the socket's count when it was last read, at `drops_time`
	int64_t drops_time;
	struct mmsghdr headers[BURST];
	struct receipt {
		struct iovec parts[2];
		union socket_name sender;
		_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
	} receipts[BURST];
	char tails[BURST][TAIL_SIZE];
};

static void describe_sender(const union socket_name *name, struct export_datagram *datagram)
{
	const bool ipv4 = name->any.sa_family == AF_INET;
	datagram->sender = ipv4 ? gale_ip4(&name->v4.sin_addr)
				: gale_ip_unmap(&GALE_LOAD(gale_ip, &name->v6.sin6_addr));
	datagram->port = ntohs(ipv4 ? name->v4.sin_port : name->v6.sin6_port);
}

// The kernel's stamp stays true however long the datagram has waited in the socket.
static int64_t arrival_of(const struct msghdr *header)
{
	const struct cmsghdr *stamp = CMSG_FIRSTHDR(header);
	return stamp ? gale_nanoseconds(GALE_LOAD(struct timespec, CMSG_DATA(stamp)))
		     : gale_now().ns;
}

// Reads into the parcel's next slots, and notes where each datagram begins. Returns false once the
// socket is empty.
static bool receive(struct udp_listener *listener, gale_parcel *parcel, size_t *offsets)
{
	struct arrivals *arrivals = parcel->owner;
	for (unsigned i = 0; i < BURST; i++) {
		struct receipt *receipt = &listener->receipts[i];
		offsets[i] = (size_t)(arrivals->count + i) * SLOT_SIZE;
		receipt->parts[0] = (struct iovec){ parcel->bytes.data + offsets[i], SLOT_SIZE };
		receipt->parts[1] = (struct iovec){ listener->tails[i], TAIL_SIZE };
		listener->headers[i].msg_hdr = (struct msghdr){
			.msg_name = &receipt->sender,
			.msg_namelen = sizeof receipt->sender,
			.msg_iov = receipt->parts,
			.msg_iovlen = GALE_COUNT(receipt->parts),
			.msg_control = receipt->control,
			.msg_controllen = sizeof receipt->control,
		};
	}
	arrivals->until = gale_now().ns;
	const int count = recvmmsg(listener->fd, listener->headers, BURST, 0, NULL);
	if (count < 0 && errno != EAGAIN)
		gale_warn(listener->task, "cannot receive: %s", strerror(errno));
	for (int i = 0; i < count; i++) {
		struct export_datagram *datagram = &arrivals->datagrams[arrivals->count++];
		const size_t size = datagram->bytes.size = listener->headers[i].msg_len;
		describe_sender(&listener->receipts[i].sender, datagram);
		datagram->arrival = arrival_of(&listener->headers[i].msg_hdr);
		if (count == BURST)
			arrivals->until = datagram->arrival;
		if (size <= SLOT_SIZE)
			continue;
		char *whole = gale_buffer_room(&parcel->bytes, size);
		memcpy(whole, parcel->bytes.data + offsets[i], SLOT_SIZE);
		memcpy(whole + SLOT_SIZE, listener->tails[i], size - SLOT_SIZE);
		offsets[i] = parcel->bytes.size;
		parcel->bytes.size += size;
	}
	return count == BURST;
}

static void count_drops(struct udp_listener *listener, struct arrivals *arrivals)
{
	uint32_t memory[SK_MEMINFO_VARS] = { [SK_MEMINFO_DROPS] = listener->drops };
	getsockopt(listener->fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){ sizeof memory });
	arrivals->dropped = memory[SK_MEMINFO_DROPS] - listener->drops;
	arrivals->dropped_from = listener->drops_time;
	arrivals->dropped_to = listener->drops_time = gale_now().ns;
	listener->drops = memory[SK_MEMINFO_DROPS];
}

// Returns true if the socket may have more.
static bool fill(struct udp_listener *listener, gale_parcel *parcel)
{
	struct arrivals *arrivals = parcel->owner =
		parcel->owner ?: gale_alloc(1, sizeof *arrivals);
	gale_buffer_room(&parcel->bytes, SLOTS_SIZE);
	parcel->bytes.size = SLOTS_SIZE;
	arrivals->count = 0;
	size_t offsets[PARCEL_DATAGRAMS];
	bool more;
	do
		more = receive(listener, parcel, offsets + arrivals->count);
	while (more && arrivals->count < PARCEL_DATAGRAMS && parcel->bytes.size == SLOTS_SIZE);
	for (unsigned i = 0; i < arrivals->count; i++)
		arrivals->datagrams[i].bytes.data = (uint8_t *)parcel->bytes.data + offsets[i];
	count_drops(listener, arrivals);
	return more;
}

static void run(gale_feed *feed, void *argument)
{
	struct udp_listener *listener = argument;
	int64_t stop_time = INT64_MAX;
	for (gale_parcel *parcel; (parcel = gale_feed_acquire(feed));) {
		if (stop_time == INT64_MAX && gale_stop_requested(listener->task))
			stop_time = gale_now().ns;
		const bool more = fill(listener, parcel);
		const struct arrivals *arrivals = parcel->owner;
		const bool quiet = arrivals->count == 0;
		const bool last = stop_time != INT64_MAX && (!more || arrivals->until > stop_time);
		gale_feed_put(feed, parcel);
		if (last) {
			gale_feed_end(feed);
			return;
		}
		if (!more)
			gale_io_wait(gale_feed_io(feed), quiet ? listener->fd : -1, POLLIN,
				     quiet ? HEARTBEAT : listener->nap);
	}
}

// Returns the size that the kernel granted. Only a privileged process may exceed rmem_max.
static int64_t set_buffer(int fd, int64_t wanted)
{
	int size = (int)(wanted / 2); // the kernel doubles it, for its own overhead
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) != 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
	getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){ sizeof size });
	return size;
}

// Returns NULL, or why it failed.
static const char *bind_socket(struct udp_listener *listener, const gale_address *address,
			       int64_t buffer)
{
	gale_endpoint endpoint;
	const char *why = gale_resolve(address, 0, &endpoint);
	if (why)
		return why;
	const int fd = listener->fd =
		socket(endpoint.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return strerror(errno);
	const int64_t granted = set_buffer(fd, buffer);
	listener->nap = MIN(granted / FASTEST_FILL, LONGEST_NAP);
	gale_counter_set(gale_gauge_new(listener->task, "buffer"), granted);
	if (endpoint.any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	union socket_name name = { 0 };
	if (setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &(int){ 1 }, sizeof(int)) != 0 ||
	    bind(fd, &endpoint.any, endpoint.size) != 0 ||
	    getsockname(fd, &name.any, &(socklen_t){ sizeof name }) != 0)
		return strerror(errno);
	struct export_datagram own;
	describe_sender(&name, &own);
	gale_note(listener->task, "listening", gale_ip_is4(&own.sender) ? "%s:%hu" : "[%s]:%hu",
		  gale_show(GALE_IP, &own.sender).text, own.port);
	return NULL;
}

struct udp_listener *listener_open(gale_task *task, const gale_address *address, int64_t buffer)
{
	struct udp_listener *listener = gale_alloc(1, sizeof *listener);
	listener->task = task;
	listener->fd = -1;
	listener->drops_time = gale_now().ns;
	const char *why = bind_socket(listener, address, buffer);
	if (why)
		gale_abort(task, "cannot listen on %s: %s", address->text, why);
	else
		listener->feed = gale_feed_open_with(
			task, (gale_feed_settings){ run, listener, .fleeting = true },
			&(gale_feed_format){ .pool_size = POOL_PARCELS, .free_owner = free });
	if (listener->feed) {
		fprintf(stderr, "gale: listening on %s\n", address->text);
		return listener;
	}
	listener_close(listener);
	return NULL;
}

void listener_close(struct udp_listener *listener)
{
	if (!listener)
		return;
	gale_feed_close(listener->feed);
	if (listener->fd >= 0)
		close(listener->fd);
	free(listener);
}

gale_feed *listener_feed(const struct udp_listener *listener)
{
	return listener->feed;
}
