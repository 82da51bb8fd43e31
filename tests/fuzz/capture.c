// SPDX-License-Identifier: BSD-3-Clause
// Capture files: cut into pieces, and through the reader with its codecs.
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/packet/reader.h"
#include "tests/packet/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum { SLABS_MOST = 16 }; // a few compressed bytes can stand for gigabytes
	int fd = memfd_create("capture", 0);
	if (!reads_alike(data, size, 1 + size % 61) || write(fd, data, size) != (ssize_t)size)
		abort();
	char path[32];
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	struct capture_reader *reader = capture_reader_open(path, NULL);
	struct slab *slab = slab_new();
	for (unsigned n = 0; n < SLABS_MOST && capture_reader_next(reader, slab); n++)
		for (uint32_t i = 0; i < slab->count; i++)
			if (!decodes_soundly(&slab->frames[i]))
				abort();
	slab_free(slab);
	capture_reader_close(reader);
	close(fd);
	return 0;
}
