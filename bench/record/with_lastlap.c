#include "contender.h"

#include <lastlap.h>

#include <stdio.h>

static volatile uint64_t slots[64];
static const char *volatile host = "db-primary.local";

static void floor_only(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        slots[i % 64] = lap_counter_();
}

#define FIELDS(i) LAP_U64("a", i), LAP_U32("b", count), LAP_PTR("p", &packets[(i) % PACKETS])

static void trace(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        LAP_TRACE("bench.trace", FIELDS(i));
}

static void off(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        LAP_TRACE("bench.off", FIELDS(i));
}

static void burst(uint32_t count)
{
    for (uint32_t first = 0; first < count; first += BURST) {
        LAP_TRACE("bench.trace", FIELDS(first));
        for (uint32_t i = first + 1; i < first + BURST; i++)
            LAP_TRACE_BURST("bench.burst", FIELDS(i));
    }
}

static void each(uint32_t count)
{
    for (uint32_t first = 0; first < count; first += BURST)
        LAP_TRACE_EACH("bench.each", i, (uint32_t)BURST, FIELDS(first + i));
}

/* One event in a thousand is rare, and is saved when the ring wraps. */
static void with_rare(uint32_t count)
{
    for (uint32_t first = 0; first < count; first += 1024) {
        LAP_TRACE("bench.rare", FIELDS(first));
        trace(1023);
    }
}

/* The worst for rare events: each flood ends after a lap of the ring, which is then searched. */
static void changing(uint32_t count)
{
    for (uint32_t first = 0; first < count; first += 1 << 16) {
        trace(1 << 15);
        for (uint32_t i = 0; i < 1 << 15; i++)
            LAP_TRACE("bench.other", FIELDS(i));
    }
}

static void packet_burst(uint32_t count)
{
    for (uint32_t first = 0; first < count; first += BURST) {
        LAP_TRACE("bench.rx", LAP_REF("frame", &packets[first % PACKETS], PACKET_SIZE));
        for (uint32_t i = first + 1; i < first + BURST; i++)
            LAP_TRACE_BURST("bench.packet", LAP_REF("frame", &packets[i % PACKETS], PACKET_SIZE));
    }
}

static void fields_of_format(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        LAP_TRACE("bench.fields", LAP_I32("ms", i), LAP_STR("host", host));
}

static void format(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        LAP_PRINTF("bench.format", "took %d ms on %s", (int)i, host);
}

static void format_now(uint32_t count)
{
    static char text[64];

    for (uint32_t i = 0; i < count; i++)
        snprintf(text, sizeof text, "took %d ms on %s", (int)i, host);
}

static void extra(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        LAP_TRACE("bench.extended", FIELDS(i));
        LAP_EXTRA("bench.extended", LAP_I32("node", i));
    }
}

const struct contender *lastlap_contenders(void)
{
    static const struct contender all[] = {
        {"trace", trace},
        {"floor", floor_only},
        {"off", off},
        {"burst", burst},
        {"each", each},
        {"rare", with_rare},
        {"changing", changing},
        {"packet", packet_burst},
        {"format", format},
        {"snprintf", format_now},
        {"fields", fields_of_format},
        {"extra", extra},
        {NULL, NULL},
    };
    const struct lap_config config = {.size = sizeof config,
                                      .flags = LAP_NO_ENVIRONMENT,
                                      .arena_dir = "/dev/shm",
                                      .events = "-bench.off"};

    return lap_start(&config) == 0 ? all : NULL;
}
