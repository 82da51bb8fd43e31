// SPDX-License-Identifier: BSD-3-Clause
// What a machine offers to the scheduler.
#pragma once

#include "control/cluster/support.h"

// Returns the CPUs of a list such as "0,2-5", or NULL on failure. A NULL list means all that this
// process may use.
json_t *offer_cpus(const char *list, char **error);

// Returns the machine's present interfaces and the PCI addresses of its network devices.
json_t *offer_ports(void);
