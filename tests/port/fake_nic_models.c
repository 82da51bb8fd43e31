// SPDX-License-Identifier: BSD-3-Clause
// The drivers that the fake NIC imitates, and its files. dataplane/port/quirks.c has the sources.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake_nic.h"

static const struct fake_model models[] = {
	{ "net_pcap", .is_virtual = true, .has_clock = true, .has_stamps = true },
	{ "mlx5_pci", .has_clock = true, .has_stamps = true, .scalar_with_chains = true,
	  .sets_kernel_mtu = true },
	{ "net_mlx4", .sets_kernel_mtu = true },
	{ "net_mana", .sets_kernel_mtu = true },
	{ "net_bnxt", .scalar_with_chains = true, .chain_ring_factor = 4 },
	{ "net_ena", .lacks_promiscuous = true, .has_watchdog = true,
	  .counts_bad_checksums = true },
	{ "net_ixgbe", .counts_bad_checksums = true },
	{ "net_e1000_igb", .has_clock = true },
	{ "net_igc", .has_clock = true, .has_stamps = true, .stamps_shift_frames = true },
	{ "net_ice", .has_clock = true, .has_stamps = true, .scalar_with_stamps = true },
	{ "net_i40e" },
	{ "net_ixgbe_vf" },
	{ "net_e1000_igb_vf" },
	{ "net_virtio" },
	// Gale's table has no row for this one.
	{ "net_unknown_vf", .chain_ring_factor = 4, .lacks_promiscuous = true },
};

const struct fake_model *fake_model(void)
{
	const char *driver = getenv("FAKE_NIC_DRIVER") ?: models[0].driver;
	for (size_t i = 0; i < sizeof(models) / sizeof(models[0]); i++)
		if (strcmp(models[i].driver, driver) == 0)
			return &models[i];
	abort();
}

FILE *fake_open(const char *name, const char *mode)
{
	char path[4096];
	snprintf(path, sizeof(path), "%s/%s", getenv("FAKE_NIC"), name);
	return fopen(path, mode);
}

uint64_t fake_counter(const char *name)
{
	FILE *file = fake_open("counters", "re");
	uint64_t value = 0;
	const size_t size = strlen(name);
	for (char line[100]; file && fgets(line, sizeof(line), file);)
		if (strncmp(line, name, size) == 0 && line[size] == ' ')
			value = strtoull(line + size, NULL, 10);
	if (file)
		fclose(file);
	return value;
}

void fake_log(const char *format, ...)
{
	FILE *file = fake_open("log", "ae");
	va_list arguments;
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
	fputc('\n', file);
	fclose(file);
}
