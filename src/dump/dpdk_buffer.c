#include "dump/dpdk_buffer.h"

#include "base/macros.h"

/* Bits of a mark, of which there is one for each place where an event could start. */
enum {
    LEADS_TO_END = 1,
    IS_LAST = 2,
    FOLLOWED = 4,
};

/* How far the counters of two CPUs may differ, for a thread that moves. */
#define JITTER (UINT64_C(1) << 16)

/* Where a lap may end: with an event whose successor would start in this range. */
struct lap_end {
    size_t least, most;
    uint64_t counter; /* No event of the lap is later. */
};

static size_t aligned(size_t position)
{
    return LAP_ROUND_UP(position, LAP_DPDK_HEADER);
}

size_t lap_dpdk_largest(const struct lap_dpdk_annex *annex)
{
    size_t largest = LAP_DPDK_HEADER;

    for (size_t id = 0; id < LAP_DPDK_MAX_CLASSES; id++)
        largest = LAP_MAX(largest, annex->classes[id].size);
    return aligned(largest);
}

bool lap_dpdk_event_at(const struct lap_dpdk_copy *copy, size_t position,
                       struct lap_dpdk_event *out)
{
    uint64_t header;

    if (position + sizeof header > copy->size)
        return false;
    memcpy(&header, copy->bytes + position, sizeof header);
    if (header == 0 || header >> 48 >= LAP_DPDK_MAX_CLASSES)
        return false;
    out->class = &copy->annex->classes[header >> 48];
    out->counter = copy->first_count + ((header - copy->first_count) & LAP_DPDK_TIME_MASK);
    out->next = aligned(position + out->class->size);
    return out->class->size >= sizeof header && position + out->class->size <= copy->size;
}

static bool in_order(uint64_t earlier, uint64_t later)
{
    return earlier <= later + JITTER;
}

static unsigned char *mark_at(const struct lap_dpdk_copy *copy, size_t position)
{
    return &copy->marks[position / LAP_DPDK_HEADER];
}

/* Backwards, so that each place needs to look at its successor alone. */
static void mark_ways_to_end(const struct lap_dpdk_copy *copy, size_t from, struct lap_end end)
{
    for (size_t position = aligned(end.most); position > from;) {
        struct lap_dpdk_event event, next;

        position -= LAP_DPDK_HEADER;
        if (!lap_dpdk_event_at(copy, position, &event) || event.next > end.most ||
            !in_order(event.counter, end.counter))
            continue;
        if (event.next < end.most && (*mark_at(copy, event.next) & LEADS_TO_END) &&
            lap_dpdk_event_at(copy, event.next, &next) && in_order(event.counter, next.counter))
            *mark_at(copy, position) = LEADS_TO_END;
        else if (event.next >= end.least)
            *mark_at(copy, position) = LEADS_TO_END | IS_LAST;
    }
}

/* The events that are certain, given that one of the lap's starts in [from, before). */
static struct lap_dpdk_run find_certain(const struct lap_dpdk_copy *copy, size_t from,
                                        size_t before, struct lap_end end)
{
    struct lap_dpdk_event event;
    size_t ways = 0, position;

    mark_ways_to_end(copy, from, end);
    for (position = from; position < LAP_MIN(before, end.most); position += LAP_DPDK_HEADER) {
        if (*mark_at(copy, position) & LEADS_TO_END) {
            *mark_at(copy, position) |= FOLLOWED;
            ways++;
        }
    }
    /* Always the way that is furthest behind moves on, so two that meet are seen to. */
    for (position = from; ways; position += LAP_DPDK_HEADER) {
        unsigned char mark = *mark_at(copy, position);

        if (!(mark & FOLLOWED))
            continue;
        if (ways == 1)
            break;
        if ((mark & IS_LAST) || !lap_dpdk_event_at(copy, position, &event))
            return (struct lap_dpdk_run){0};
        ways -= (*mark_at(copy, event.next) & FOLLOWED) != 0;
        *mark_at(copy, event.next) |= FOLLOWED;
    }

    struct lap_dpdk_run run = {position, position};
    for (bool last = !ways; !last && lap_dpdk_event_at(copy, run.end, &event); run.end = event.next)
        last = *mark_at(copy, run.end) & IS_LAST;
    return run;
}

static bool is_blank(const struct lap_dpdk_copy *copy, size_t from, size_t size)
{
    for (size_t i = from; i < LAP_MIN(from + size, copy->size); i++)
        if (copy->bytes[i])
            return false;
    return true;
}

static void find_newer(const struct lap_dpdk_copy *copy, size_t largest, struct lap_dpdk_runs *runs)
{
    size_t end = aligned(copy->newest_end), position = 0;
    struct lap_dpdk_event event;

    for (uint64_t counter = 0; lap_dpdk_event_at(copy, position, &event) && event.next <= end &&
                               in_order(counter, event.counter);
         position = event.next)
        counter = event.counter;
    runs->newer.end = position;
    /* DPDK moves its offset before it writes the event: the very last may not be there yet. */
    if (end - position <= largest)
        return;
    runs->newer_cut = true;

    /* It is a tracepoint that was registered late, a wild write, or a gap of 2^48 ticks. */
    struct lap_end lap_end = {end, end, UINT64_MAX - JITTER};
    mark_ways_to_end(copy, position, lap_end);
    while (position < end && !*mark_at(copy, position))
        position += LAP_DPDK_HEADER;
    /* The first way to the end may be a false one, but no true event comes before it. */
    runs->resumed = find_certain(copy, position, position + 2 * largest, lap_end);
}

static void find_older(const struct lap_dpdk_copy *copy, size_t largest, struct lap_dpdk_runs *runs)
{
    size_t from = aligned(LAP_MAX(copy->older_start, copy->newest_end));
    struct lap_dpdk_event first;
    bool has_first = runs->newer.end > 0 && lap_dpdk_event_at(copy, 0, &first);

    /* The lap ended where the first event of the next did not fit. */
    size_t least = copy->size - (has_first ? first.class->size : LAP_MIN(largest, copy->size));
    struct lap_end end = {least, aligned(copy->size), has_first ? first.counter : UINT64_MAX / 2};

    /* With so little left, it may be that none of the lap is. */
    if (from + largest >= least || is_blank(copy, from, 2 * largest))
        return;
    runs->older = find_certain(copy, from, from + largest, end);
    runs->older_lost = runs->older.start == runs->older.end;
}

struct lap_dpdk_runs lap_dpdk_find_runs(const struct lap_dpdk_copy *copy)
{
    size_t largest = lap_dpdk_largest(copy->annex);
    struct lap_dpdk_runs runs = {0};

    if (copy->newest_end == 0 || copy->newest_end > copy->size)
        return runs;
    find_newer(copy, largest, &runs);
    find_older(copy, largest, &runs);
    return runs;
}
