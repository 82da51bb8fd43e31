// SPDX-License-Identifier: BSD-3-Clause
// Sends on one of the host's interfaces, for the packet socket and AF_XDP drivers alike.
//
// Frames go straight to the device, past its queueing discipline and past packet sockets, so a run
// that also reads the interface does not get them back. They go through an AF_XDP socket where one
// can be had, since the kernel spends about 30% less on each, and otherwise through a packet
// socket.
#pragma once

#include <xdp/xsk.h>

#include "dataplane/port/host.h"

enum { HOST_CHUNK_SIZE = 4096, HOST_TX_CHUNKS = 512 };

// Memory that is registered for AF_XDP on one queue of the interface.
struct host_tx_umem {
	struct xsk_umem *umem;
	struct xsk_ring_cons *completion; // has room for HOST_TX_CHUNKS
	uint8_t *area;
	uint32_t first_chunk; // of the HOST_TX_CHUNKS that are for sending
};

// Gives the port its transmit queues, if it has senders. `umems` has one for each of its receive
// queues if AF_XDP reads them, and is otherwise NULL. Returns false after port_fail.
bool host_tx_open(struct port *port, const struct interface *interface,
		  const struct host_tx_umem *umems);
void host_tx_close(struct port *port);
void host_tx_sample(struct port *port, const struct interface *interface); // follows its MTU

// These are hooks of struct port_driver.
unsigned host_tx_send(struct port_tx_queue *queue, const struct port_tx_frame *frames,
		      unsigned count);
bool host_tx_drain(struct port_tx_queue *queue);
void host_tx_stop(struct port *port);
