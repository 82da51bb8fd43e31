// SPDX-License-Identifier: BSD-3-Clause
// Reading captures.
#pragma once

#include <gale/packet.h>

// True if any spout of this process reads the file that is open as `fd`. A sink asks this before
// it overwrites a file.
GALE_API bool gale_captures_include(int fd);
