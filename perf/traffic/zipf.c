// SPDX-License-Identifier: BSD-3-Clause
// Builds the alias table: each column is filled up by a rank that has more than its share.
#include <math.h>
#include <stdlib.h>

#include "traffic.h"

struct zipf zipf_make(uint32_t count, double skew)
{
	struct zipf zipf = { count, calloc(count, sizeof *zipf.columns) };
	if (!zipf.columns)
		return zipf;
	double sum = 0;
	for (uint32_t rank = 0; rank < count; rank++)
		sum += pow(rank + 1, -skew);
	const double scale = count / sum;

	// The weights fall with the rank, so donors are at the front and the needy at the back.
	uint32_t donor = 0, needy = count - 1;
	for (double left = scale; donor < needy;) {
		bool spent = left < 1;
		uint32_t rank = spent ? donor++ : needy--;
		double share = spent ? left : fmin(scale * pow(rank + 1, -skew), 1);
		zipf.columns[rank] = (struct zipf_column){ fmax(share, 0) * UINT32_MAX, donor };
		left = (spent ? scale * pow(donor + 1, -skew) : left) - (1 - share);
	}
	zipf.columns[donor].alias = donor;
	return zipf;
}
