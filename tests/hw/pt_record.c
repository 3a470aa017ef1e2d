/*
 * Makes real Intel PT without the hardware.
 *
 *     pt_record [-s] [-q QUANTUM] [-p PSB_PERIOD] [-t FIRST_TSC] [-o STEP] FOLDER COMMAND...
 *
 * It single-steps the command (with -s, from when that raises SIGSTOP) and replays the steps on two
 * imagined CPUs, between which the threads migrate after each quantum. With -t 0 there are no
 * timestamps, and with -o each thread's trace overflows once. FOLDER gets:
 *
 *     steps-TID       the address, CPU and TSC of each instruction that ran, as three u64
 *     thread-TID.pt   each thread's own trace
 *     cpu-N.pt        each CPU's, which starts anew at every switch, as when perf follows a task
 *     shared-N.pt     the same without a PSB at the switches, as when it traces the whole system
 *     schedule        lines of: CPU, thread, TSC in, TSC out, the end in cpu-N.pt
 *     maps, vdso      the address space
 */
#include "hw/pt_writer.h"
#include "hw/stepper.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define CPUS 2
#define TICKS_PER_STEP 3
#define TICKS_PER_SWITCH 1000
#define DROPPED_STEPS 100

static struct {
    bool from_stop;
    size_t quantum, psb_period, overflow_at;
    uint64_t first_tsc;
} options = {.quantum = 1000, .first_tsc = UINT64_C(0x123456789ab)};

struct cpu {
    struct pt_writer own, shared;
    uint64_t tsc;
};

struct replayed_thread {
    const struct stepped_thread *stepped;
    struct pt_writer writer;
    FILE *truth;
    size_t position;
    uint64_t tsc;
    bool overflowed;
};

static FILE *create(const char *pattern, int number)
{
    char name[64];

    snprintf(name, sizeof name, pattern, number);

    FILE *file = fopen(name, "w");
    if (!file)
        err(1, "%s", name);
    return file;
}

static void write_bytes(struct pt_writer *writer, const uint8_t *bytes, size_t size)
{
    fwrite(bytes, 1, size, writer->context);
}

static struct pt_writer writer_to(const char *pattern, int number)
{
    return (struct pt_writer){write_bytes, create(pattern, number), options.psb_period};
}

/* A decoder cannot know what ran after the last packet, so the overflow comes right after one. */
static bool overflows_now(const struct replayed_thread *thread, const struct stepped *step)
{
    return options.overflow_at && !thread->overflowed && thread->position > options.overflow_at &&
           step->instruction.branch == LAP_BRANCH_CONDITIONAL && !step->interrupted &&
           thread->position + DROPPED_STEPS < thread->stepped->steps.count;
}

static void replay_step(struct replayed_thread *thread, struct cpu *cpu, unsigned cpu_number)
{
    const struct stepped *steps = thread->stepped->steps.items, *step = &steps[thread->position++];
    struct pt_writer *writers[] = {&thread->writer, &cpu->own, &cpu->shared};
    bool overflows = overflows_now(thread, step);

    cpu->tsc += TICKS_PER_STEP;
    thread->overflowed |= overflows;
    thread->position += overflows ? DROPPED_STEPS : 0;
    for (size_t i = 0; i < 3; i++) {
        writers[i]->tsc = options.first_tsc ? cpu->tsc : 0;
        if (step->interrupted)
            pt_writer_interrupt(writers[i], step->address);
        else
            pt_writer_step(writers[i], step->address, &step->instruction, step->next);
        if (overflows)
            pt_writer_overflow(writers[i], steps[thread->position].address);
    }
    if (!step->interrupted)
        fwrite((uint64_t[]){step->address, cpu_number, cpu->tsc}, 8, 3, thread->truth);
}

static void replay_quantum(struct replayed_thread *thread, struct cpu *cpu, unsigned cpu_number,
                           FILE *schedule)
{
    const struct stepped_thread *stepped = thread->stepped;
    uint64_t start = (cpu->tsc > thread->tsc ? cpu->tsc : thread->tsc) + TICKS_PER_SWITCH;

    cpu->tsc = start + TICKS_PER_SWITCH;
    for (size_t i = 0; i < options.quantum && thread->position < stepped->steps.count; i++)
        replay_step(thread, cpu, cpu_number);

    bool done = thread->position == stepped->steps.count;
    uint64_t next = done ? stepped->steps.items[thread->position - 1].next
                         : stepped->steps.items[thread->position].address;
    pt_writer_switch_out(&cpu->own, next);
    pt_writer_interrupt(&cpu->shared, next);
    if (done)
        pt_writer_interrupt(&thread->writer, next);
    thread->tsc = cpu->tsc += TICKS_PER_SWITCH;
    fprintf(schedule, "%u %d %" PRIu64 " %" PRIu64 " %ld\n", cpu_number, stepped->tid, start,
            cpu->tsc, ftell(cpu->own.context));
}

static void replay(const struct stepped_run *run)
{
    struct replayed_thread *threads = calloc(run->threads.count, sizeof *threads);
    FILE *schedule = create("schedule", 0);
    struct cpu cpus[CPUS];

    if (!threads)
        errx(1, "out of memory");
    for (int i = 0; i < CPUS; i++)
        cpus[i] = (struct cpu){writer_to("cpu-%d.pt", i), writer_to("shared-%d.pt", i),
                               options.first_tsc};
    for (size_t i = 0; i < run->threads.count; i++) {
        pid_t tid = run->threads.items[i]->tid;

        threads[i] = (struct replayed_thread){run->threads.items[i], writer_to("thread-%d.pt", tid),
                                              create("steps-%d", tid)};
    }
    for (size_t round = 0, running = 1; running; round++) {
        running = 0;
        for (size_t i = 0; i < run->threads.count; i++) {
            unsigned cpu = (round + i) % CPUS;

            if (threads[i].position == threads[i].stepped->steps.count)
                continue;
            replay_quantum(&threads[i], &cpus[cpu], cpu, schedule);
            running++;
        }
    }
    free(threads);
}

int main(int argc, char **argv)
{
    static struct stepped_run run;

    for (int option; (option = getopt(argc, argv, "+sq:p:t:o:")) != -1;) {
        uint64_t value = optarg ? strtoull(optarg, NULL, 0) : 0;

        if (option == 's')
            options.from_stop = true;
        else if (option == 'q')
            options.quantum = value;
        else if (option == 'p')
            options.psb_period = value;
        else if (option == 't')
            options.first_tsc = value;
        else if (option == 'o')
            options.overflow_at = value;
        else
            return 2;
    }
    if (argc - optind < 2 || !options.quantum)
        errx(2, "usage: pt_record [-s] [-q N] [-p BYTES] [-t TSC] [-o STEP] FOLDER COMMAND...");
    step_program(argv + optind + 1, options.from_stop, &run);
    if (chdir(argv[optind]) < 0)
        err(1, "%s", argv[optind]);
    replay(&run);
    fputs(run.maps, create("maps", 0));
    fwrite(run.vdso, 1, run.vdso_size, create("vdso", 0));
    if (fflush(NULL) != 0)
        err(1, "cannot write");
    return 0;
}
