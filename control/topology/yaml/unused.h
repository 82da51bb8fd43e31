// SPDX-License-Identifier: BSD-3-Clause
// Finds parameters that were given, but that only components which are left out would use.
#pragma once

#include "control/topology/yaml/optional.h"

// Call this once all else is loaded. One of a spout is refused, since the input would not be what
// was asked for. One of a bolt gets a warning. `spouts` and `bolts` are maps or NULL.
void unused_check(const struct optional_components *optional, const struct yaml_item *spouts,
		  const struct yaml_item *bolts);
