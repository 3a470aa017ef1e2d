#include "dpdk/retention.h"

#include "base/macros.h"
#include "dpdk/chain.h"
#include "dpdk/functions.h"
#include "dpdk/version.h"
#include "os/line.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Freeing an mbuf refers to these, and a program that hides them must still be able to load this.
 */
#pragma weak rte_mempool_ops_table
#pragma weak per_lcore__lcore_id

/* Mbufs left for the bursts that the program is working on. */
#define WORKING_ROOM 256

/* Chains of this many segments on average are held in full, if the budget allows. */
#define SEGMENTS_PER_PACKET 32

/* Marks a held segment as a packet's first. Mbufs are aligned. */
#define FIRST_SEGMENT ((uintptr_t)1)

/* What a pool, or the least of all pools, can do without. */
struct budget {
    const struct rte_mempool *pool; /* NULL: any. */
    const struct rte_mempool *least;
    uint32_t limit, pool_size;
};

struct lap_retention {
    LIST_ENTRY(lap_retention) link;
    uint16_t port;
    struct budget budget;
    uint32_t max_packets;
    _Atomic uint32_t
        allowance; /* In segments: its share of the budget, or 0 once it has yielded. */

    /* The rest belongs to the polling thread. */
    uint32_t packets, oldest, next, mask;
    uintptr_t held[];
};

static LIST_HEAD(, lap_retention) retentions;

/* The pool that a queue receives into, if anyone can tell. */
static const struct rte_mempool *pool_of(uint16_t port, uint16_t queue,
                                         const struct lap_dpdk_options *options)
{
    struct rte_eth_rxq_info info;

    return rte_eth_rx_queue_info_get(port, queue, &info) == 0 && info.mp ? info.mp : options->pool;
}

static bool frees_fast(uint16_t port)
{
    struct rte_eth_dev_info device;
    struct rte_eth_conf config;

    if (rte_eth_dev_info_get(port, &device) != 0 || rte_eth_dev_conf_get(port, &config) != 0 ||
        (config.txmode.offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE))
        return true;
    for (uint16_t queue = 0; queue < device.nb_tx_queues; queue++) {
        struct rte_eth_txq_info info;
        /* A queue that cannot be asked may have whatever the driver offers. */
        uint64_t offloads = rte_eth_tx_queue_info_get(port, queue, &info) == 0
                                ? info.conf.offloads
                                : device.tx_queue_offload_capa;

        if (offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE)
            return true;
    }
    return false;
}

/* What descriptor rings can take from the pool. Any port may be sent its packets. */
static uint64_t descriptors_using(const struct rte_mempool *pool)
{
    uint64_t total = 0;
    uint16_t port;

    RTE_ETH_FOREACH_DEV(port)
    {
        struct rte_eth_dev_info device;
        struct rte_eth_rxq_info rx;
        struct rte_eth_txq_info tx;

        if (rte_eth_dev_info_get(port, &device) != 0)
            continue;
        for (uint16_t queue = 0; queue < device.nb_rx_queues; queue++)
            if (rte_eth_rx_queue_info_get(port, queue, &rx) == 0 && rx.mp == pool)
                total += rx.nb_desc;
        for (uint16_t queue = 0; queue < device.nb_tx_queues; queue++)
            if (rte_eth_tx_queue_info_get(port, queue, &tx) == 0)
                total += tx.nb_desc;
    }
    return total;
}

/* rte_pktmbuf_pool_create_by_ops() sets no flag: only the name of the operations tells. */
static bool has_one_freer(const struct rte_mempool *pool)
{
    static const char single[] = "ring_sp_";

    return (pool->flags & RTE_MEMPOOL_F_SP_PUT) ||
           strncmp(rte_mempool_get_ops(pool->ops_index)->name, single, strlen(single)) == 0;
}

static uint32_t limit_of(const struct rte_mempool *pool)
{
    /* A cache fills to one and a half times its size. */
    uint64_t needed = (uint64_t)pool->cache_size * 3 / 2 * rte_lcore_count() +
                      descriptors_using(pool) + WORKING_ROOM;

    /* The polling thread would be a second one that frees. */
    if (has_one_freer(pool))
        return 0;
    return LAP_MIN(pool->size / 2, pool->size - LAP_MIN(needed, pool->size));
}

static void consider_pool(struct rte_mempool *pool, void *argument)
{
    struct budget *budget = argument;
    bool holds_packets = pool->private_data_size >= sizeof(struct rte_pktmbuf_pool_private) &&
                         pool->elt_size > sizeof(struct rte_mbuf) &&
                         rte_pktmbuf_data_room_size(pool) > RTE_PKTMBUF_HEADROOM;

    if (budget->pool ? pool != budget->pool : !holds_packets)
        return;
    if (!budget->least || limit_of(pool) < budget->limit) {
        budget->least = pool;
        budget->limit = limit_of(pool);
    }
    budget->pool_size = LAP_MIN(budget->pool_size, pool->size);
}

static struct budget budget_of(uint16_t port, uint16_t queue,
                               const struct lap_dpdk_options *options)
{
    struct budget budget = {.pool = pool_of(port, queue, options), .pool_size = UINT32_MAX};

    rte_mempool_walk(consider_pool, &budget);
    return budget;
}

static bool may_share(const struct rte_mempool *a, const struct rte_mempool *b)
{
    return !a || !b || a == b;
}

/* The packets that queues hold from the pool, but for those of one port. */
static uint64_t packets_claimed(const struct rte_mempool *pool, int except_port)
{
    const struct lap_retention *other;
    uint64_t total = 0;

    LIST_FOREACH(other, &retentions, link)
    if (other->port != except_port && may_share(other->budget.pool, pool))
        total += other->max_packets;
    return total;
}

static int check_queue(uint16_t port, uint16_t queue, uint16_t queues,
                       const struct lap_dpdk_options *options)
{
    struct budget budget = budget_of(port, queue, options);
    uint64_t wanted = packets_claimed(budget.pool, port);

    if (!budget.least) {
        lap_say("port %u: retention is refused: there is no pool of mbufs yet", port);
        return -ENOBUFS;
    }
    if (has_one_freer(budget.least)) {
        lap_say("port %u: retention is refused: only one thread may free into pool %s", port,
                budget.least->name);
        return -ENOTSUP;
    }
    for (uint16_t other = 0; other < queues; other++)
        wanted += may_share(pool_of(port, other, options), budget.pool) ? options->retain : 0;
    if (wanted > budget.limit) {
        lap_say("port %u: retention is refused: pool %s is too small: it can spare %u of its %u "
                "mbufs, and the queues that use it would hold %lu",
                port, budget.least->name, budget.limit, budget.least->size, wanted);
        return -ENOBUFS;
    }
    return 0;
}

uint16_t lap_retention_queues(uint16_t port)
{
    struct rte_eth_dev_info info;

    return rte_eth_dev_info_get(port, &info) == 0 ? info.nb_rx_queues : 0;
}

int lap_retention_check(uint16_t port, const struct lap_dpdk_options *options)
{
    uint16_t sender;
    int status = 0;

    if (!lap_dpdk_is_exported()) {
        lap_say("port %u: retention is refused: link the program with -Wl,--export-dynamic", port);
        return -ENOTSUP;
    }
    if (!lap_dpdk_abi_matches()) {
        lap_say("port %u: retention is refused: lastlap was built for DPDK %d.%02d, not %s", port,
                RTE_VER_YEAR, RTE_VER_MONTH, lap_dpdk.rte_version());
        return -ENOTSUP;
    }
    if (!lap_chain_links_match()) {
        lap_say("port %u: retention is refused: lastlap was built for a DPDK with another "
                "enable_iova_as_pa",
                port);
        return -ENOTSUP;
    }
    RTE_ETH_FOREACH_DEV(sender)
    {
        if (frees_fast(sender)) {
            lap_say("port %u: retention is refused: port %u uses fast free (MBUF_FAST_FREE), "
                    "which ignores reference counts",
                    port, sender);
            return -ENOTSUP;
        }
    }
    for (uint16_t queue = 0, queues = lap_retention_queues(port); queue < queues && status == 0;
         queue++)
        status = check_queue(port, queue, queues, options);
    return status;
}

/* What the packets leave of a budget is for their further segments, in proportion. */
static void share_budgets(void)
{
    struct lap_retention *each;

    LIST_FOREACH(each, &retentions, link)
    {
        uint64_t claimed = LAP_MAX(packets_claimed(each->budget.pool, -1), 1);
        uint64_t share = (uint64_t)each->budget.limit * each->max_packets / claimed;

        if (each->allowance)
            each->allowance = LAP_MAX(LAP_MIN(share, each->mask + 1), 1);
    }
}

struct lap_retention *lap_retention_open(uint16_t port, uint16_t queue,
                                         const struct lap_dpdk_options *options)
{
    struct budget budget = budget_of(port, queue, options);
    uint32_t slots =
        rte_align32pow2(LAP_MIN((uint64_t)options->retain * SEGMENTS_PER_PACKET, budget.limit));
    struct lap_retention *retention = calloc(1, sizeof(*retention) + slots * sizeof(uintptr_t));

    if (!retention)
        return NULL;
    retention->port = port;
    retention->budget = budget;
    retention->max_packets = options->retain;
    retention->allowance = slots;
    retention->mask = slots - 1;
    LIST_INSERT_HEAD(&retentions, retention, link);
    share_budgets();
    return retention;
}

/* One segment at a time: the program may have changed the chain, or freed part of it. */
static void release_oldest(struct lap_retention *retention)
{
    do {
        uintptr_t segment = retention->held[retention->oldest++ & retention->mask];

        rte_pktmbuf_free_seg((struct rte_mbuf *)(segment & ~FIRST_SEGMENT));
    } while (retention->oldest != retention->next &&
             !(retention->held[retention->oldest & retention->mask] & FIRST_SEGMENT));
    retention->packets--;
}

void lap_retention_close(struct lap_retention *retention)
{
    if (!retention)
        return;
    while (retention->packets)
        release_oldest(retention);
    LIST_REMOVE(retention, link);
    free(retention);
    share_budgets();
}

void lap_retention_yield_to(uint16_t port)
{
    struct lap_retention *each;

    if (LIST_EMPTY(&retentions) || !frees_fast(port))
        return;
    LIST_FOREACH(each, &retentions, link)
    if (atomic_exchange(&each->allowance, 0))
        lap_say("port %u: retention ends: port %u uses fast free (MBUF_FAST_FREE)", each->port,
                port);
}

static void make_room(struct lap_retention *retention, uint32_t packets, uint32_t segments)
{
    while (retention->packets > packets || retention->next - retention->oldest > segments)
        release_oldest(retention);
}

void lap_retention_hold(struct lap_retention *retention, struct rte_mbuf *const *packets,
                        size_t count)
{
    uint32_t allowance = atomic_load_explicit(&retention->allowance, memory_order_relaxed);

    make_room(retention, retention->max_packets, allowance);
    for (size_t i = 0; i < count; i++) {
        struct rte_mbuf *segment = packets[i];
        uint32_t segments = segment->nb_segs;

        /* A port that loops back can deliver mbufs of a pool that was never checked. */
        if (segments == 0 || segments > allowance ||
            segment->pool->size < retention->budget.pool_size)
            continue;
        make_room(retention, retention->max_packets - 1, allowance - segments);
        retention->packets++;
        for (uintptr_t mark = FIRST_SEGMENT; segment && segments--; segment = segment->next) {
            rte_mbuf_refcnt_update(segment, 1);
            retention->held[retention->next++ & retention->mask] = (uintptr_t)segment | mark;
            mark = 0;
        }
    }
}
