// SPDX-License-Identifier: BSD-3-Clause
// Makes DPDK's pcap device a NIC, with a queue for each of its captures (fake_nic.h).
#define ALLOW_EXPERIMENTAL_API

#include "fake_nic.h"

#include <glob.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include <rte_bus.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

enum { NIC_NODE = 1, LONGEST_FRAME = 9728, OVERHEAD = 26 };

static struct fake_port {
	struct rte_eth_conf conf;
	bool configured;
	unsigned ring_count;
	struct rte_mbuf *rings[1 << 18]; // what the driver holds while it runs
} ports[2];

static eth_rx_burst_t pcap_receive;
static size_t used_memory[2];

// DPDK's own code must go on seeing the pcap device.
static bool is_in_dpdk(void *address)
{
	Dl_info where;
	return dladdr(address, &where) && strstr(where.dli_fname, "librte_");
}

#define FOR_DPDK is_in_dpdk(__builtin_return_address(0))

static bool has_offload(uint16_t port_id, uint64_t offload)
{
	return ports[port_id].conf.rxmode.offloads & offload;
}

const char *rte_bus_name(const struct rte_bus *bus)
{
	return FOR_DPDK || fake_model()->is_virtual ? REAL(rte_bus_name)(bus) : "pci";
}

int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
	const int result = REAL(rte_eth_dev_info_get)(port_id, dev_info);
	const struct fake_model *model = fake_model();
	if (FOR_DPDK)
		return result;
	dev_info->driver_name = model->driver;
	dev_info->rx_offload_capa |= model->has_stamps ? RTE_ETH_RX_OFFLOAD_TIMESTAMP : 0;
	if (model->is_virtual)
		return result;
	dev_info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_SCATTER;
	dev_info->flow_type_rss_offloads = RTE_ETH_RSS_IP;
	dev_info->hash_key_size = 40;
	dev_info->max_rx_pktlen = LONGEST_FRAME;
	dev_info->max_mtu = LONGEST_FRAME - OVERHEAD;
	dev_info->if_index = if_nametoindex(getenv("FAKE_NIC_INTERFACE") ?: "");
	dev_info->nb_tx_queues *= ports[port_id].configured;
	return result;
}

static void set_kernel_mtu(uint16_t mtu)
{
	struct ifreq request = { .ifr_mtu = mtu };
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", getenv("FAKE_NIC_INTERFACE"));
	const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (ioctl(fd, SIOCSIFMTU, &request) != 0)
		abort();
	close(fd);
}

int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
			  const struct rte_eth_conf *eth_conf)
{
	struct fake_port *port = &ports[port_id];
	port->conf = *eth_conf;
	port->conf.rxmode.mtu = eth_conf->rxmode.mtu ?: RTE_ETHER_MTU;
	port->configured = true;
	if (fake_model()->sets_kernel_mtu)
		set_kernel_mtu(port->conf.rxmode.mtu);
	fake_log("configure rx_queues=%u tx_queues=%u chains=%d stamps=%d", nb_rx_queue,
		 nb_tx_queue, has_offload(port_id, RTE_ETH_RX_OFFLOAD_SCATTER),
		 has_offload(port_id, RTE_ETH_RX_OFFLOAD_TIMESTAMP));
	return REAL(rte_eth_dev_configure)(port_id, nb_rx_queue, nb_tx_queue,
					   &(struct rte_eth_conf){ 0 });
}

int rte_eth_dev_get_mtu(uint16_t port_id, uint16_t *mtu)
{
	*mtu = ports[port_id].conf.rxmode.mtu;
	return 0;
}

static size_t free_memory(int node)
{
	char *next = getenv("FAKE_NIC_HUGEPAGES");
	size_t megabytes = 0;
	for (int i = 0; i <= node; i++)
		megabytes = strtoul(next, &next, 10);
	return (megabytes << 20) - used_memory[node];
}

// Returns the node that the memory came from, or -1.
static int allocate(int socket, size_t bytes)
{
	if (!getenv("FAKE_NIC_HUGEPAGES"))
		return 0;
	for (int node = 0; node < 2; node++)
		if ((socket == node || socket == SOCKET_ID_ANY) && free_memory(node) >= bytes) {
			used_memory[node] += bytes;
			return node;
		}
	return -1;
}

#define HAS_NODES (getenv("FAKE_NIC_HUGEPAGES") && !FOR_DPDK)

int rte_eal_has_hugepages(void)
{
	return HAS_NODES || REAL(rte_eal_has_hugepages)();
}

int rte_eth_dev_socket_id(uint16_t port_id)
{
	return HAS_NODES ? NIC_NODE : REAL(rte_eth_dev_socket_id)(port_id);
}

unsigned rte_socket_count(void)
{
	return HAS_NODES ? 2 : REAL(rte_socket_count)();
}

int rte_socket_id_by_idx(unsigned idx)
{
	return HAS_NODES ? (int)idx : REAL(rte_socket_id_by_idx)(idx);
}

int rte_malloc_get_socket_stats(int socket, struct rte_malloc_socket_stats *socket_stats)
{
	if (!HAS_NODES)
		return REAL(rte_malloc_get_socket_stats)(socket, socket_stats);
	*socket_stats =
		(struct rte_malloc_socket_stats){ .heap_freesz_bytes = free_memory(socket) };
	return 0;
}

// The machine's own hugepages are hidden.
int glob(const char *pattern, int flags, int (*errfunc)(const char *, int), glob_t *pglob)
{
	return REAL(glob)(strstr(pattern, "/hugepages/") ? "/nowhere" : pattern, flags, errfunc,
			  pglob);
}

struct rte_mempool *rte_mempool_create_empty(const char *name, unsigned n, unsigned elt_size,
					     unsigned cache_size, unsigned private_data_size,
					     int socket_id, unsigned flags)
{
	const int node =
		allocate(socket_id, (size_t)n * rte_mempool_calc_obj_size(elt_size, flags, NULL));
	rte_errno = ENOMEM;
	if (node < 0)
		return NULL;
	fake_log("pool node=%d", node);
	return REAL(rte_mempool_create_empty)(name, n, elt_size, cache_size, private_data_size,
					      SOCKET_ID_ANY, flags);
}

// Like i40e and most others, it allocates a ring strictly on the node that it is given.
int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
			   unsigned socket_id, const struct rte_eth_rxconf *rx_conf,
			   struct rte_mempool *mb_pool)
{
	struct fake_port *port = &ports[port_id];
	const bool chains = has_offload(port_id, RTE_ETH_RX_OFFLOAD_SCATTER);
	const unsigned room = rte_pktmbuf_data_room_size(mb_pool) - RTE_PKTMBUF_HEADROOM;
	if (!chains && room < port->conf.rxmode.mtu + OVERHEAD)
		return -EINVAL;
	const int node = allocate((int)socket_id, 256 << 10);
	if (node < 0)
		return -ENOMEM;
	if (rx_queue_id == 0) {
		rte_pktmbuf_free_bulk(port->rings, port->ring_count);
		port->ring_count = 0;
	}
	const unsigned mbufs = nb_rx_desc * (1 + chains * fake_model()->chain_ring_factor);
	if (rte_pktmbuf_alloc_bulk(mb_pool, port->rings + port->ring_count, mbufs) != 0)
		return -ENOMEM;
	port->ring_count += mbufs;
	fake_log("rx_queue node=%d drop_en=%d", node, rx_conf && rx_conf->rx_drop_en);
	return REAL(rte_eth_rx_queue_setup)(port_id, rx_queue_id, nb_rx_desc, SOCKET_ID_ANY, NULL,
					    mb_pool);
}

static uint16_t receive(void *queue, struct rte_mbuf **mbufs, uint16_t most)
{
	const uint16_t count = fake_device_receives() ? pcap_receive(queue, mbufs, most) : 0;
	for (uint16_t i = 0; i < count; i++)
		if (fake_model()->stamps_shift_frames &&
		    has_offload(mbufs[i]->port, RTE_ETH_RX_OFFLOAD_TIMESTAMP))
			rte_pktmbuf_adj(mbufs[i], 16);
	return count;
}

int rte_eth_dev_start(uint16_t port_id)
{
	const int result = REAL(rte_eth_dev_start)(port_id);
	pcap_receive = rte_eth_fp_ops[port_id].rx_pkt_burst;
	rte_eth_fp_ops[port_id].rx_pkt_burst = receive;
	fake_device_started(port_id);
	return result;
}

int rte_eth_dev_stop(uint16_t port_id)
{
	fake_device_stopped();
	rte_pktmbuf_free_bulk(ports[port_id].rings, ports[port_id].ring_count);
	ports[port_id].ring_count = 0;
	return REAL(rte_eth_dev_stop)(port_id);
}

int rte_eth_rx_burst_mode_get(uint16_t port_id, uint16_t queue_id, struct rte_eth_burst_mode *mode)
{
	(void)queue_id;
	const struct fake_model *model = fake_model();
	const bool scalar = has_offload(
		port_id, (model->scalar_with_chains ? RTE_ETH_RX_OFFLOAD_SCATTER : 0) |
				 (model->scalar_with_stamps ? RTE_ETH_RX_OFFLOAD_TIMESTAMP : 0));
	snprintf(mode->info, sizeof(mode->info), "%s", scalar ? "Scalar" : "Vector");
	return 0;
}

int rte_eth_promiscuous_enable(uint16_t port_id)
{
	fake_log("promiscuous port=%u", port_id);
	return fake_model()->lacks_promiscuous ? -ENOTSUP : 0;
}

// The pcap driver stamps a frame with its time in the capture, in microseconds.
int rte_eth_read_clock(uint16_t port_id, uint64_t *clock)
{
	(void)port_id;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	*clock = now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000;
	return fake_model()->has_clock ? 0 : -ENOTSUP;
}

static const char *const xstats[] = {
	"tx_errors",    "rx_missed_errors", "rx_errors",
	"rx_q0_errors", "rx_crc_errors",    "rx_phy_discard_packets",
};

int rte_eth_xstats_get_id_by_name(uint16_t port_id, const char *xstat_name, uint64_t *id)
{
	(void)port_id;
	for (*id = 0; *id < RTE_DIM(xstats); ++*id)
		if (strcmp(xstats[*id], xstat_name) == 0)
			return 0;
	return -EINVAL;
}

int rte_eth_xstats_get_by_id(uint16_t port_id, const uint64_t *ids, uint64_t *values, unsigned size)
{
	(void)port_id;
	fake_check_control_call();
	for (unsigned i = 0; i < size; i++) {
		values[i] = fake_counter(xstats[ids[i]]);
		if (strcmp(xstats[ids[i]], "rx_errors") == 0)
			values[i] +=
				fake_counter("rx_crc_errors") +
				fake_model()->counts_bad_checksums * fake_counter("bad_checksums");
	}
	return (int)size;
}
