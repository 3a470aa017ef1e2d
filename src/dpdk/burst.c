/*
 * A burst's first packet reads the clock, and the rest share its time. This is what LAP_TRACE and
 * LAP_TRACE_BURST would record, but the thread's writer is opened once for the whole burst, which
 * keeps its cursor in a register.
 */
#include "dpdk/burst.h"

#include "base/macros.h"
#include "dpdk/chain.h"

static const struct lap_site_field_ fields[] = {
    {LAP_FIELD_U16_, "port", ""},
    {LAP_FIELD_U16_, "queue", ""},
    {LAP_FIELD_PTR_, "mbuf", ""},
    {LAP_FIELD_REF_, "data", ""},
    {0, "", ""},
};

/* Sizes: of those fields without a head, and of a record's header without a time. */
enum {
    FIELDS = 2 * sizeof(uint16_t) + 3 * sizeof(uint64_t),
    BURST_HEADER = 4
};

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
        lap_integer_((uintptr_t)mbuf),
        mbuf->nb_segs > 1
            ? lap_chain_encode(mbuf, flags, room)
            : lap_memory_(rte_pktmbuf_mtod(mbuf, const void *), mbuf->data_len, flags),
    };

    lap_emit_(&(index ? later_sites : first_sites)[source->direction], values, lap_frame_());
}

/* What follows the port and queue, as lap_store_() would write it. */
LAP_INLINE_ unsigned char *put_packet(unsigned char *at, const struct rte_mbuf *mbuf,
                                      uint32_t flags, size_t head)
{
    const char *data = rte_pktmbuf_mtod(mbuf, const char *);
    uint64_t length = mbuf->data_len;

    at = lap_put_(at, (uintptr_t)mbuf, 8);
    at = lap_put_(at, (uintptr_t)data, 8);
    at = lap_put_(at, length << 16 | flags, 8);
    /* Knowing a bound on the size, gcc would copy with `rep movs`, which is slow to start. */
    if (!__builtin_constant_p(head))
        __asm__("" : "+r"(head));
    memcpy(at, data, head);
    return at + head;
}

/* Records packets from `index` on until one needs record_one(), and returns the index of that. */
LAP_INLINE_ size_t record_run(const struct burst *burst, size_t index, uint32_t head_flags)
{
    struct rte_mbuf *const *next = burst->packets + index;
    const struct rte_mbuf *mbuf = *next++;
    const uint32_t flags = flags_of(burst->source, head_flags);
    const size_t head = lap_head_size_(1, UINT16_MAX, head_flags);
    const uint64_t place = burst->source->port | (uint32_t)burst->source->queue << 16;
    struct lap_site_ *later = &later_sites[burst->source->direction];
    const uint32_t id = (uint16_t)later->library_use;
    const uint64_t header = place << 32 | id << 16 | (BURST_HEADER + FIELDS);
    struct lap_writer_ *writer = lap_thread_writer_;
    struct lap_draft_ draft;
    size_t kept = LAP_MIN(head, mbuf->data_len);

    if (mbuf->nb_segs > 1)
        return index;

    if (!(index
              ? lap_open_(&draft, writer, later, burst->later_word, LAP_KIND_BURST_, FIELDS + kept)
              : lap_open_(&draft, writer, &first_sites[burst->source->direction], burst->first_word,
                          LAP_KIND_POINT_, FIELDS + kept)))
        return index;

    unsigned char *at = put_packet(lap_put_(draft.fields, place, 4), mbuf, flags, kept);
    /* The limit falls to 0 when recording is frozen. */
    uint64_t limit = __atomic_load_n(&writer->limit, __ATOMIC_RELAXED);
    size_t fitting = (LAP_MAX(limit, draft.end) - draft.end) / (BURST_HEADER + FIELDS + head);
    size_t allowed = LAP_MIN(fitting, (size_t)LAP_MAX(writer->credit[id], 0));
    struct rte_mbuf *const *start = next, *const *end =
                                              next + LAP_MIN(burst->count - index - 1, allowed);
    uint32_t *published = draft.published;

    for (; next != end; next++) {
        /* Release, as in lap_commit_(). It is now because the next mbuf may be what crashes. */
        __atomic_store_n(published, (uint32_t)((uintptr_t)at - (uintptr_t)published),
                         __ATOMIC_RELEASE);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        mbuf = *next;
        kept = mbuf->data_len;
        if (LAP_UNLIKELY(mbuf->nb_segs > 1))
            break;
        if (LAP_LIKELY(kept >= head))
            at = put_packet(lap_put_(at, header + head, 8), mbuf, flags, head);
        else
            at = put_packet(lap_put_(at, header + kept, 8), mbuf, flags, kept);
    }
    index = (size_t)(next - burst->packets);
    writer->credit[id] = (int16_t)(writer->credit[id] - (next - start));
    draft.word = index > 1 ? burst->later_word : burst->first_word;
    draft.end = (uintptr_t)at - (uintptr_t)published;
    lap_commit_(&draft);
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
