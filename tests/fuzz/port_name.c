// SPDX-License-Identifier: BSD-3-Clause
// Fuzzes the parser of PORT arguments.
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "dataplane/port/name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct port_name name;
	if (!port_name_parse(text, &name)) {
		assert(name.label[0] && !strchr(name.label, ','));
		assert(!name.device[0] ||
		       strncmp(name.device, name.label, strlen(name.label)) == 0);
	}
	free(text);
	return 0;
}
