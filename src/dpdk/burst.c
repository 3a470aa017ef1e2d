/*
 * A burst's first packet reads the clock, and the rest share its time. This is what LAP_TRACE and
 * LAP_TRACE_BURST would record, but the thread's writer is opened once for the whole burst, which
 * keeps its cursor in a register.
 */
#include "dpdk/burst.h"

#include "base/macros.h"
#include "dpdk/chain.h"

static const struct lap_site_field_ fields[] = {
    {LAP_FIELD_U16_, "port", ""}, {LAP_FIELD_U16_, "queue", ""}, {LAP_FIELD_U16_, "index", ""},
    {LAP_FIELD_PTR_, "mbuf", ""}, {LAP_FIELD_REF_, "data", ""},  {0, "", ""},
};

enum { FIELDS_BEFORE_DATA = 3 * sizeof(uint16_t) + sizeof(uint64_t), BURST_HEADER = 4 };

/* A burst is written faster than the processor fetches the ring's lines by itself. */
#define PREFETCH_DISTANCE 1024

#define SITE(kind, name)                                                                           \
    {                                                                                              \
        &lap_unregistered_, LAP_SITE_VERSION_, kind, 0, name, "", fields                           \
    }

static struct lap_site_ first_sites[] = {
    [LAP_RX] = SITE(LAP_KIND_POINT_, "dpdk.rx"),
    [LAP_TX] = SITE(LAP_KIND_POINT_, "dpdk.tx"),
};

static struct lap_site_ later_sites[] = {
    [LAP_RX] = SITE(LAP_KIND_BURST_, "dpdk.rx"),
    [LAP_TX] = SITE(LAP_KIND_BURST_, "dpdk.tx"),
};

struct burst {
    const struct lap_burst_source *source;
    struct rte_mbuf *const *packets;
    size_t count;
    uint32_t first_word, later_word;
};

LAP_INLINE_ uint32_t flags_of(const struct lap_burst_source *source, uint32_t head_flags)
{
    return head_flags | LAP_ETHERNET | (source->direction == LAP_RX ? LAP_FRESH : 0);
}

LAP_INLINE_ struct lap_value_ data_of(const struct rte_mbuf *mbuf, uint32_t flags)
{
    return lap_memory_(rte_pktmbuf_mtod(mbuf, const void *), mbuf->data_len, flags);
}

/* For a chain, a packet that starts a new part of the ring, or an event with extras. */
__attribute__((noinline)) static void record_one(const struct burst *burst, size_t index)
{
    const struct lap_burst_source *source = burst->source;
    const struct rte_mbuf *mbuf = burst->packets[index];
    uint32_t flags = flags_of(source, source->head_flags);
    unsigned char room[LAP_CHAIN_SIZE(LAP_CHAIN_MAX_HEAD)];
    struct lap_value_ values[] = {
        lap_integer_(source->port),
        lap_integer_(source->queue),
        lap_integer_(index),
        lap_integer_((uintptr_t)mbuf),
        mbuf->nb_segs > 1 ? lap_chain_encode(mbuf, flags, room) : data_of(mbuf, flags),
    };

    lap_emit_(&(index ? later_sites : first_sites)[source->direction], values, lap_frame_());
}

/* Records packets from `index` on until one needs record_one(), and returns the index of that. */
LAP_INLINE_ size_t record_run(const struct burst *burst, size_t index, uint32_t head_flags)
{
    struct rte_mbuf *const *packets = burst->packets;
    const struct rte_mbuf *mbuf = packets[index];
    const uint32_t flags = flags_of(burst->source, head_flags);
    const uint64_t place = burst->source->port | (uint32_t)burst->source->queue << 16;
    const uint64_t later_header = place << 32 | (burst->later_word & 0xffff0000U);
    const size_t count = burst->count;
    const uintptr_t frame = lap_frame_();
    struct lap_writer_ *writer = lap_thread_;

    if (mbuf->nb_segs > 1)
        return index;

    struct lap_value_ data = data_of(mbuf, flags);
    size_t size = FIELDS_BEFORE_DATA + lap_measure_(LAP_FIELD_REF_, &data);
    unsigned char *at = index ? lap_open_(writer, burst->later_word, LAP_KIND_BURST_, size, frame)
                              : lap_open_(writer, burst->first_word, LAP_KIND_POINT_, size, frame);
    if (!at)
        return index;

    const uintptr_t limit = __atomic_load_n(&writer->limit, __ATOMIC_RELAXED);
    uint32_t *published = writer->published;

    for (at = lap_put_(at, place, 4);; at = lap_put_(at, later_header | size, 8)) {
        at = lap_put_(lap_put_(at, index, 2), (uintptr_t)mbuf, 8);
        at = lap_store_(at, LAP_FIELD_REF_, &data);
        if (++index == count)
            break;
        /* Release, as in lap_commit_(). It is now because the next mbuf may be what crashes. */
        __atomic_store_n(published, (uint32_t)(uintptr_t)at, __ATOMIC_RELEASE);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        __builtin_prefetch(at + PREFETCH_DISTANCE, 1);
        mbuf = packets[index];
        data = data_of(mbuf, flags);
        size = BURST_HEADER + FIELDS_BEFORE_DATA + lap_measure_(LAP_FIELD_REF_, &data);
        if (LAP_UNLIKELY(mbuf->nb_segs > 1 || (uintptr_t)at + size > limit))
            break;
    }
    lap_commit_(writer, index > 1 ? burst->later_word : burst->first_word, at, frame);
    return index;
}

void lap_burst_record(const struct lap_burst_source *source, struct rte_mbuf *const *packets,
                      size_t count)
{
    struct burst burst = {source, packets, count, lap_word_(&first_sites[source->direction]),
                          lap_word_(&later_sites[source->direction])};
    bool in_line = burst.first_word & burst.later_word & LAP_WORD_INLINE_;

    if (!burst.first_word || !burst.later_word)
        return;
    for (size_t index = 0; index < count; index++) {
        /* The usual heads get a loop of their own, in which their size is a constant. */
        if (in_line && source->head_flags == LAP_KEEP_HEAD)
            index = record_run(&burst, index, LAP_KEEP_HEAD);
        else if (in_line && source->head_flags == 0)
            index = record_run(&burst, index, 0);
        else if (in_line)
            index = record_run(&burst, index, source->head_flags & (0xff00U | LAP_KEEP_HEAD));
        if (index < count)
            record_one(&burst, index);
    }
}
