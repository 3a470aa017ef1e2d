/* Ring-buffer pages: the records that no file in the other tests has, and pages that we build. */
#include "base/macros.h"
#include "kernel/page.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define HEADER(type, delta) ((uint32_t)(delta) << 5 | (type))

static const struct lap_page_layout layout = {.long_size = 8, .header_size = 16};
static struct lap_ftrace_record records[400];

static void discarded_events_and_absolute_times_are_followed(void **state)
{
    /* clang-format off */
    const uint32_t words[] = {
        1000,           0, 68, 0,   /* The page's time and length. */
        HEADER(29, 5),  8, 0,       /* An event that a filter discarded. */
        HEADER(2, 10),  1, 41,      /* At 1015. */
        HEADER(31, 7),  3,          /* The time is 3 << 27 | 7. */
        HEADER(0, 1),   12, 1, 42,  /* A length in a word of its own. */
        HEADER(29, 0),              /* The rest is unused. */
        HEADER(2, 1),   1, 43, 0,
    };
    /* clang-format on */
    struct lap_page page = lap_page_parse(&layout, (const uint8_t *)words, sizeof words, records);

    (void)state;
    assert_null(page.fault);
    assert_int_equal(page.count, 2);
    assert_int_equal(records[0].time, 1015);
    assert_int_equal(records[1].time, (3 << 27) + 8);
    assert_int_equal(lap_record_tid(&records[1], false), 42);
}

static void a_built_page_reads_back_across_long_silences(void **state)
{
    static const int64_t steps[] = {0, 1, (1 << 27) - 1, 1 << 27, INT64_C(1) << 45};
    uint8_t bytes[4096] = {0};
    struct lap_page_builder builder = {bytes, sizeof bytes};
    int64_t times[LAP_COUNT(records)] = {77};
    int32_t record[2] = {1, 0};

    (void)state;
    while (lap_page_append(&builder, times[record[1]], record, sizeof record)) {
        times[record[1] + 1] = times[record[1]] + steps[record[1] % LAP_COUNT(steps)];
        record[1]++;
    }
    lap_page_mark_missed(bytes);

    struct lap_page page = lap_page_parse(&layout, bytes, sizeof bytes, records);
    assert_true(page.missed && !page.fault && page.count > 250);
    assert_int_equal(page.count, record[1]);
    for (size_t i = 0; i < page.count; i++) {
        assert_int_equal(records[i].time, times[i]);
        assert_int_equal(lap_record_tid(&records[i], false), i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(discarded_events_and_absolute_times_are_followed),
        cmocka_unit_test(a_built_page_reads_back_across_long_silences),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
