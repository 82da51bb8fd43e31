// SPDX-License-Identifier: BSD-3-Clause
// The limits of this process's cgroup, of version 1 or 2. Each is the least from that cgroup up to
// the root, or 0 if there is none.
#pragma once

double cgroup_memory_limit(void); // in bytes
double cgroup_cpu_quota(void); // in CPUs
