/*
 * Records one workload into three instances at once, and then empties them: one through the
 * library, one as the text of trace_pipe, and one into a trace.dat.
 *
 *     drain ROUND_TRIPS [FILE]
 *
 * Prints the number of events and the CPU seconds of the first two as JSON.
 */
#include <lastlap/kernel.h>

#include "capture/dat_write.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PLAYERS 2
#define BYTES_PER_TRIP 600
#define TRIPS_PER_BIRTH 100

static struct lap_error error;
static long round_trips;

static void check(long status)
{
    if (status < 0)
        errx(1, "%s", error.message);
}

static double cpu_seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *return_at_once(void *nothing)
{
    return nothing;
}

/* Two processes on one CPU pass a byte back and forth, and one starts a thread now and then. */
static void play(int cpu)
{
    int there[2], back[2];
    pthread_t thread;
    cpu_set_t one;
    char byte = 0;

    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
    if (pipe(there) < 0 || pipe(back) < 0)
        _exit(1);

    bool serves = fork() != 0;
    for (long trip = 0; trip < round_trips / PLAYERS; trip++) {
        if (serves ? write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1
                   : read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1)
            _exit(1);
        if (serves && trip % TRIPS_PER_BIRTH == 0 &&
            pthread_create(&thread, NULL, return_at_once, NULL) == 0)
            pthread_join(thread, NULL);
    }
    wait(NULL);
    _exit(0);
}

static pid_t start_players(const int gate[2])
{
    pid_t root = fork();
    char byte;

    if (root != 0)
        return root;
    close(gate[1]);
    if (read(gate[0], &byte, 1) != 1)
        _exit(1);
    for (int cpu = 0; cpu < PLAYERS; cpu++)
        if (fork() == 0)
            play(cpu);
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}

static void record(struct lap_instance *instance, const struct lap_kernel_options *options)
{
    bool all_switches;

    check(lap_instance_open(instance, options->buffer_size, &error));
    check(lap_instance_follow(instance, options->pid, &error));
    check(lap_instance_choose(instance, NULL, &all_switches, &error));
    check(lap_instance_write(instance, "tracing_on", "1", &error));
}

/* What a program that reacts to events would look at. */
static void drain_library(struct lap_reader *reader)
{
    const struct lap_event *event;
    long count = 0, known = 0;
    double start = cpu_seconds();
    int status;

    while ((status = lap_reader_next(reader, &event, &error)) > 0) {
        const struct lap_task *task = lap_kernel_task(event, LAP_TASK_SELF);

        if (!task)
            errx(1, "events were lost");
        known += task->tgid >= 0;
        count++;
    }
    check(status);
    printf("\"library\":{\"events\":%ld,\"with_tgid\":%ld,\"seconds\":%f}", count, known,
           cpu_seconds() - start);
}

/* The lines are only counted: parsing them would come on top. */
static void drain_text(const struct lap_instance *instance)
{
    static char text[1 << 16];
    int fd = openat(instance->folder, "trace_pipe", O_RDONLY | O_NONBLOCK);
    double start = cpu_seconds();
    long count = 0;

    for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;)
        for (char *at = text; (at = memchr(at, '\n', (size_t)(text + size - at))); at++)
            count++;
    printf("\"text\":{\"events\":%ld,\"seconds\":%f}", count, cpu_seconds() - start);
    close(fd);
}

static void drain_to_file(const struct lap_instance *instance, const char *path)
{
    struct lap_dat_pages *cpus = calloc(instance->cpus.count, sizeof *cpus);
    size_t size = instance->page_size;
    lap_fact_list no_facts = {0};

    for (size_t i = 0; cpus && i < instance->cpus.count; i++) {
        cpus[i].cpu = instance->cpus.items[i].number;
        while (LAP_VEC_RESERVE(&cpus[i].bytes, cpus[i].bytes.count + size) &&
               lap_instance_take_page(instance, &instance->cpus.items[i],
                                      cpus[i].bytes.items + cpus[i].bytes.count, NULL) > 0)
            cpus[i].bytes.count += size;
    }

    struct lap_dat_contents contents = {
        .header_page = instance->header_page,
        .header_event = instance->header_event,
        .page_size = size,
        .events = instance->events.items,
        .event_count = instance->events.count,
        .cpus = cpus,
        .cpu_count = cpus ? instance->cpus.count : 0,
        .facts = &no_facts,
    };
    check(lap_dat_write(path, &contents, &error));
}

int main(int argc, char **argv)
{
    struct lap_instance text = {0}, file = {0};
    struct lap_reader *reader;
    int gate[2];

    if (argc < 2 || (round_trips = atol(argv[1])) <= 0 || pipe(gate) < 0)
        errx(2, "usage: drain ROUND_TRIPS [FILE]");

    struct lap_kernel_options options = {
        .size = sizeof options,
        .buffer_size = (uint64_t)round_trips / PLAYERS * BYTES_PER_TRIP,
        .pid = start_players(gate),
    };
    check(lap_kernel_open(&options, &reader, &error));
    record(&text, &options);
    if (argc > 2)
        record(&file, &options);
    if (write(gate[1], "", 1) != 1 || waitpid(options.pid, NULL, 0) < 0)
        err(1, "cannot run the workload");
    check(lap_kernel_stop(reader, &error));

    putchar('{');
    drain_library(reader);
    putchar(',');
    drain_text(&text);
    puts("}");
    if (argc > 2)
        drain_to_file(&file, argv[2]);
    lap_reader_close(reader);
    lap_instance_close(&text);
    lap_instance_close(&file);
    return 0;
}
