/*
 * Says of each new task, at once, whether it is a thread or a process.
 *
 *     cc births.c $(pkg-config --cflags --libs lastlap-kernel) -o births
 *     sudo ./births [PID]
 *
 * With a PID it follows that process and its descendants, until the process exits.
 */
#include <lastlap/kernel.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns whether the event is the exit of process `root`. */
static bool react(const struct lap_event *event, int root)
{
    const struct lap_task *self = lap_kernel_task(event, LAP_TASK_SELF);
    const struct lap_task *child = lap_kernel_task(event, LAP_TASK_CHILD);

    if (lap_event_kind_of(event) == LAP_EVENT_LOSS)
        puts("some events were lost");
    else if (child && child->kind == LAP_TASK_THREAD)
        printf("thread %d joins process %d\n", child->tid, child->tgid);
    else if (child)
        printf("process %d is a child of %d\n", child->tid, child->parent);
    return self && self->tid == root && self->state == LAP_TASK_EXITED;
}

int main(int argc, char **argv)
{
    struct lap_kernel_options options = {
        .size = sizeof options,
        .events = "task_newtask,sched_process_exit",
        .pid = argc > 1 ? atoi(argv[1]) : 0,
    };
    struct lap_reader *reader;
    struct lap_error error;
    int status = lap_kernel_open(&options, &reader, &error);
    bool done = false;

    if (status == 0) {
        puts(lap_kernel_notice(reader) ? lap_kernel_notice(reader) : "watching");
        fflush(stdout);
    }
    while (status == 0 && !done) {
        struct pollfd ready = {.fd = lap_kernel_fd(reader), .events = POLLIN};
        const struct lap_event *event;

        poll(&ready, 1, -1);
        while ((status = lap_reader_next(reader, &event, &error)) > 0)
            done |= react(event, options.pid);
        fflush(stdout);
    }
    if (status < 0)
        fprintf(stderr, "births: %s\n", error.message);
    lap_reader_close(reader);
    return status < 0;
}
