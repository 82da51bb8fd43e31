// SPDX-License-Identifier: BSD-3-Clause
// A status line on the terminal that is kept out of the way of the results.
#pragma once

// Shows a line, such as a progress bar, on the terminal of standard error, until the next call or
// the next write to standard output. NULL only removes it. Any thread but an lcore may call it.
void output_show_status(const char *line);
