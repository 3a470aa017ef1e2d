#include "os/procfs.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cmocka.h>

static void a_name_cannot_pose_as_other_fields(void **state)
{
    static const char *const names[] = {"a) Z 7 (b", "x\nTgid:\t7", ") ", ""};
    struct lap_procfs_stat stat;
    char status[4096];

    (void)state;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        assert_int_equal(prctl(PR_SET_NAME, names[i]), 0);
        assert_true(lap_procfs_stat_of(getpid(), &stat));
        assert_string_equal(stat.comm, names[i]);
        assert_int_equal(stat.state, 'R');
        assert_int_equal(stat.parent, getppid());
        assert_true(lap_procfs_read(getpid(), "status", status, sizeof status));
        assert_int_equal(lap_procfs_number(status, "Tgid"), getpid());
    }
}

static void a_field_is_found_by_its_whole_name(void **state)
{
    const char *text = "PPid:\t1\nPid:\t2\nNSpid:\t30\t20\t10\nmodel name\t: x\nmodel\t\t: 85";

    (void)state;
    assert_int_equal(lap_procfs_number(text, "Pid"), 2);
    assert_int_equal(lap_procfs_number(text, "NSpid"), 10);
    assert_int_equal(lap_procfs_number(text, "model"), 85);
    assert_int_equal(lap_procfs_field(text, "pid").size, 0);
}

static void a_task_that_is_not_there_gives_nothing(void **state)
{
    struct lap_listing threads = {.fd = lap_procfs_open(-1, "task", O_RDONLY)};
    struct lap_procfs_stat stat;
    char text[8] = "stale";

    (void)state;
    assert_int_equal(lap_listing_next_id(&threads), 0);
    assert_false(lap_procfs_stat_of(-1, &stat));
    assert_false(lap_procfs_read(-1, "comm", text, sizeof text));
    assert_string_equal(text, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_cannot_pose_as_other_fields),
        cmocka_unit_test(a_field_is_found_by_its_whole_name),
        cmocka_unit_test(a_task_that_is_not_there_gives_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
