/*
 * forward EAL-OPTIONS -- packed|paged: forwards 1,500-byte packets from a port to itself in each of
 * several ways, which take turns, and prints the name of each with its median nanoseconds a packet.
 */
#include "../samples.h"
#include "copy_trace.h"

#include <lastlap/dpdk.h>

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_trace.h>

#include <stdlib.h>
#include <time.h>

enum {
    BURST = 32,
    BURSTS = 500,
    ROUNDS = 200
};

static const struct way {
    const char *name;
    bool recorded, copied;
    struct lap_dpdk_options options;
} ways[] = {
    {"plain"},
    {"reference", true, false, {sizeof(struct lap_dpdk_options), LAP_DPDK_REFERENCE_ONLY}},
    {"head", true, false, {sizeof(struct lap_dpdk_options)}},
    {"long_head", true, false, {sizeof(struct lap_dpdk_options), .head = 256}},
    {"retained", true, false, {sizeof(struct lap_dpdk_options), .retain = 1024}},
    {"filtered", true, false, {sizeof(struct lap_dpdk_options), .filter = "tcp port 179 or arp"}},
    {"rte_trace", false, true},
};

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void copy_burst(struct rte_mbuf **packets, uint16_t count)
{
    for (uint16_t i = 0; i < count; i++)
        bench_trace_packet(rte_pktmbuf_mtod(packets[i], const struct frame *));
}

static double forward(const struct way *way)
{
    struct rte_mbuf *packets[BURST];
    uint64_t total = 0;

    if (way->recorded && lap_dpdk_record_port(0, &way->options) != 0)
        exit(1);

    double start = now_ns();
    for (int i = 0; i < BURSTS; i++) {
        uint16_t count = rte_eth_rx_burst(0, 0, packets, BURST);

        /* Once for rx and once for tx, as lastlap records. */
        for (int direction = 0; way->copied && direction < 2; direction++)
            copy_burst(packets, count);
        total += rte_eth_tx_burst(0, 0, packets, count);
    }

    double elapsed = now_ns() - start;
    lap_dpdk_release_port(0);
    if (total != (uint64_t)BURST * BURSTS)
        exit(1);
    return elapsed / (double)total;
}

/* Without huge pages DPDK gives each mbuf a page of its own, unless it is told that none is for
 * DMA. */
static struct rte_mempool *make_pool(bool packed)
{
    struct rte_pktmbuf_pool_private layout = {.mbuf_data_room_size = RTE_MBUF_DEFAULT_BUF_SIZE};

    return rte_mempool_create("packets", 8191, sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE,
                              250, sizeof(layout), rte_pktmbuf_pool_init, &layout, rte_pktmbuf_init,
                              NULL, SOCKET_ID_ANY, packed ? RTE_MEMPOOL_F_NO_IOVA_CONTIG : 0);
}

int main(int argc, char **argv)
{
    const struct rte_eth_conf config = {0};
    static struct samples rounds[RTE_DIM(ways)];
    bool packed = strcmp(argv[argc - 1], "packed") == 0;

    if (rte_eal_init(argc, argv) < 0)
        return 1;

    struct rte_mempool *pool = make_pool(packed);
    if (!pool || rte_eth_dev_configure(0, 1, 1, &config) != 0 ||
        rte_eth_rx_queue_setup(0, 0, 512, rte_socket_id(), NULL, pool) != 0 ||
        rte_eth_tx_queue_setup(0, 0, 512, rte_socket_id(), NULL) != 0 ||
        rte_eth_dev_start(0) != 0 || rte_trace_pattern("bench.packet", true) != 1)
        return 1;
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < RTE_DIM(ways); i++)
            samples_add(&rounds[i], forward(&ways[i]));
    }
    for (size_t i = 0; i < RTE_DIM(ways); i++)
        printf("%s %.3f\n", ways[i].name, samples_median(&rounds[i]));
    /* The ring ends up with nothing but the default way's packets. */
    for (int round = 0; round < 4; round++)
        forward(&(struct way){"", true, false, {sizeof(struct lap_dpdk_options)}});
    return lap_snapshot("capacity") != 0;
}
