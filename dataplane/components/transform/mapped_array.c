// SPDX-License-Identifier: BSD-3-Clause
// See mapped_array.h.
#include "mapped_array.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

void *mapped_array_room(struct mapped_array *array, size_t more)
{
	const size_t needed = array->size + more;
	if (needed < array->capacity)
		return array->data + array->size;
	const size_t capacity = roundup(needed + 1 + needed / 16, (size_t)getpagesize());
	if (!gale_charge(array->account, capacity - array->capacity))
		return NULL;
	char *data = array->data ? mremap(array->data, array->capacity, capacity, MREMAP_MAYMOVE)
				 : mmap(NULL, capacity, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED) {
		gale_refund(array->account, capacity - array->capacity);
		return NULL;
	}
	array->data = data;
	array->capacity = capacity;
	return data + array->size;
}

void mapped_array_free(struct mapped_array *array)
{
	if (array->data != NULL)
		munmap(array->data, array->capacity);
	gale_refund(array->account, array->capacity);
	*array = (struct mapped_array){ array->account };
}
