// SPDX-License-Identifier: BSD-3-Clause
// A line on the terminal that keeps out of the way of the results.
#pragma once

// Shows a line, such as a progress bar, on the terminal of standard error, until the next call or
// the next write to standard output. NULL only removes it. Any thread but an lcore.
void output_show_status(const char *line);
