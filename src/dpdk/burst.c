/*
 * A burst reads the clock once, and opens the thread's writer once. A packet then costs one store
 * of 8 bytes, and its head. Where records cannot be written inline, as when the events have extras,
 * each packet is an ordinary event.
 */
#include "dpdk/burst.h"

#include "arena/burst.h"
#include "arena/clock.h"
#include "arena/rules.h"
#include "base/macros.h"
#include "dpdk/chain.h"
#include "record/api.h"

#include <stdlib.h>

enum {
    HALF = LAP_BURST_HEAD / 2,
    MAX_PADDING = 1024,
    MAX_WHOLE = 12 << 10, /* With a chain's pieces it still fits the smallest packet of a ring. */
};

typedef uint64_t half_head __attribute__((vector_size(HALF), aligned(1), may_alias));

#ifdef __x86_64__
#define WITH_WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WITH_WIDE_VECTORS
#endif

#define PACKET_FIELDS                                                                              \
    {LAP_FIELD_U16_, "port", ""}, {LAP_FIELD_U16_, "queue", ""},                                   \
        {LAP_FIELD_PTR_, LAP_PACKET_MBUF, ""},                                                     \
    {                                                                                              \
        LAP_FIELD_REF_, "data", ""                                                                 \
    }

static const struct lap_site_field_ rx_fields[] = {PACKET_FIELDS, {0, "", ""}};
static const struct lap_site_field_ tx_fields[] = {
    PACKET_FIELDS, {LAP_FIELD_STR_, LAP_PACKET_OUTCOME, ""}, {0, "", ""}};

/* By direction: for a burst's first packet, which has the time, and for those that share it. */
static struct lap_site_ sites[][2] = {
    [LAP_RX] = {{&lap_unregistered_, LAP_SITE_VERSION_, LAP_KIND_POINT_, 0, "dpdk.rx", "",
                 rx_fields},
                {&lap_unregistered_, LAP_SITE_VERSION_, LAP_KIND_BURST_, 0, "dpdk.rx", "",
                 rx_fields}},
    [LAP_TX] = {{&lap_unregistered_, LAP_SITE_VERSION_, LAP_KIND_POINT_, 0, "dpdk.tx", "",
                 tx_fields},
                {&lap_unregistered_, LAP_SITE_VERSION_, LAP_KIND_BURST_, 0, "dpdk.tx", "",
                 tx_fields}},
};

/* Where the ring has the heads that this thread is likely to send next. It is only a hint. */
static __thread const unsigned char *received_heads;

struct burst {
    const struct lap_burst_source *source;
    struct rte_mbuf *const *packets;
    struct lap_offer *offer;
    uint32_t word;      /* Has LAP_WORD_INLINE_ if both sites do. */
    size_t timed;       /* The packet that reads the clock. */
    bool lacks_counter; /* The library then reads the clock, in a record of its own. */
};

/* A record that is being written. */
struct record {
    struct lap_draft_ draft;
    struct lap_burst_header *header;
    size_t room; /* After the header. */
    uint32_t ticks;
};

LAP_INLINE_ uint32_t flags_of(const struct lap_burst_source *source, uint32_t head_flags)
{
    return head_flags | LAP_ETHERNET | (source->direction == LAP_RX ? LAP_FRESH : 0);
}

LAP_INLINE_ struct lap_site_ *site_of(const struct burst *burst, size_t index)
{
    return &sites[burst->source->direction][index != burst->timed || burst->lacks_counter];
}

static struct lap_value_ reference_to(const struct rte_mbuf *mbuf, uint32_t flags,
                                      unsigned char *room)
{
    return mbuf->nb_segs > 1
               ? lap_chain_encode(mbuf, flags, room)
               : lap_memory_(rte_pktmbuf_mtod(mbuf, const void *), mbuf->data_len, flags);
}

__attribute__((noinline)) static void emit_event(const struct burst *burst, size_t index,
                                                 enum lap_lane lane, uint32_t head_flags)
{
    const struct lap_burst_source *source = burst->source;
    const struct rte_mbuf *mbuf = burst->packets[index];
    unsigned char room[LAP_CHAIN_SIZE(LAP_CHAIN_MAX_HEAD)];
    struct lap_value_ values[] = {
        lap_integer_(source->port),      lap_integer_(source->queue),
        lap_integer_((uintptr_t)mbuf),   reference_to(mbuf, flags_of(source, head_flags), room),
        lap_string_(LAP_PACKET_OFFERED),
    };

    if (lane == LAP_LANE_MAIN)
        lap_emit_(site_of(burst, index), values, lap_frame_());
    else
        lap_emit_from_(lane, site_of(burst, index), values, lap_frame_(), NULL);
}

/* If the ring's packet is too full, this fills it, so that the library's next record begins one. */
LAP_INLINE_ bool try_open(struct record *record, struct lap_writer_ *writer,
                          const struct burst *burst, size_t least)
{
    struct lap_draft_ *draft = &record->draft;

    *draft = (struct lap_draft_){.writer = writer, .word = burst->word};
    if (LAP_UNLIKELY(!writer || !(writer->state.last[1] & LAP_IDLE_)))
        return false;
    lap_lock_(writer);
    if (LAP_UNLIKELY(burst->lacks_counter))
        record->ticks = (uint32_t)writer->base; /* Only to tell this record from a later lap's. */
    else if (LAP_UNLIKELY(lap_elapsed_(writer, &record->ticks)))
        return lap_give_up_(draft);
    lap_reserve_(draft, sizeof *record->header);

    /* It falls to 0 when recording is frozen. */
    uint64_t limit = __atomic_load_n(&writer->limit, __ATOMIC_RELAXED);
    record->header = (struct lap_burst_header *)lap_at_distance_(draft, draft->start);
    if (LAP_LIKELY(draft->end + least <= limit)) {
        record->room = limit - draft->end;
        return true;
    }
    if (draft->start + sizeof record->header->word > limit)
        return lap_give_up_(draft);
    record->header->word = LAP_ID_PADDING << 16 | (uint32_t)(limit - draft->start);
    draft->end = limit;
    draft->word = LAP_IDLE_;
    lap_commit_(draft);
    return false;
}

/* Reads the clock in the library, which gives the lane a ring, a packet or a base as needed. */
__attribute__((noinline)) static struct lap_writer_ *prepare(enum lap_lane lane)
{
    return lap_emit_from_(lane, NULL, NULL, lap_frame_(), NULL);
}

/* Opens a record from that packet on, with room for at least `least` bytes after the header. */
LAP_INLINE_ bool open_record(struct record *record, const struct burst *burst, size_t index,
                             enum lap_lane lane, size_t least)
{
    const struct lap_burst_source *source = burst->source;

    if (!(burst->word & LAP_WORD_INLINE_) || (uintptr_t)burst->packets[index] >> 48)
        return false;

    bool is_ready = lane == LAP_LANE_MAIN && !burst->lacks_counter;
    if (!try_open(record, is_ready ? lap_thread_writer_ : prepare(lane), burst, least) &&
        !try_open(record, prepare(lane), burst, least))
        return false;

    struct lap_burst_header *header = record->header;
    header->first_id = (uint16_t)site_of(burst, index)->library_use;
    header->later_id = (uint16_t)sites[source->direction][1].library_use;
    header->port = source->port;
    header->queue = source->queue;
    header->flags = (uint16_t)flags_of(source, source->head_flags);
    header->earlier = header->changed = header->is_single = 0;
    header->sent = LAP_BURST_UNSETTLED;
    return true;
}

LAP_INLINE_ uint64_t load_word(const void *at)
{
    uint64_t word;

    memcpy(&word, at, sizeof word);
    return word;
}

LAP_INLINE_ void commit(struct record *record, struct lap_offer *offer, size_t first, size_t count,
                        const unsigned char *end)
{
    struct lap_burst_header *header = record->header;
    size_t size = (size_t)(end - (unsigned char *)header);
    uint64_t identity = (uint64_t)record->ticks << 32 | LAP_ID_BURST << 16 | size;

    lap_put_((unsigned char *)header, identity, sizeof identity);
    header->count = (uint8_t)count;
    record->draft.end = record->draft.start + size;
    if (offer && offer->count < LAP_COUNT(offer->parts))
        offer->parts[offer->count++] =
            (struct lap_offer_part){header, identity, (uint16_t)first, (uint16_t)count};
    lap_commit_(&record->draft);
}

/* For a chain, and for a packet that is kept whole. */
__attribute__((noinline)) static void record_single(const struct burst *burst, size_t index,
                                                    enum lap_lane lane)
{
    const struct rte_mbuf *mbuf = burst->packets[index];
    const bool whole = lane == LAP_LANE_MATCHED;
    unsigned char room[LAP_CHAIN_SIZE(0)];
    struct lap_value_ data = reference_to(mbuf, flags_of(burst->source, 0), room);
    size_t length = mbuf->nb_segs > 1 ? mbuf->pkt_len : mbuf->data_len;
    size_t head =
        whole ? LAP_MIN(length, MAX_WHOLE) : lap_head_size_(1, length, burst->source->head_flags);
    struct record record;

    if (!open_record(&record, burst, index, lane,
                     sizeof(uint64_t) + lap_measure_(LAP_FIELD_REF_, &data) + head)) {
        emit_event(burst, index, lane,
                   whole ? LAP_KEEP_HEAD_OF(LAP_CHAIN_MAX_HEAD) : burst->source->head_flags);
        return;
    }

    unsigned char *at = lap_put_((unsigned char *)(record.header + 1), (uintptr_t)mbuf << 16, 8);
    record.header->is_single = 1;
    record.header->data_offset = 0;
    at = lap_chain_copy(lap_store_(at, LAP_FIELD_REF_, &data), mbuf, head);
    commit(&record, burst->offer, index, 1, at);
}

/* The distance from an mbuf to its data, plus nb_segs << 32. One load has data_off and nb_segs. */
LAP_INLINE_ uint64_t shape_of(const struct rte_mbuf *mbuf)
{
    return (load_word((const char *)mbuf + offsetof(struct rte_mbuf, data_off)) & 0xffff0000ffff) +
           (uintptr_t)mbuf->buf_addr - (uintptr_t)mbuf;
}

LAP_INLINE_ bool put_word(unsigned char *at, const struct rte_mbuf *mbuf, uint64_t shape)
{
    if (shape_of(mbuf) != shape)
        return false;
    lap_put_(at, (uintptr_t)mbuf << 16 | mbuf->data_len, 8);
    return true;
}

/* Stops at a packet that is laid out unlike the first, and returns how many there were. */
__attribute__((noinline)) static size_t put_words(unsigned char *words,
                                                  struct rte_mbuf *const *packets, size_t count)
{
    enum {
        STRIDE = 8
    };
    const uint64_t shape = shape_of(packets[0]);
    size_t done = 0;

    for (; done + STRIDE <= count; done += STRIDE) {
        __builtin_prefetch(words + done * 8 + 512, 1);
#pragma GCC unroll 8
        for (size_t i = 0; i < STRIDE; i++)
            if (LAP_UNLIKELY(!put_word(words + done * 8 + i * 8, packets[done + i], shape)))
                goto singly;
    }
singly:
    while (done < count && put_word(words + done * 8, packets[done], shape))
        done++;
    return done;
}

/* The packets of a record, once their words are in it. */
struct run {
    const unsigned char *words, *end;
    uintptr_t data_offset;
};

LAP_INLINE_ const unsigned char *data_of(const struct run *run, const unsigned char *word)
{
    return (const unsigned char *)((load_word(word) >> 16) + run->data_offset);
}

LAP_INLINE_ size_t length_of(const unsigned char *word)
{
    return load_word(word) & UINT16_MAX;
}

LAP_INLINE_ bool is_long(const unsigned char *word)
{
    return load_word(word) & (UINT16_MAX & -LAP_BURST_HEAD);
}

/* The two halves overlap in a short frame, so nothing is read past its end. */
LAP_INLINE_ unsigned char *copy_head(unsigned char *at, const unsigned char *data, size_t size)
{
    *(half_head *)at = *(const half_head *)data;
    *(half_head *)(at + size - HALF) = *(const half_head *)(data + size - HALF);
    return at + size;
}

/* Adds the bits that differ to *front and *back. */
LAP_INLINE_ const unsigned char *compare_head(const unsigned char *at, const unsigned char *data,
                                              size_t size, half_head *front, half_head *back)
{
    *front |= *(const half_head *)at ^ *(const half_head *)data;
    *back |= *(const half_head *)(at + size - HALF) ^ *(const half_head *)(data + size - HALF);
    return at + size;
}

static unsigned char *put_heads(unsigned char *at, struct run run, size_t head)
{
    for (const unsigned char *word = run.words; word != run.end; word += 8) {
        size_t size = LAP_MIN(length_of(word), head);

        /* Knowing a bound on the size, gcc would copy with `rep movs`, which is slow to start. */
        __asm__("" : "+r"(size));
        at = mempcpy(at, data_of(&run, word), size);
    }
    return at;
}

WITH_WIDE_VECTORS static unsigned char *put_usual_heads(unsigned char *at, struct run run)
{
#pragma GCC unroll 4
    for (const unsigned char *word = run.words; word != run.end; word += 8) {
        const unsigned char *data = data_of(&run, word);

        __builtin_prefetch(at + 1024, 1);
        if (LAP_LIKELY(is_long(word)))
            at = copy_head(at, data, LAP_BURST_HEAD);
        else if (length_of(word) >= HALF)
            at = copy_head(at, data, length_of(word));
        else
            return put_heads(at, (struct run){word, run.end, run.data_offset}, LAP_BURST_HEAD);
    }
    return at;
}

/*
 * Stores only the start of each head if the rest equals the heads that were received, as it does
 * after forwarding by MAC or IP address. Otherwise it returns NULL. The ring's packet has `before`
 * bytes of records before this one.
 */
WITH_WIDE_VECTORS static unsigned char *put_changes(unsigned char *at, struct run run,
                                                    struct lap_burst_header *header, size_t before)
{
    const unsigned char *const first = received_heads, *earlier = first;
    uintptr_t distance = (uintptr_t)header - (uintptr_t)first;
    half_head front = {0}, back = {0};

    /* Up to here the comparison reads only the ring's packet, which has room for whole heads. */
    if (!distance || distance > before)
        return NULL;
#pragma GCC unroll 4
    for (const unsigned char *word = run.words; word != run.end; word += 8) {
        const unsigned char *data = data_of(&run, word);

        if (LAP_LIKELY(is_long(word)))
            earlier = compare_head(earlier, data, LAP_BURST_HEAD, &front, &back);
        else if (length_of(word) >= HALF)
            earlier = compare_head(earlier, data, length_of(word), &front, &back);
        else
            return NULL;
    }
    if ((back[0] | back[1] | back[2] | back[3]) || (size_t)(earlier - first) > distance)
        return NULL;

    size_t changed = front[2] | front[3] ? HALF : front[0] | front[1] ? HALF / 2 : 0;
    header->earlier = (uint16_t)distance;
    header->changed = (uint8_t)changed;
    received_heads = earlier;
    for (const unsigned char *word = run.words; changed && word != run.end; word += 8) {
        *(half_head *)at = *(const half_head *)data_of(&run, word);
        at += changed;
    }
    return at;
}

/* Records packets from `index` on, at least one, and returns the index after them. */
LAP_INLINE_ size_t record_some(const struct burst *burst, size_t index, size_t end)
{
    const struct lap_burst_source *source = burst->source;
    const struct rte_mbuf *first = burst->packets[index];
    const size_t head = lap_head_size_(1, UINT16_MAX, source->head_flags), each = 8 + head;
    size_t count = LAP_MIN(end - index, LAP_BURST_MAX_COUNT);
    /* A short burst is not split between two of the ring's packets. */
    size_t least = LAP_MAX(each, LAP_MIN(count * each, MAX_PADDING));
    struct record record;

    if (LAP_UNLIKELY(first->nb_segs > 1) ||
        LAP_UNLIKELY(!open_record(&record, burst, index, LAP_LANE_MAIN, least))) {
        record_single(burst, index, LAP_LANE_MAIN);
        return index + 1;
    }
    if (LAP_UNLIKELY(count * each > record.room))
        count = record.room / each;

    unsigned char *words = (unsigned char *)(record.header + 1);
    count = put_words(words, burst->packets + index, count);

    unsigned char *heads = words + count * 8, *at = head ? NULL : heads;
    struct run run = {words, heads, rte_pktmbuf_mtod(first, uintptr_t) - (uintptr_t)first};
    record.header->data_offset = (int64_t)run.data_offset;
    if (head == LAP_BURST_HEAD && source->direction == LAP_RX)
        received_heads = heads;
    else if (head == LAP_BURST_HEAD)
        at = put_changes(heads, run, record.header, record.draft.start - LAP_BURST_ORIGIN);
    if (!at)
        at = head == LAP_BURST_HEAD ? put_usual_heads(heads, run) : put_heads(heads, run, head);
    commit(&record, burst->offer, index, count, at);
    return index + count;
}

__attribute__((noinline)) static void record_range(const struct burst *burst, size_t index,
                                                   size_t end)
{
    while (index < end)
        index = record_some(burst, index, end);
}

static bool is_chosen(struct lap_burst_source *source, const struct rte_mbuf *mbuf)
{
    if (source->filter && !lap_packet_filter_passes(source->filter, rte_pktmbuf_mtod(mbuf, void *),
                                                    mbuf->data_len, mbuf->pkt_len))
        return false;
    if (++source->passed < source->sample)
        return false;
    source->passed = 0;
    return true;
}

/* The call that registers a site never lets it be inline. */
LAP_INLINE_ uint32_t word_of(struct lap_site_ *site)
{
    uint32_t word = lap_word_(site);

    return LAP_LIKELY(word & LAP_WORD_INLINE_) ? word : lap_word_(site);
}

/* Whether the only reason that a site is not inline is that the processor's counter is unusable. */
static bool only_lacks_counter(enum lap_direction direction)
{
    static _Atomic enum {
        UNKNOWN,
        YES,
        NO
    } answers[LAP_COUNT(sites)];

    if (answers[direction] == UNKNOWN) {
        const struct lap_arena *arena = lap_arena_();
        struct lap_text extras = lap_text_of(secure_getenv("LASTLAP_EXTRA"));

        answers[direction] = arena && arena->identity.ns_per_tick == LAP_COUNTER_IS_CLOCK &&
                                     !lap_rules_extras(extras, sites[direction][0].name)
                                 ? YES
                                 : NO;
    }
    return answers[direction] == YES;
}

void lap_burst_record(struct lap_burst_source *source, struct rte_mbuf *const *packets,
                      size_t count, struct lap_offer *offer)
{
    uint32_t first_word = word_of(&sites[source->direction][0]);
    uint32_t later_word = word_of(&sites[source->direction][1]);
    struct burst burst = {source, packets, offer, later_word & (first_word | ~LAP_WORD_INLINE_)};

    if (!first_word || !later_word)
        return;
    if (LAP_UNLIKELY(!(burst.word & LAP_WORD_INLINE_)) && only_lacks_counter(source->direction)) {
        burst.word |= LAP_WORD_INLINE_;
        burst.lacks_counter = true;
    }
    /* The two rings are merged by time, so each change of ring reads the clock. */
    for (size_t i = 0; source->sample && i < count; i++) {
        if (!is_chosen(source, packets[i]))
            continue;
        record_range(&burst, burst.timed, i);
        burst.timed = i;
        record_single(&burst, i, LAP_LANE_MATCHED);
        burst.timed = i + 1;
    }
    /* The usual burst is one record, and costs less without the loop around it. */
    size_t done = burst.timed ? burst.timed : record_some(&burst, 0, count);
    if (LAP_UNLIKELY(done < count))
        record_range(&burst, done, count);
}

void lap_burst_settle(const struct lap_offer *offer, size_t sent)
{
    for (const struct lap_offer_part *part = offer->parts; part < offer->parts + offer->count;
         part++)
        if (load_word(part->header) == part->identity)
            part->header->sent = (uint8_t)LAP_MIN(sent - LAP_MIN(sent, part->first), part->count);
}
