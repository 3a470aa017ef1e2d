/*
 * From counter readings to CLOCK_MONOTONIC.
 *
 * Every packet, and every record after a long silence, carries a reading of both. One line is drawn
 * through a selection of all threads' readings, so events keep the order of their counters across
 * threads and follow the clock as NTP steers it. Where the counter jumped, as it may over a
 * suspend, the line breaks, and an event is timed from its own thread's last reading.
 */
#include "arena/clock.h"
#include "base/cursor.h"
#include "dump/state.h"

enum {
    SPACING_NS = 5000000, /* Nearer readings would add more noise than they take away. */
    LAST_SPACING_NS = 200000,
    TOLERANCE_NS = 50000,
    RATE_TOLERANCE = 50, /* One part in this many. */
    MOST_SEARCHED = 256, /* Chunks of each history, for readings among their records. */
};

typedef LAP_LIST(struct lap_sort_item) reading_list;

static void add_reading(struct lap_dump *dump, reading_list *readings, struct lap_instant instant)
{
    struct lap_sort_item *item = LAP_LIST_ADD(&dump->scratch, readings);

    if (item)
        *item = (struct lap_sort_item){instant.clock_ns, instant.counter};
}

static void add_inner_readings(struct lap_dump *dump, reading_list *readings,
                               const struct lap_history *history, const struct lap_chunk *chunk)
{
    const unsigned char *records = lap_chunk_records(dump, history, chunk);
    struct lap_cursor cursor = lap_cursor_over(records, records ? chunk->size : 0);
    struct lap_instant instant;

    while (lap_cursor_left(&cursor)) {
        uint32_t header = lap_cursor_u32(&cursor);
        struct lap_cursor body = lap_cursor_slice(&cursor, (uint64_t)(header & 0xffff) - 4);

        if (header >> 16 == LAP_ID_INSTANT && lap_cursor_copy(&body, &instant, sizeof instant))
            add_reading(dump, readings, instant);
    }
}

static void add_history_readings(struct lap_dump *dump, reading_list *readings,
                                 const struct lap_history *history)
{
    uint64_t end_ns = UINT64_MAX;

    for (size_t i = history->chunks.count, searched = 0; i-- > 0;) {
        const struct lap_chunk *chunk = &history->chunks.items[i];

        add_reading(dump, readings, chunk->start);
        if (chunk->size && end_ns - chunk->start.clock_ns > SPACING_NS &&
            searched++ < MOST_SEARCHED)
            add_inner_readings(dump, readings, history, chunk);
        end_ns = chunk->start.clock_ns;
    }
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* Ends a ramp at the next reading, if the rate between the two can be believed. */
static void join(struct lap_ramp *ramp, struct lap_instant next, uint64_t nominal)
{
    uint64_t ticks = next.counter - ramp->start.counter;
    unsigned __int128 elapsed = (unsigned __int128)(next.clock_ns - ramp->start.clock_ns) << 32;

    if (!ticks || elapsed / ticks > UINT64_MAX ||
        distance((uint64_t)(elapsed / ticks), nominal) > nominal / RATE_TOLERANCE)
        return;
    ramp->ns_per_tick = (uint64_t)(elapsed / ticks);
    ramp->ticks = ticks;
}

void lap_timebase_fit(struct lap_dump *dump, const struct lap_instant *more, size_t count)
{
    const struct lap_identity *identity = &dump->arena->identity;
    uint64_t nominal = identity->ns_per_tick;
    reading_list readings = {0};

    if (identity->start.counter)
        add_reading(dump, &readings, identity->start);
    if (dump->same_boot)
        add_reading(dump, &readings, lap_instant_now(nominal));
    for (size_t h = 0; h < dump->histories.count; h++)
        add_history_readings(dump, &readings, &dump->histories.items[h]);
    for (size_t i = 0; i < count; i++)
        add_reading(dump, &readings, more[i]);
    if (!lap_sort(&dump->scratch, readings.items, readings.count))
        return;

    for (size_t i = 0; i < readings.count; i++) {
        struct lap_instant instant = {readings.items[i].value, readings.items[i].key};
        struct lap_ramp *last = i ? &dump->ramps.items[dump->ramps.count - 1] : NULL;
        uint64_t spacing = i == readings.count - 1 ? LAST_SPACING_NS : SPACING_NS;

        if (last && instant.clock_ns - last->start.clock_ns < spacing)
            continue;
        if (last)
            join(last, instant, nominal);

        uint64_t rate = last ? last->ns_per_tick : nominal;
        struct lap_ramp *ramp = LAP_LIST_ADD(&dump->scratch, &dump->ramps);
        if (!ramp) {
            dump->ramps.count = 0;
            return;
        }
        *ramp = (struct lap_ramp){instant, rate, UINT64_MAX, dump->ramps.count - 1};
    }
}

uint64_t lap_timebase_time(const struct lap_dump *dump, struct lap_ramp *ramp, uint64_t counter)
{
    uint64_t ticks = counter - ramp->start.counter;

    if ((int64_t)ticks < 0)
        return ramp->start.clock_ns - lap_ticks_to_ns(-ticks, ramp->ns_per_tick);
    while (ticks >= ramp->ticks) {
        ticks -= ramp->ticks;
        *ramp = dump->ramps.items[ramp->index + 1];
    }
    return ramp->start.clock_ns + lap_ticks_to_ns(ticks, ramp->ns_per_tick);
}

struct lap_ramp lap_timebase_at(const struct lap_dump *dump, struct lap_instant instant)
{
    struct lap_ramp own = {instant, dump->arena->identity.ns_per_tick, UINT64_MAX, 0};
    size_t low = 0, high = dump->ramps.count;

    if (!high)
        return own;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;

        *(dump->ramps.items[middle].start.clock_ns <= instant.clock_ns ? &low : &high) = middle;
    }

    struct lap_ramp shared = dump->ramps.items[low], probe = shared;
    probe.ticks = UINT64_MAX;
    if (distance(lap_timebase_time(dump, &probe, instant.counter), instant.clock_ns) > TOLERANCE_NS)
        return own;
    return shared;
}
