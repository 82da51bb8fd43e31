# SPDX-License-Identifier: BSD-3-Clause
"""`gale doctor`, and the messages about PCI devices, on a made-up server."""

import subprocess

import pytest

from support import PATIENCE, json_lines

CPUS = "sys/devices/system/cpu"


class Server:
    """Two NUMA nodes of two cores; CPUs N and N+4 are siblings. Its /sys and /proc/irq are files
    that a mount namespace shows to Gale, read-only."""

    def __init__(self, gale, net, folder):
        self.gale, self.net, self.folder = gale, net, folder
        self.write(f"{CPUS}/online", "0-7")
        for cpu in range(8):
            self.write(f"{CPUS}/cpu{cpu}/topology/thread_siblings_list", f"{cpu % 4},{cpu % 4 + 4}")
        self.write("sys/devices/system/node/has_memory", "0-1")
        for node, cpus in enumerate(("0-1,4-5", "2-3,6-7")):
            self.write(f"sys/devices/system/node/node{node}/cpulist", cpus)
        self.write("sys/kernel/irq/40/actions", "nvme0q1")
        self.write("sys/kernel/irq/41/actions", "ahci")
        self.write("irq/41/effective_affinity_list", "0")
        self.tune(False)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def tune(self, well):
        for name in ("isolated", "nohz_full"):
            self.write(f"{CPUS}/{name}", "2-3,6-7" if well else "")
        for cpu in range(8):
            governor = "performance" if well else "powersave"
            self.write(f"{CPUS}/cpu{cpu}/cpufreq/scaling_governor", governor)
        for node in range(2):
            pages = f"sys/devices/system/node/node{node}/hugepages/hugepages-2048kB"
            self.write(f"{pages}/free_hugepages", 512 if well else 0)
        self.write("irq/40/effective_affinity_list", "1" if well else "3")
        if well:
            self.write("sys/class/iommu/dmar0/uevent", "")

    def add_device(self, address, driver=None, kind="0x020000", **files):
        device = f"sys/bus/pci/devices/{address}"
        usual = {"class": kind, "vendor": "0x8086", "device": "0x1593", "numa_node": 1}
        for name, text in (usual | files).items():
            self.write(f"{device}/{name}", text)
        if driver:
            (self.folder / device / "driver").symlink_to(f"../../drivers/{driver}")

    def run(self, *arguments):
        mounts = (
            'mount --bind -o ro "$0/sys" /sys; mount --bind -o ro "$0/irq" /proc/irq; exec "$@"'
        )
        command = [
            *self.net.namespace.enter,
            "unshare",
            "--mount",
            "sh",
            "-ec",
            mounts,
            self.folder,
        ]
        command += self.gale.command(*arguments)
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def faults(self, cores):
        findings = json_lines(self.run("doctor", "--format=json", "--cores", cores).stdout)
        assert len({finding["topic"] for finding in findings}) == 7
        faults = {}
        for finding in findings:
            if not finding["ok"] and "may lock only" not in finding["text"]:
                faults[finding["topic"]] = faults.get(finding["topic"], "") + finding["command"]
        return faults


@pytest.fixture
def server(gale, net, tmp_path):
    if subprocess.run([*net.namespace.enter, "unshare", "--mount", "true"]).returncode:
        pytest.skip("no mount namespace can be made here, as in a plain chroot")
    return Server(gale, net, tmp_path / "server")


def test_each_fault_comes_with_its_command(server):
    server.add_device("0000:3b:00.0")
    faults = server.faults("2-3")
    assert "dpdk-devbind.py --bind=vfio-pci 0000:3b:00.0" in faults["NICs"]
    assert "--node 0" in faults["Hugepages"] and "--node 1" in faults["Hugepages"]
    assert "intel_iommu=on" in faults["IOMMU"]
    assert "isolcpus=managed_irq,domain,2-3 nohz_full=2-3" in faults["CPU isolation"]
    assert "--disable 6-7" in faults["SMT siblings"]
    assert "--cpu 2-3 frequency-set --governor performance" in faults["Governor"]
    assert "for irq in 40; do echo 0-1,4-7" in faults["IRQs"]


def test_a_tuned_server_has_none(server):
    server.tune(True)
    server.net.cable("ens1")
    server.add_device("0000:3b:00.0", "mlx5_core", **{"net/ens1/mtu": 1500})
    server.add_device("0000:00:17.0", "ahci", kind="0x010601")
    assert server.faults("2-3") == {}
    report = server.run("doctor").stdout
    assert "0000:3b:00.0 [8086:1593] ens1, driver mlx5_core, NUMA node 1: ready for DPDK" in report
    assert "0000:00:17.0" not in report
    assert "1024 MiB are free on NUMA node 1" in report
    assert "Cores 2-3,6-7" in report


def test_badly_chosen_cores_and_slots(server):
    server.tune(True)
    server.add_device("0000:3b:00.0", "mlx5_core", current_link_width=4, max_link_width=16)
    faults = server.faults("1,5")
    assert "--cores 2-3,6-7" in faults["NICs"] and "lspci" in faults["NICs"]
    assert faults["SMT siblings"].endswith("--cores 1")
    assert "nohz_full=1-3 " in server.faults("0-3")["CPU isolation"]
    for cores in ("8", "3-1", "many", ""):
        assert server.run("doctor", "--cores", cores).returncode == 2


@pytest.mark.parametrize(
    "device, words",
    [
        ({}, "sudo dpdk-devbind.py --bind=vfio-pci 0000:fe:1f.7"),
        ({"driver": "ice", "net/ens1/mtu": 1500}, "ice driver has it, as ens1"),
        ({"driver": "uio_pci_generic"}, "sudo dpdk-hugepages.py"),
        ({"driver": "vfio-pci", "kind": "0x010802"}, "not a network device"),
        (None, "no such PCI device"),
    ],
)
def test_a_device_that_dpdk_cannot_use_gets_its_fix(server, device, words):
    server.net.cable("ens1")
    if device is not None:
        server.add_device("0000:fe:1f.7", **device)
    result = server.run("flows", "-i", "fe:1f.7")
    assert result.returncode == 1 and words in result.stderr, result.stderr


@pytest.mark.parametrize("driver", ["mlx5_core", "ice"])
def test_a_nic_that_the_host_needs_is_neither_advised_nor_taken(server, driver):
    server.net.cable("ens1")
    server.net.shell(
        "ip link add name br0 type bridge; ip link set dev ens1 master br0;"
        "ip address add 10.1.0.1/24 dev br0"
    )
    server.add_device("0000:fe:1f.7", driver, **{"net/ens0/mtu": 1500, "net/ens1/mtu": 1500})
    report = server.run("doctor").stdout
    assert "the host uses it (br0, above ens1, has the address 10.1.0.1)" in report
    assert "$ sudo gale flows -i ens1" in report
    assert "ready for DPDK" not in report and "devbind" not in report
    assert "$ sudo ethtool -K ens1 tx-generic-segmentation off" in report
    result = server.run("flows", "-i", "fe:1f.7")
    assert result.returncode == 1 and "br0, above ens1, has the address" in result.stderr
    assert "devbind" not in result.stderr


@pytest.mark.parametrize("driver", ["mlx5_core", "ice"])
@pytest.mark.parametrize("files", [{}, {"net/ens1/mtu": 1500}], ids=["own sysfs", "host's sysfs"])
def test_a_nic_of_another_namespace_is_neither_advised_nor_taken(server, driver, files):
    server.add_device("0000:fe:1f.7", driver, **files)
    report = server.run("doctor").stdout
    assert "it has no interface in this network namespace" in report
    assert "ready for DPDK" not in report and "devbind" not in report
    result = server.run("flows", "-i", "fe:1f.7")
    assert result.returncode == 1 and "this network namespace" in result.stderr
    assert "devbind" not in result.stderr


def test_advised_cores_are_on_the_node_of_the_nic(server):
    server.tune(True)
    server.add_device("0000:3b:00.0", "mlx5_core")
    assert server.faults("1-2,5-6")["SMT siblings"].endswith("--cores 2")
    report = server.run("doctor", "--cores", "1-2").stdout
    assert "is on another NUMA node than cores 1: its own would read it faster" in report
    assert "$ gale doctor --cores 2-3\n" in report
