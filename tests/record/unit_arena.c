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

struct fixture {
    struct lap_arena arena;
    struct lap_tables tables;
    struct lap_schema_set schemas;
};

static void grow(struct lap_tables *tables, enum lap_table table, unsigned part)
{
    tables->of[table].parts[part] = calloc(1, lap_part_size(part));
}

static int make_arena(void **state)
{
    struct fixture *fixture = *state = aligned_alloc(64, sizeof *fixture);

    if (!fixture)
        return -1;
    memset(fixture, 0, sizeof *fixture);
    lap_tables_attach(&fixture->tables, &fixture->arena);
    fixture->tables.grow = grow;
    return 0;
}

static int free_arena(void **state)
{
    struct fixture *fixture = *state;

    for (size_t table = 0; table < LAP_TABLES; table++)
        for (size_t part = 1; part < LAP_TABLE_PARTS; part++)
            free(fixture->tables.of[table].parts[part]);
    free(fixture);
    return 0;
}

static uint32_t add_event(struct fixture *fixture, const char *name)
{
    return lap_schema_add(
        &fixture->tables, &fixture->schemas,
        &(struct lap_schema){.name = lap_text_of(name), .format = lap_text_of("")});
}

static uint32_t word_of(const struct fixture *fixture, uint32_t id)
{
    return *LAP_TABLE_ITEM(&fixture->tables, LAP_TABLE_WORDS, uint32_t, id);
}

static int switch_events(struct fixture *fixture, const char *globs, bool on)
{
    assert_int_equal(lap_switches_add(&fixture->arena, lap_text_of(globs), on), 0);
    return lap_switches_apply(&fixture->tables, lap_text_of(globs));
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
            assert_true(lap_schema_get(&((struct fixture *)*state)->tables, id, &schema));
            assert_string_equal(schema.name.start, name);
            assert_true(!pass || id == ids[i]);
            ids[i] = id;
        }
    }
}

static void an_arena_takes_the_stated_number_of_schemas_however_long(void **state)
{
    unsigned added = 0;
    char name[LAP_MAX_NAME + 1];

    do
        snprintf(name, sizeof name, "%0*u", LAP_MAX_NAME, added++);
    while (add_event(*state, name));
    assert_int_equal(added - 1, 16376);
}

static void switching_never_fills_the_list_and_reaches_later_sites(void **state)
{
    struct fixture *fixture = *state;
    uint32_t rx = add_event(fixture, "net.rx"), idle = add_event(fixture, "net.idle");

    lap_switches_set(&fixture->arena, lap_text_of("-net.idle"));
    lap_switches_apply(&fixture->tables, lap_text_of(NULL));
    for (int i = 0; i < 600; i++) {
        uint32_t before = word_of(fixture, rx);

        assert_int_equal(switch_events(fixture, "net.r*, db.*", false), 1);
        assert_true(!word_of(fixture, rx) && !word_of(fixture, idle));
        assert_int_equal(switch_events(fixture, "net.r*", true), 1);
        assert_true(word_of(fixture, rx) && word_of(fixture, rx) != before);
        assert_false(word_of(fixture, idle));
    }
    assert_false(lap_switch_update(&fixture->tables, add_event(fixture, "db.write"), "db.write"));
    assert_true(lap_switch_update(&fixture->tables, add_event(fixture, "other"), "other"));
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
    lap_timebase_fit(&dump, NULL, 0);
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
        WITH_ARENA(an_arena_takes_the_stated_number_of_schemas_however_long),
        WITH_ARENA(switching_never_fills_the_list_and_reaches_later_sites),
        WITH_ARENA(times_stay_right_over_weeks_and_a_reset_of_the_counter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
