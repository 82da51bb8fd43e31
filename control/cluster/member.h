// SPDX-License-Identifier: BSD-3-Clause
// A worker as a member of a cluster: the process that a supervisor starts.
#pragma once

// `brief` is JSON from the supervisor (child.c). Returns the exit status: 0 also when the worker
// only has to be started again.
int member_run(const char *brief);
