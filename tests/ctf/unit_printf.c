/* Formats that no compiler would let through, as a damaged or crafted dump may hold them. */
#include "ctf/printf.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct lap_field_class integer = {.type = LAP_TYPE_INT};
static const struct lap_field_class real = {.type = LAP_TYPE_FLOAT};
static const struct lap_field_class string = {.type = LAP_TYPE_STRING};

static const struct lap_field arguments[] = {
    {&integer, .sint = -7},
    {&string, .text = "textual", .count = 4},
    {&real, .real = 2.5},
    {&integer, .sint = INT32_MIN},
};

static size_t check(const char *format, const char *expected, bool whole)
{
    struct lap_out out;

    assert_int_equal(lap_out_open(&out, -1, NULL), 0);
    assert_int_equal(lap_ctf_printf(&out, format, (struct lap_fields){arguments, 4}), whole);

    size_t size = out.used;
    lap_out_char(&out, '\0');
    if (expected)
        assert_string_equal(out.data, expected);
    lap_out_close(&out);
    return size;
}

static void an_argument_of_the_wrong_type_is_shown_as_it_is(void **state)
{
    (void)state;
    check("%s %d %x", "-7 text 2.5", true);
    check("%f %p %s", "-7 text 2.5", true);
}

static void what_cannot_be_converted_stays_as_written(void **state)
{
    (void)state;
    check("%y %m %9$d 100%", "%y %m %9$d 100%", true);
    check("%d%s%g%d %-5d %", "-7text2.5-2147483648 %-5d %", true);
}

static void percent_n_takes_its_argument_and_writes_nothing(void **state)
{
    (void)state;
    check("a%nb%s", "abtext", true);
}

static void arguments_may_be_numbered(void **state)
{
    (void)state;
    check("%3$.1f %2$*1$s| %1$hhu", "2.5 text   | 249", true);
}

static void widths_and_messages_are_bounded(void **state)
{
    char many[8 * 100 + 1] = "";

    (void)state;
    assert_int_equal(check("%99999999999999999999d", NULL, false), CTF_MAX_WIDTH);
    assert_int_equal(check("%1$*4$d", NULL, false), CTF_MAX_WIDTH);
    assert_int_equal(check("%3$.999999f", NULL, false), CTF_MAX_WIDTH + 2);
    for (char *at = many; at < many + sizeof many - 1;)
        at = stpcpy(at, "%1$1000d");
    assert_int_equal(check(many, NULL, false), CTF_MAX_MESSAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_argument_of_the_wrong_type_is_shown_as_it_is),
        cmocka_unit_test(what_cannot_be_converted_stays_as_written),
        cmocka_unit_test(percent_n_takes_its_argument_and_writes_nothing),
        cmocka_unit_test(arguments_may_be_numbered),
        cmocka_unit_test(widths_and_messages_are_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
