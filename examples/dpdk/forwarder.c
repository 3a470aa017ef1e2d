/*
 * A forwarder on two lcores, with a use-after-free between them. docs/dpdk.md finds it from the
 * dump.
 *
 * The first lcore receives packets, looks up their routes and passes them on. The second sends each
 * out of its route's port.
 */
#include <lastlap/dpdk.h>

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_ring.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    PORT = 0,
    BURST = 32
};

struct route {
    uint16_t port;
    uint64_t packets;
};

/* What the forwarder keeps in each mbuf's private area. */
struct verdict {
    struct route *route;
};

static struct route default_route = {PORT, 0};
static struct rte_ring *handover;
static bool input_ended;

static struct verdict *verdict_of(struct rte_mbuf *packet)
{
    return rte_mbuf_to_priv(packet);
}

static bool has_expired(const struct rte_mbuf *packet)
{
    const struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(packet, const struct rte_ether_hdr *);
    const struct rte_ipv4_hdr *ip = (const struct rte_ipv4_hdr *)(ethernet + 1);

    return packet->data_len >= sizeof(*ethernet) + sizeof(*ip) &&
           ethernet->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) && ip->time_to_live <= 1;
}

static void drop(struct rte_mbuf *packet, const char *why)
{
    LAP_TRACE("forwarder.drop", LAP_MBUF("packet", packet), LAP_STR("why", why),
              LAP_BACKTRACE("stack"));
    verdict_of(packet)->route = NULL;
    rte_pktmbuf_free(packet);
}

static void route_packet(struct rte_mbuf *packet)
{
    verdict_of(packet)->route = &default_route;
    if (has_expired(packet))
        drop(packet, "time to live");
    /* The bug: a packet that was dropped is passed on all the same. */
    LAP_TRACE("forwarder.handover", LAP_PTR("mbuf", packet));
    while (rte_ring_enqueue(handover, packet) != 0)
        rte_pause();
}

static void receive(void)
{
    struct rte_mbuf *packets[BURST];

    for (uint16_t count; (count = rte_eth_rx_burst(PORT, 0, packets, BURST)) > 0;) {
        for (uint16_t i = 0; i < count; i++)
            route_packet(packets[i]);
        /* One burst at a time, which keeps packets from queueing up. */
        while (!rte_ring_empty(handover))
            rte_delay_us_sleep(10);
    }
    __atomic_store_n(&input_ended, true, __ATOMIC_RELEASE);
}

__attribute__((noinline)) static void send_packet(struct rte_mbuf *packet)
{
    LAP_TRACE("forwarder.send", LAP_MBUF("packet", packet));

    struct route *route = verdict_of(packet)->route;
    route->packets++;
    if (rte_eth_tx_burst(route->port, 0, &packet, 1) == 0)
        drop(packet, "queue full");
}

static int transmit(__rte_unused void *argument)
{
    void *packet;

    while (!__atomic_load_n(&input_ended, __ATOMIC_ACQUIRE)) {
        if (rte_ring_dequeue(handover, &packet) == 0)
            send_packet(packet);
        else
            rte_delay_us_sleep(10);
    }
    return 0;
}

static bool start_port(struct rte_mempool *pool)
{
    const struct rte_eth_conf config = {0};

    return rte_eth_dev_configure(PORT, 1, 1, &config) == 0 &&
           rte_eth_rx_queue_setup(PORT, 0, 256, rte_socket_id(), NULL, pool) == 0 &&
           rte_eth_tx_queue_setup(PORT, 0, 256, rte_socket_id(), NULL) == 0 &&
           lap_dpdk_record_port(PORT, NULL) == 0 && rte_eth_dev_start(PORT) == 0;
}

int main(int argc, char **argv)
{
    if (rte_eal_init(argc, argv) < 0 || rte_lcore_count() < 2)
        rte_exit(EXIT_FAILURE, "usage: forwarder EAL-OPTIONS, with two lcores and a port\n");

    struct rte_mempool *pool =
        rte_pktmbuf_pool_create("packets", 2047, 64, sizeof(struct verdict),
                                RTE_MBUF_DEFAULT_BUF_SIZE, (int)rte_socket_id());
    handover = rte_ring_create("handover", 256, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
    if (!pool || !handover || !start_port(pool))
        rte_exit(EXIT_FAILURE, "cannot set up port %d\n", PORT);

    rte_eal_remote_launch(transmit, NULL, rte_get_next_lcore(rte_lcore_id(), true, true));
    receive();
    rte_eal_mp_wait_lcore();
    printf("forwarded %" PRIu64 " packets\n", default_route.packets);
    rte_eth_dev_stop(PORT);
    lap_dpdk_release_port(PORT);
    rte_eth_dev_close(PORT);
    return rte_eal_cleanup();
}
