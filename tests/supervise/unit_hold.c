/* The clock stands still here, so a hold that waits for its deadline never returns. */
#include "os/threads.h"
#include "supervise/hold.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

int stopped_clock(clockid_t clock, struct timespec *now) __asm__("__wrap_clock_gettime");

int stopped_clock(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){.tv_sec = 1};
    return 0;
}

static pid_t start_sleeper(void)
{
    pid_t pid = fork();

    if (pid < 0)
        abort();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;)
            pause();
    }
    return pid;
}

static void end(pid_t pid)
{
    int status;

    kill(pid, SIGKILL);
    while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status))
        continue;
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void hold_beside_a_sleeper(pid_t other)
{
    struct lap_proc_task tasks[] = {{.id = other}, {.id = start_sleeper()}};
    int calls = 0;

    lap_hold_tasks(&(lap_task_list){.items = tasks, .count = 2}, count_call, &calls);
    end(tasks[0].id);
    end(tasks[1].id);
    assert_int_equal(calls, 1);
    assert_int_equal(tasks[0].thread.known, 0);
    assert_int_equal(tasks[1].thread.known, lap_arch_all_registers(LAP_NATIVE));
}

static void a_task_that_has_exited_is_not_waited_for(void **state)
{
    pid_t zombie = start_sleeper();
    siginfo_t info;

    (void)state;
    kill(zombie, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)zombie, &info, WEXITED | WNOWAIT), 0);
    hold_beside_a_sleeper(zombie);
}

static void a_task_that_has_another_tracer_is_not_waited_for(void **state)
{
    pid_t traced = start_sleeper();

    (void)state;
    assert_true(lap_thread_interrupt(traced, &(struct lap_interruption){0}));
    hold_beside_a_sleeper(traced);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_that_has_exited_is_not_waited_for),
        cmocka_unit_test(a_task_that_has_another_tracer_is_not_waited_for),
    };
    pid_t trial = start_sleeper();
    bool may_trace = lap_thread_interrupt(trial, &(struct lap_interruption){0});

    end(trial);
    if (!may_trace) {
        puts("this machine does not allow ptrace");
        return 77;
    }
    alarm(100);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
