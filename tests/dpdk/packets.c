/*
 * packets EAL-OPTIONS -- fields
 * packets EAL-OPTIONS -- moved
 * packets EAL-OPTIONS -- forward POOL-SIZE DATA-ROOM RETAIN
 *
 * Uses <lastlap/dpdk.h> as a program would, and takes a snapshot. With FAST_FREE_PORT set, that
 * port claims to use fast free, which none of DPDK's virtual devices offers.
 */
#include <lastlap/dpdk.h>

#include <rte_eal.h>
#include <rte_ethdev.h>

#include <dlfcn.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : rte_exit(1, "%s\n", #condition))

LAP_API int rte_eth_dev_conf_get(uint16_t port_id, struct rte_eth_conf *dev_conf)
{
    __typeof__(rte_eth_dev_conf_get) *real = dlsym(RTLD_NEXT, "rte_eth_dev_conf_get");
    const char *fast = getenv("FAST_FREE_PORT");
    int status = real(port_id, dev_conf);

    if (fast && strtol(fast, NULL, 10) == port_id)
        dev_conf->txmode.offloads |= RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
    return status;
}

/* As in a DPDK built with enable_iova_as_pa=false, where `next` has the place of buf_iova. */
static bool link_is_moved;

LAP_API const void *__rte_pktmbuf_read(const struct rte_mbuf *m, uint32_t off, uint32_t len,
                                       void *buf)
{
    __typeof__(__rte_pktmbuf_read) *real = dlsym(RTLD_NEXT, "__rte_pktmbuf_read");
    struct rte_mbuf copy = *m;

    if (link_is_moved)
        memcpy(&copy.next, &m->buf_addr + 1, sizeof(void *));
    return real(&copy, off, len, buf);
}

static struct rte_mempool *make_pool(unsigned size, uint16_t data_room)
{
    struct rte_mempool *pool =
        rte_pktmbuf_pool_create("packets", size, 32, 0, RTE_PKTMBUF_HEADROOM + data_room, 0);

    REQUIRE(pool);
    return pool;
}

/* Segment n is filled with the byte `first` + n. */
static struct rte_mbuf *make_chain(struct rte_mempool *pool, int segments, uint16_t size, int first)
{
    struct rte_mbuf *chain = NULL;

    for (int i = 0; i < segments; i++) {
        struct rte_mbuf *segment = rte_pktmbuf_alloc(pool);

        REQUIRE(segment);
        memset(rte_pktmbuf_append(segment, size), first + i, size);
        REQUIRE(!chain || rte_pktmbuf_chain(chain, segment) == 0);
        chain = chain ? chain : segment;
    }
    chain->port = 3;
    return chain;
}

static void record_fields(void)
{
    struct rte_mempool *pool = make_pool(1023, 512);
    struct rte_mbuf *made[] = {make_chain(pool, 1, 300, 1), make_chain(pool, 3, 40, 2),
                               make_chain(pool, 2, 500, 5), make_chain(pool, 200, 10, 0),
                               make_chain(pool, 2, 100, 7), make_chain(pool, 2, 100, 9)};
    struct rte_mbuf **next = made;

    REQUIRE(lap_dpdk_start() == 0);
    LAP_TRACE("single", LAP_U8("before", 1), LAP_MBUF("packet", *next++), LAP_U8("after", 2));
    REQUIRE(next == made + 1);
    LAP_TRACE("pair", LAP_MBUF("first", made[1]), LAP_MBUF_WITH("second", made[2], 0));
    LAP_EXTRA("pair", LAP_MBUF("none", NULL));
    LAP_TRACE("long", LAP_MBUF("packet", made[3]));

    LAP_TRACE("overtaken", LAP_MBUF("packet", made[4]));
    LAP_TRACE("reuse", LAP_MBUF_WITH("packet", made[4]->next, LAP_FRESH));
    LAP_TRACE("secret", LAP_MBUF("packet", made[5]));
    lap_secret(rte_pktmbuf_mtod(made[5]->next, void *), 100);

    /* Freeing unlinks the segments, but the reference has them as they were. */
    rte_pktmbuf_free(made[1]);
}

static void record_moved_link(void)
{
    struct rte_mbuf *chain = make_chain(make_pool(1023, 512), 2, 100, 1);

    link_is_moved = true;
    memcpy(&chain->buf_addr + 1, &chain->next, sizeof(void *));
    chain->next = (struct rte_mbuf *)64;
    REQUIRE(lap_dpdk_start() == 0);
    LAP_TRACE("moved", LAP_MBUF("packet", chain));
    rte_exit(5, "linked in\n");
}

static void forward(unsigned pool_size, uint16_t data_room, uint32_t retain)
{
    struct rte_mempool *pool = make_pool(pool_size, data_room);
    struct lap_dpdk_options options = {sizeof(options), .retain = retain};
    struct rte_mbuf *packets[32];

    REQUIRE(lap_dpdk_record_port(9, NULL) == -ENODEV);
    REQUIRE(rte_eth_dev_configure(0, 1, 1, &(struct rte_eth_conf){0}) == 0);
    REQUIRE(rte_eth_rx_queue_setup(0, 0, 128, 0, NULL, pool) == 0);
    REQUIRE(rte_eth_tx_queue_setup(0, 0, 128, 0, NULL) == 0);
    REQUIRE(lap_dpdk_record_port(0, &(struct lap_dpdk_options){sizeof(options), .head = 5000}) ==
            -EINVAL);
    REQUIRE(lap_dpdk_record_port(0, &(struct lap_dpdk_options){sizeof(options), .filter = "("}) ==
            -EINVAL);
    /* The first release's options end before the filter. */
    REQUIRE(lap_dpdk_record_port(
                0, &(struct lap_dpdk_options){offsetof(struct lap_dpdk_options, filter),
                                              .filter = "("}) == 0);
    REQUIRE(lap_dpdk_record_port(0, NULL) == 0);

    int status = lap_dpdk_record_port(0, &options);
    REQUIRE(rte_eth_dev_start(0) == 0);
    for (uint16_t count; (count = rte_eth_rx_burst(0, 0, packets, RTE_DIM(packets))) > 0;)
        REQUIRE(rte_eth_tx_burst(0, 0, packets, count) == count);
    REQUIRE(lap_snapshot("forwarded") == 0);

    unsigned held = rte_mempool_in_use_count(pool);
    REQUIRE(rte_eth_dev_stop(0) == 0 && lap_dpdk_release_port(0) == 0);
    REQUIRE(lap_dpdk_release_port(0) == -ENOENT && rte_mempool_full(pool));
    printf("%d %u\n", status, held);
}

int main(int argc, char **argv)
{
    int used = rte_eal_init(argc, argv);

    REQUIRE(used >= 0);
    argv += used;
    if (strcmp(argv[1], "moved") == 0)
        record_moved_link();
    if (strcmp(argv[1], "fields") == 0) {
        record_fields();
        return lap_snapshot("fields") != 0;
    }
    forward(strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10), strtoul(argv[4], NULL, 10));
    return 0;
}
