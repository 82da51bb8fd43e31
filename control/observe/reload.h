// SPDX-License-Identifier: BSD-3-Clause
// The verb `reload`, which succeeds only once every task has applied it.
#pragma once

#include <jansson.h>

#include <gale/base.h>

// Starts a reload, or looks at the one that the request names. It does not wait: while the reload
// is under way, the reply holds the next request in `then` (see client.h).
json_t *reload_handle(gale_worker *worker, const json_t *request);
