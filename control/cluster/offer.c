// SPDX-License-Identifier: BSD-3-Clause
// Finds this machine's CPUs and ports.
#include "control/cluster/offer.h"

#include <glob.h>
#include <net/if.h>
#include <sched.h>

#include "dataplane/base/machine.h"
#include "dataplane/port/pci.h"

json_t *offer_cpus(const char *list, char **error)
{
	cpu_set_t allowed;
	sched_getaffinity(0, sizeof(allowed), &allowed);
	json_auto_t *offered = json_array();
	for (int cpu = 0; list == NULL && cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			json_array_append_new(offered, json_integer(cpu));

	GALE_AUTO_FREE int *cpus = NULL;
	unsigned count = 0;
	bool valid = list == NULL || cpu_list_parse(list, &cpus, &count) ||
		     set_error(error, "--cores: \"%s\" is not a list such as 0,2-5", list);
	for (unsigned i = 0; valid && i < count; i++) {
		valid = CPU_ISSET(cpus[i], &allowed) ||
			set_error(error, "--cores: this process may not use CPU %d", cpus[i]);
		json_array_append_new(offered, json_integer(cpus[i]));
	}
	return valid ? json_incref(offered) : NULL;
}

json_t *offer_ports(void)
{
	// PCI devices are listed too, because one that is bound to vfio-pci has no interface.
	json_t *ports = json_array();
	glob_t found = { 0 };
	glob(PCI_DEVICES "/*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct pci_device device;
		if (pci_describe(basename(found.gl_pathv[i]), &device) && device.network)
			json_array_append_new(ports, json_string(device.address));
	}
	globfree(&found);

	struct if_nameindex *interfaces = if_nameindex();
	for (const struct if_nameindex *each = interfaces; each != NULL && each->if_name; each++)
		json_array_append_new(ports, json_string(each->if_name));
	if (interfaces != NULL)
		if_freenameindex(interfaces);
	return ports;
}
