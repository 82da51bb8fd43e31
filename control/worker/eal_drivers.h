// SPDX-License-Identifier: BSD-3-Clause
// Keeps EAL from loading every installed driver for a run that has no device. That takes more CPU
// time than many a capture does, and EAL has no option against it.
#pragma once

// From now on, this thread finds DPDK's folder of drivers empty.
void eal_hide_drivers(void);
