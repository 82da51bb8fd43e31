// SPDX-License-Identifier: BSD-3-Clause
// What a machine offers to the scheduler.
#pragma once

#include "control/cluster/support.h"

// Those of a list such as "0,2-5", or with NULL all that this process may use. NULL on failure.
json_t *offer_cpus(const char *list, char **error);

// Its network interfaces and the PCI addresses of its network devices, as they are now.
json_t *offer_ports(void);
