/* The arena's small parts, and the dump writer's. */
#include "arena/check.h"
#include "arena/schema.h"
#include "arena/switches.h"
#include "dump/state.h"
#include "os/line.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

static int make_arena(void **state)
{
    *state = aligned_alloc(64, sizeof(struct lap_arena));
    return *state && memset(*state, 0, sizeof(struct lap_arena)) ? 0 : -1;
}

static int free_arena(void **state)
{
    free(*state);
    return 0;
}

static uint32_t add_event(struct lap_arena *arena, const char *name)
{
    return lap_schema_add(
        arena, &(struct lap_schema){.name = lap_text_of(name), .format = lap_text_of("")});
}

static void both_checksums_are_crc32c(void **state)
{
    unsigned char bytes[300];
    unsigned seed = 1;

    (void)state;
    assert_int_equal(lap_crc32c("123456789", 9), 0xe3069283);
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)rand_r(&seed);
    for (size_t i = 0; i < sizeof bytes; i++)
        assert_int_equal(lap_crc32c(bytes + i, sizeof bytes - i),
                         lap_crc32c_portable(bytes + i, sizeof bytes - i));
}

static void formatting_agrees_with_snprintf(void **state)
{
    char ours[64], theirs[64];

    (void)state;
#define SAMPLE                                                                                     \
    "%s|%.*s|%c|%d|%ld|%03u|%016lx", "a", 2, "bcd", 'e', -7, INT64_MIN, 5U, UINT64_C(0xabc)
    for (size_t size = 1; size < sizeof ours; size++) {
        snprintf(theirs, size, SAMPLE);
        assert_int_equal(lap_format(ours, size, SAMPLE), strlen(theirs));
        assert_string_equal(ours, theirs);
    }
}

static void ten_thousand_schemas_keep_their_ids(void **state)
{
    static uint32_t ids[10000];
    struct lap_schema schema;
    char name[32];

    for (int pass = 0; pass < 2; pass++) {
        for (unsigned i = 0; i < 10000; i++) {
            LAP_FORMAT(name, "event.%u", i);

            uint32_t id = add_event(*state, name);
            assert_true(lap_schema_get(*state, id, &schema));
            assert_string_equal(schema.name.start, name);
            assert_true(!pass || id == ids[i]);
            ids[i] = id;
        }
    }
}

static void a_full_arena_refuses_schemas(void **state)
{
    unsigned added = 0;
    char name[32];

    do
        LAP_FORMAT(name, "%u", added++);
    while (add_event(*state, name));
    assert_in_range(added, 15000, LAP_MAX_SCHEMAS);
}

static void switching_never_fills_the_list_and_reaches_later_sites(void **state)
{
    struct lap_arena *arena = *state;
    uint32_t rx = add_event(arena, "net.rx"), idle = add_event(arena, "net.idle");

    lap_switches_set(arena, lap_text_of("-net.idle"));
    for (int i = 0; i < 600; i++) {
        uint32_t before = arena->words[rx];

        assert_int_equal(lap_switches_add(arena, lap_text_of("net.r*, db.*"), false), 1);
        assert_true(!arena->words[rx] && !arena->words[idle]);
        assert_int_equal(lap_switches_add(arena, lap_text_of("net.r*"), true), 1);
        assert_true(arena->words[rx] && arena->words[rx] != before && !arena->words[idle]);
    }
    assert_false(lap_switch_update(arena, add_event(arena, "db.write"), "db.write"));
    assert_true(lap_switch_update(arena, add_event(arena, "other"), "other"));
}

static void sorting_is_stable(void **state)
{
    static struct lap_sort_item items[5000];
    struct lap_scratch scratch = {0};
    unsigned seed = 2;

    (void)state;
    for (size_t i = 0; i < 5000; i++)
        items[i] =
            (struct lap_sort_item){(uint64_t)(rand_r(&seed) % 300) << (rand_r(&seed) % 56), i};
    assert_true(lap_sort(&scratch, items, 5000));
    for (size_t i = 1; i < 5000; i++)
        assert_true(items[i - 1].key < items[i].key ||
                    (items[i - 1].key == items[i].key && items[i - 1].value < items[i].value));
    lap_scratch_free(&scratch);
}

/* A 3 GHz counter, against a clock that NTP steers by 200 ppm one way and then the other. */
static uint64_t true_time(uint64_t counter, uint64_t day)
{
    uint64_t phase = counter / day % 2 ? day - counter % day : counter % day;

    return counter / 3 + phase / 15000;
}

static void times_stay_right_over_weeks_and_a_reset_of_the_counter(void **state)
{
    const uint64_t day = UINT64_C(3000000000) * 86400, step = day / 24, reset = 500 * step;
    struct lap_dump dump = {.arena = *state};
    struct lap_history *history = lap_history_add(&dump, "ring");

    dump.arena->identity.ns_per_tick = (UINT64_C(1) << 32) / 3 + 400000; /* 300 ppm off. */
    for (uint64_t counter = step; counter < 2 * reset; counter += step) {
        struct lap_chunk *chunk = LAP_LIST_ADD(&dump.scratch, &history->chunks);

        if (!chunk)
            abort();
        chunk->start = (struct lap_instant){counter % reset + 1, true_time(counter, day)};
    }
    lap_timebase_fit(&dump);
    for (size_t i = 0; i < history->chunks.count; i++) {
        struct lap_instant start = history->chunks.items[i].start;
        struct lap_ramp ramp = lap_timebase_at(&dump, start);
        uint64_t expected = true_time((i + 1) * step + 3000000, day);

        assert_in_range(lap_timebase_time(&dump, &ramp, start.counter + 3000000), expected - 2500,
                        expected + 2500);
    }
    lap_scratch_free(&dump.scratch);
}

#define WITH_ARENA(test) cmocka_unit_test_setup_teardown(test, make_arena, free_arena)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_checksums_are_crc32c),
        cmocka_unit_test(formatting_agrees_with_snprintf),
        cmocka_unit_test(sorting_is_stable),
        WITH_ARENA(ten_thousand_schemas_keep_their_ids),
        WITH_ARENA(a_full_arena_refuses_schemas),
        WITH_ARENA(switching_never_fills_the_list_and_reaches_later_sites),
        WITH_ARENA(times_stay_right_over_weeks_and_a_reset_of_the_counter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
