#include "dpdk/chain.h"

#include "base/macros.h"
#include "dpdk/functions.h"
#include "dpdk/version.h"

/* For the three mbufs that an event has room for, and as many in each of two signal handlers. */
#define SCRATCH_SLOTS 9
#define SCRATCH_HEAD 256

/* Offsets of `next`: the usual one, and that in a DPDK built with enable_iova_as_pa=false. */
enum {
    LINK_AFTER_IOVA = RTE_CACHE_LINE_MIN_SIZE,
    LINK_IN_PLACE_OF_IOVA = sizeof(void *),
    LINK_UNKNOWN = -1,
};

/* Has DPDK read from a chain that has a link in both places, and sees which it has followed. */
static int find_link(void)
{
    static const unsigned char offsets[] = {LINK_AFTER_IOVA, LINK_IN_PLACE_OF_IOVA};
    struct rte_mbuf first = {.pkt_len = 1}, seconds[] = {{.data_len = 1}, {.data_len = 1}};
    unsigned char copy;

    if (!lap_dpdk_release_is_known() && !lap_dpdk_abi_matches())
        return LINK_UNKNOWN;
    if (!lap_dpdk.__rte_pktmbuf_read)
        return offsetof(struct rte_mbuf, next);
    for (size_t i = 0; i < LAP_COUNT(offsets); i++) {
        seconds[i].buf_addr = (void *)&offsets[i];
        lap_put_((unsigned char *)&first + offsets[i], (uintptr_t)&seconds[i], sizeof(void *));
    }

    const unsigned char *found = lap_dpdk.__rte_pktmbuf_read(&first, 0, 1, &copy);
    return found ? *found : LINK_UNKNOWN;
}

static int link_offset(void)
{
    static _Atomic int offset;

    if (!offset)
        offset = find_link();
    return offset;
}

bool lap_chain_links_match(void)
{
    return link_offset() == offsetof(struct rte_mbuf, next);
}

/* NULL also if that is not known. */
static const struct rte_mbuf *next_segment(const struct rte_mbuf *mbuf)
{
    int offset = link_offset();

    return offset == LINK_UNKNOWN
               ? NULL
               : *(struct rte_mbuf *const *)(const void *)((const char *)mbuf + offset);
}

unsigned char *lap_chain_copy(unsigned char *to, const struct rte_mbuf *mbuf, size_t size)
{
    for (size_t left = LAP_MAX(LAP_MIN(mbuf->nb_segs, LAP_CHAIN_MAX_SEGMENTS), 1); mbuf && size;
         mbuf = --left ? next_segment(mbuf) : NULL) {
        size_t part = LAP_MIN(size, mbuf->data_len);

        to = mempcpy(to, rte_pktmbuf_mtod(mbuf, const void *), part);
        size -= part;
    }
    return to;
}

struct lap_value_ lap_chain_encode(const struct rte_mbuf *mbuf, uint32_t flags, unsigned char *room)
{
    const struct rte_mbuf *segments[LAP_CHAIN_MAX_SEGMENTS], *next = mbuf;
    size_t count = 0, wanted = LAP_MIN(mbuf->nb_segs, LAP_COUNT(segments));
    uint64_t address = rte_pktmbuf_mtod(mbuf, uintptr_t), length = 0;

    for (; next && count < wanted; next = next_segment(next)) {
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
    if (flags & LAP_KEEP_HEAD)
        at = lap_chain_copy(at, mbuf, head_left);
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
