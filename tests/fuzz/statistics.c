// SPDX-License-Identifier: BSD-3-Clause
// What workers report, through the merge, the bottleneck and the metrics.
#include <stdlib.h>

#include "control/observe/metrics.h"
#include "control/observe/stats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *workers = json_loadb((const char *)data, size, 0, NULL);
	json_t *topologies = json_pack("[o]", stats_merge(workers));
	gale_buffer text = { 0 };
	metrics_write(&text, topologies);
	free(stats_dump(topologies));
	gale_buffer_free(&text);
	json_decref(topologies);
	json_decref(workers);
	return 0;
}
