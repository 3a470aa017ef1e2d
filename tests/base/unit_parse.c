/* Sizes, durations and globs as people type them. */
#include "base/macros.h"
#include "base/parse.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define REFUSED UINT64_MAX

static uint64_t size_of(const char *text)
{
    uint64_t bytes;

    return lap_parse_size(lap_text_of(text), &bytes) ? bytes : REFUSED;
}

static uint64_t duration_of(const char *text)
{
    uint64_t nanoseconds;

    return lap_parse_duration(lap_text_of(text), &nanoseconds) ? nanoseconds : REFUSED;
}

static void sizes_are_read_in_every_usual_spelling(void **state)
{
    const char *const same[] = {"4M", "4MB", "4MiB", " 4 mib\r\n", "4096k", "4194304", "0x400000"};
    const char *const bad[] = {"", "M", "-4M", "4X", "4,5M", "1.5", "4M4", "20000000T", "1e6"};

    (void)state;
    for (size_t i = 0; i < LAP_COUNT(same); i++)
        assert_int_equal(size_of(same[i]), 4 << 20);
    for (size_t i = 0; i < LAP_COUNT(bad); i++)
        assert_int_equal(size_of(bad[i]), REFUSED);
    assert_int_equal(size_of("1.5g"), 3 << 29);
}

static void a_duration_needs_its_unit(void **state)
{
    (void)state;
    assert_int_equal(duration_of("1.5 ms"), 1500000);
    assert_int_equal(duration_of("250\xc2\xb5s"), 250000);
    assert_int_equal(duration_of("2S"), 2000000000);
    assert_int_equal(duration_of("0"), 0);
    assert_int_equal(duration_of("2"), REFUSED);
    assert_int_equal(duration_of("9999999h"), REFUSED);
}

static void fill(char *text, size_t room, const char *letters, unsigned *seed)
{
    size_t length = rand_r(seed) % room;

    for (size_t i = 0; i < length; i++)
        text[i] = letters[rand_r(seed) % 4];
    text[length] = '\0';
}

static void globs_match_as_fnmatch_does(void **state)
{
    char glob[8], name[10];
    unsigned seed = 3;

    (void)state;
    for (int i = 0; i < 200000; i++) {
        fill(glob, sizeof glob, "a.*?", &seed);
        fill(name, sizeof name, "aa.b", &seed);
        assert_int_equal(lap_glob_match(lap_text_of(glob), name), fnmatch(glob, name, 0) == 0);
    }
}

static void the_last_glob_that_matches_decides(void **state)
{
    struct lap_text some = lap_text_of(" net.* , -net.idle*;net.idle.long,");

    (void)state;
    assert_true(lap_globs_select(some, "net.rx"));
    assert_false(lap_globs_select(some, "net.idle"));
    assert_true(lap_globs_select(some, "net.idle.long"));
    assert_false(lap_globs_select(some, "db.write"));
    assert_true(lap_globs_select(lap_text_of("-net.*"), "db.write"));
    assert_true(lap_globs_select(lap_text_of(""), "db.write"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_in_every_usual_spelling),
        cmocka_unit_test(a_duration_needs_its_unit),
        cmocka_unit_test(globs_match_as_fnmatch_does),
        cmocka_unit_test(the_last_glob_that_matches_decides),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
