// SPDX-License-Identifier: BSD-3-Clause
// Keeps the clients of an HTTP server from using up the process's descriptors. libevent 2.1 has no
// limit on connections, and a client that sends a byte now and then never meets its timeout.
#pragma once

#include <gale/net.h>

struct evconnlistener;

// Sets the server's request handler, and from then on closes its longest-idle connection for each
// new one while descriptors are scarce. A connection that waits for a reply is never closed.
void http_limit_connections(struct evhttp *http, struct evconnlistener *listener,
			    const gale_http_server *server);
