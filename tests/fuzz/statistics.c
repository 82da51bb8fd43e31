// SPDX-License-Identifier: BSD-3-Clause
// What workers report, through the merge, the bottleneck and the metrics.
#include <stdlib.h>

#include "control/observe/metrics.h"
#include "control/observe/stats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_t *workers = json_loadb((const char *)data, size, 0, NULL);
	json_t *stats = stats_merge(workers);
	struct snapshot *snapshot = snapshot_from_json(stats);
	gale_buffer text = { 0 };
	metrics_write(&text, &snapshot, 1);
	free(stats_dump(stats));
	gale_buffer_free(&text);
	snapshot_free(snapshot);
	json_decref(stats);
	json_decref(workers);
	return 0;
}
