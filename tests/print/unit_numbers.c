/* The fast ways of writing numbers and text, against the C library's. */
#include "base/out.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

static struct lap_out out;

static const char *taken(void)
{
    lap_out_char(&out, '\0');
    out.used = 0;
    return out.data;
}

static uint64_t next_random(void)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ state >> 29;
}

static void check_integer(uint64_t value)
{
    char expected[80];

    snprintf(expected, sizeof expected, "%" PRIu64 "%" PRId64 "0x%" PRIx64, value, (int64_t)value,
             value);
    lap_out_uint(&out, value);
    lap_out_int(&out, (int64_t)value);
    lap_out_address(&out, value);
    assert_string_equal(taken(), expected);
}

static void integers_of_every_length_match_printf(void **state)
{
    (void)state;
    for (uint64_t power = 1, digits = 0; digits < 20; power *= 10, digits++) {
        check_integer(power - 1);
        check_integer(power);
    }
    for (uint64_t small = 0; small < 10000; small++)
        check_integer(small * 10001);
    for (int i = 0; i < 64 * 1000; i++)
        check_integer(next_random() >> i % 64);
    check_integer(UINT64_MAX);
    check_integer(1ULL << 63);
}

static void reals_read_back_exactly(void **state)
{
    (void)state;
    for (int i = 0; i < 20000; i++) {
        uint64_t bits = next_random();
        double value = (double)(int32_t)bits / (i % 4 == 1 ? 1000 : 1e7);

        if (i % 2 == 0)
            memcpy(&value, &bits, sizeof value);
        if (!isfinite(value))
            continue;
        lap_out_real(&out, value, false);
        assert_true(strtod(taken(), NULL) == value);
    }
}

static void reals_are_short_and_look_like_reals(void **state)
{
    static const struct {
        double value;
        const char *text;
    } cases[] = {
        {0.1, "0.1"},    {-0.0, "-0.0"},          {3, "3.0"},   {0.000001, "0.000001"},
        {1e-7, "1e-07"}, {1e10, "10000000000.0"}, {NAN, "NaN"}, {-INFINITY, "-Infinity"},
    };

    (void)state;
    for (size_t i = 0; i < LAP_COUNT(cases); i++) {
        lap_out_real(&out, cases[i].value, false);
        assert_string_equal(taken(), cases[i].text);
    }
}

static void a_special_byte_is_escaped_wherever_it_stands(void **state)
{
    (void)state;
    for (int byte = 0; byte < 256; byte++)
        for (size_t step = 0; step < 400; step++) {
            size_t size = 1 + step % 70, at = next_random() % size;
            char text[70];
            bool plain = byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';

            memset(text, 'a', sizeof text);
            text[at] = (char)byte;
            lap_out_json(&out, text, size);
            assert_true(plain ? out.used == size + 2 : out.used > size + 2);
            assert_int_equal(taken()[1 + at], plain ? byte : '\\');
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_of_every_length_match_printf),
        cmocka_unit_test(reals_read_back_exactly),
        cmocka_unit_test(reals_are_short_and_look_like_reals),
        cmocka_unit_test(a_special_byte_is_escaped_wherever_it_stands),
    };

    if (lap_out_open(&out, -1, NULL) < 0)
        return 1;

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lap_out_close(&out);
    return failures;
}
