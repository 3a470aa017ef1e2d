/* <lastlap/read.h>, on a trace that is written here. */
#include <lastlap/read.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static const char metadata[] =
    "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };"
    "typealias integer { size = 8; } := u8; clock { name = c; offset_s = 2; };"
    "stream { event.header := struct { u8 timestamp; };"
    "         event.context := struct { u8 vtid; u8 level; }; };"
    "event { name = e; fields := struct { integer { size = 8; signed = true; } low;"
    "    integer { size = 64; } high; string text; enum : u8 { off, on } state;"
    "    struct { u8 ports[2]; } peer; }; };";
static const char stream[] = "\5\11\3"
                             "\xfe\xff\xff\xff\xff\xff\xff\xff\xff"
                             "hi\0\1\120\121"
                             "\6";

static char folder[] = "/tmp/lastlap-reader-XXXXXX";

static int write_file(const char *name, const char *bytes, size_t size)
{
    FILE *file = fopen(name, "w");

    return !file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0;
}

static int make_trace(void **state)
{
    (void)state;
    return !mkdtemp(folder) || chdir(folder) < 0 ||
           write_file("metadata", metadata, sizeof metadata - 1) ||
           write_file("stream", stream, sizeof stream - 1);
}

static int remove_trace(void **state)
{
    (void)state;
    return chdir(folder) < 0 || unlink("metadata") < 0 || unlink("stream") < 0 || rmdir(folder) < 0;
}

static struct lap_reader *open_at_first(const struct lap_event **event)
{
    struct lap_reader *reader;

    assert_int_equal(lap_reader_open(folder, &reader, NULL), 0);
    assert_int_equal(lap_reader_next(reader, event, NULL), 1);
    return reader;
}

static void an_event_tells_what_is_known_of_it(void **state)
{
    const struct lap_event *event;
    struct lap_reader *reader = open_at_first(&event);
    int64_t ns;

    (void)state;
    assert_string_equal(lap_event_name(event), "e");
    assert_string_equal(lap_event_path(event), folder);
    assert_true(lap_event_time(event, &ns) && ns == 5);
    assert_true(lap_event_wall_time(event, &ns) && ns == 2000000005);
    assert_int_equal(lap_event_tid(event), 9);
    assert_true(lap_event_pid(event) == -1 && lap_event_cpu(event) == -1);
    assert_null(lap_event_comm(event));
    assert_string_equal(lap_field_name(lap_event_field_at(event, LAP_SECTION_CONTEXT, 0)), "level");
    assert_null(lap_event_field_at(event, LAP_SECTION_FIELDS, 5));
    lap_reader_close(reader);
}

static void a_value_is_given_only_as_a_type_that_holds_it(void **state)
{
    const struct lap_event *event;
    struct lap_reader *reader = open_at_first(&event);
    const struct lap_field *low = lap_event_field(event, "low");
    const struct lap_field *high = lap_event_field(event, "high");
    const struct lap_field *text = lap_event_field(event, "text");
    uint64_t uint;
    int64_t sint;
    double real;
    size_t size;

    (void)state;
    assert_true(lap_field_int(low, &sint) && sint == -2 && !lap_field_uint(low, &uint));
    assert_true(lap_field_uint(high, &uint) && uint == UINT64_MAX && !lap_field_int(high, &sint));
    assert_true(lap_field_float(low, &real) && real == -2 && !lap_field_float(text, &real));
    assert_memory_equal(lap_field_string(text, &size), "hi", 2);
    assert_int_equal(size, 2);
    assert_true(!lap_field_bytes(text, &size) && size == 0);
    assert_true(!lap_field_reference(text) && !lap_field_backtrace(text, &size));
    assert_string_equal(lap_field_label(lap_event_field(event, "state")), "on");
    lap_reader_close(reader);
}

static void paths_and_chains_reach_nested_fields_or_null(void **state)
{
    static const char *const absent[] = {"", "pee", "peer.", "peer.ports.2", "low.0", "peer.0"};
    const struct lap_event *event;
    struct lap_reader *reader = open_at_first(&event);
    const struct lap_field *ports = lap_field_member(lap_event_field(event, "peer"), "ports");
    uint64_t port;

    (void)state;
    assert_int_equal(lap_field_count(ports), 2);
    assert_ptr_equal(lap_event_field(event, "peer.ports.1"), lap_field_at(ports, 1));
    assert_true(lap_field_uint(lap_field_at(ports, 1), &port) && port == 81);
    for (size_t i = 0; i < sizeof absent / sizeof *absent; i++)
        assert_null(lap_event_field(event, absent[i]));
    assert_int_equal(lap_field_type(lap_field_member(lap_field_at(NULL, 0), "x")), LAP_TYPE_NULL);
    assert_true(!lap_field_label(NULL) && !lap_field_is_cut(NULL) && !lap_field_name(NULL));
    lap_reader_close(reader);
}

static void damage_is_counted_with_its_place_even_after_a_chdir(void **state)
{
    const struct lap_event *event;
    struct lap_reader *reader;
    struct lap_error damage;

    (void)state;
    assert_int_equal(lap_reader_open(".", &reader, NULL), 0);
    assert_int_equal(chdir("/"), 0);
    assert_int_equal(lap_reader_next(reader, &event, NULL), 1);
    assert_int_equal(lap_reader_damage(reader, NULL), 0);
    assert_int_equal(lap_reader_next(reader, &event, NULL), 0);
    assert_int_equal(lap_reader_next(reader, &event, NULL), 0);
    assert_int_equal(lap_reader_damage(reader, &damage), 1);
    assert_string_equal(damage.path, "./stream");
    assert_int_equal(damage.offset, sizeof stream - 2);
    lap_reader_close(reader);
}

static void wrong_calls_fail_and_leave_no_reader(void **state)
{
    struct {
        struct lap_reader_options known;
        long later;
    } options = {.later = 1};
    const char *path = folder;
    struct lap_reader *reader;
    struct lap_error err;

    (void)state;
    assert_int_equal(lap_reader_open(NULL, &reader, &err), LAP_BAD_ARGUMENT);
    assert_int_equal(lap_reader_open_all(&path, 1, &options.known, &reader, NULL),
                     LAP_BAD_ARGUMENT);
    options.known.size = sizeof options;
    assert_int_equal(lap_reader_open_all(&path, 1, &options.known, &reader, NULL), LAP_UNSUPPORTED);
    assert_int_equal(lap_reader_open("/dev/null/none", &reader, &err), LAP_SYSTEM);
    assert_string_equal(err.path, "/dev/null/none");
    assert_null(reader);
    lap_reader_close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_event_tells_what_is_known_of_it),
        cmocka_unit_test(a_value_is_given_only_as_a_type_that_holds_it),
        cmocka_unit_test(paths_and_chains_reach_nested_fields_or_null),
        cmocka_unit_test(damage_is_counted_with_its_place_even_after_a_chdir),
        cmocka_unit_test(wrong_calls_fail_and_leave_no_reader),
    };

    return cmocka_run_group_tests(tests, make_trace, remove_trace);
}
