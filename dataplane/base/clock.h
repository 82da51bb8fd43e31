// SPDX-License-Identifier: BSD-3-Clause
// The engine's additions to gale_clock and gale_now.
#pragma once

#include <gale/duration.h>
#include <gale/task.h>

#define NEVER INT64_MAX

int64_t clock_read(clockid_t clock);
int64_t clock_thread_cpu(void); // a system call
double clock_cycles_per_ns(void); // of the TSC
