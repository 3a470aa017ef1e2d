#include "dpdk/chain.h"

#include "base/macros.h"

/* For the three mbufs that an event has room for, and as many in each of two signal handlers. */
#define SCRATCH_SLOTS 9
#define SCRATCH_HEAD 256

static bool links_trusted = true;

void lap_chain_trust_links(bool trusted)
{
    links_trusted = trusted;
}

struct lap_value_ lap_chain_encode(const struct rte_mbuf *mbuf, uint32_t flags, unsigned char *room)
{
    const struct rte_mbuf *segments[LAP_CHAIN_MAX_SEGMENTS], *next = mbuf;
    size_t count = 0, wanted = links_trusted ? LAP_MIN(mbuf->nb_segs, LAP_COUNT(segments)) : 1;
    uint64_t address = rte_pktmbuf_mtod(mbuf, uintptr_t), length = 0;

    for (; next && count < wanted; next = next->next) {
        segments[count++] = next;
        length += next->data_len;
    }

    /* Pieces that add up to less than the length are how a cut shows. */
    uint64_t whole = count < mbuf->nb_segs ? LAP_MAX(length, mbuf->pkt_len) : length;
    size_t head_left = lap_head_size_(address, whole, flags);

    if (head_left > length)
        flags &= ~LAP_KEEP_HEAD;
    flags = (flags & 0xffffU & ~LAP_CHECK) | LAP_PIECES_;

    unsigned char *at = lap_put_(room, address, 8);
    at = lap_put_(lap_put_(at, whole << 16 | flags, 8), count, 2);
    for (size_t i = 0; i < count; i++)
        at = lap_put_(lap_put_(at, rte_pktmbuf_mtod(segments[i], uintptr_t), 8),
                      segments[i]->data_len, 4);
    for (size_t i = 0; (flags & LAP_KEEP_HEAD) && i < count && head_left; i++) {
        size_t part = LAP_MIN(head_left, segments[i]->data_len);

        at = mempcpy(at, rte_pktmbuf_mtod(segments[i], const void *), part);
        head_left -= part;
    }
    return (struct lap_value_){(uintptr_t)room, (uint64_t)(at - room), LAP_PIECES_};
}

struct lap_value_ lap_dpdk_chain_(const struct rte_mbuf *mbuf, uint32_t flags)
{
    static __thread unsigned char scratch[SCRATCH_SLOTS][LAP_CHAIN_SIZE(SCRATCH_HEAD)];
    static __thread unsigned turn;

    if (lap_head_size_(1, UINT32_MAX, flags) > SCRATCH_HEAD)
        flags = (flags & 0xffU) | LAP_KEEP_HEAD_OF(SCRATCH_HEAD);
    return lap_chain_encode(
        mbuf, flags, scratch[__atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED) % SCRATCH_SLOTS]);
}
