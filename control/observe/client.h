// SPDX-License-Identifier: BSD-3-Clause
// How every view and verb reaches running topologies: a function from a JSON request to a JSON
// reply. A worker, the sockets of this machine and a cluster each provide one.
//
//   request                                              reply
//   {verb: list}                                         {topologies: [{name, state, uptime, ...}]}
//   {verb: stats, name, history?: true}                  the statistics (docs/reference/metrics.md)
//   {verb: activate|deactivate|reload|kill, name}        {}
//   {verb: pin, name, task: "split:0", cpu: 3}           {}
//   {verb: rebalance, name, component, parallelism: 4}   {}
//   {verb: placement, name}                              {placement: text of a placement file}
//   {verb: peek, name, component, ...}                   a sample of its rows (peek.h)
//   {verb: results, name}                                outputs and raised alerts (results.h)
//   {verb: end}                                          on a socket, once it has ended (ending.h)
//
// Any reply may instead be {error: text}, with `usage: true` if the request itself was at fault.
// A worker does not keep its other clients waiting for slow work. It replies {then: request}, and
// client_follow sends that request after a moment.
#pragma once

#include <gale/base.h>

#include <jansson.h>

// This is the first member of each implementation's own struct. One thread at a time may use it.
struct client {
	json_t *(*call)(struct client *client, const json_t *request); // may block; never NULL
	void (*close)(struct client *client); // optional
};

// Reaches the topologies that this user runs on this machine.
struct client *client_local(void);
void client_close(struct client *client); // accepts NULL

// Sends the request that json_pack makes of the arguments.
json_t *client_ask(struct client *client, const char *format, ...);

// Follows `then` from this reply, which it frees, to the last. `ask` sends one request.
json_t *client_follow(json_t *reply, json_t *(*ask)(void *context, const json_t *request),
		      void *context);

json_t *reply_failure(const char *format, ...) GALE_PRINTF(1, 2);
json_t *reply_refusal(const char *format, ...) GALE_PRINTF(1, 2); // a failure with `usage: true`
const char *reply_error(const json_t *reply); // NULL if it succeeded
