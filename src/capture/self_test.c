#include "capture/self_test.h"

#include "arch/arch.h"
#include "capture/perf/snapshot.h"
#include "hw/hw.h"
#include "hw/reader.h"

#include <elf.h>
#include <glob.h>
#include <inttypes.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#define ROUNDS 8
#define TURNS 24
#define MAX_STEPS 1000000

/* The known code has a section of its own, and only that is compared. */
#define KNOWN __attribute__((section("lap_known_code"), noinline))
extern const char known_start[] __asm__("__start_lap_known_code");
extern const char known_end[] __asm__("__stop_lap_known_code");

static bool is_known(uint64_t address)
{
    return address >= (uintptr_t)known_start && address < (uintptr_t)known_end;
}

KNOWN static uint32_t scramble(uint32_t state)
{
    return state * 1664525 + 1013904223;
}

KNOWN static uint32_t rotate(uint32_t state)
{
    return state << 13 | state >> 19;
}

/* Conditional branches, direct and indirect calls, and returns, in an order that `state` decides.
 */
KNOWN static uint32_t wander(uint32_t state)
{
    static uint32_t (*const volatile moves[])(uint32_t) = {scramble, rotate};

    for (volatile int turn = 0; turn < TURNS; turn++) {
        state = scramble(state);
        if (state >> 31)
            state = moves[state >> 30 & 1](state);
    }
    return state;
}

/* The rounds spread over the CPUs that the child may use, and the two children are out of step. */
static void move_on(const cpu_set_t *allowed, unsigned round, unsigned number)
{
    unsigned count = (unsigned)CPU_COUNT(allowed);
    unsigned skip = (round * LAP_MAX(count / ROUNDS, 1) + number) % count, cpu = 0;
    cpu_set_t one;

    while (!CPU_ISSET(cpu, allowed) || skip--)
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* It stops before and after. The call through a pointer puts an address into the trace. */
static _Noreturn void run_child(unsigned number, bool moves)
{
    uint32_t (*volatile function)(uint32_t) = wander;
    uint32_t state = number;
    cpu_set_t allowed;

    moves = moves && sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && kill(getpid(), SIGSTOP) == 0) {
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (moves)
                move_on(&allowed, round, number);
            state = function(state);
        }
        kill(getpid(), SIGSTOP);
    }
    _exit(1);
}

/* The signal that stopped it, or 0 if it has ended. */
static int wait_for_stop(pid_t *pid)
{
    int status;

    if (waitpid(*pid, &status, 0) == *pid && WIFSTOPPED(status))
        return WSTOPSIG(status);
    *pid = 0;
    return 0;
}

static void end_child(pid_t *pid)
{
    if (*pid > 0 && kill(*pid, SIGKILL) == 0)
        while (wait_for_stop(pid))
            continue;
}

static int start_child(pid_t *pid, unsigned number, bool moves, struct lap_error *err)
{
    if ((*pid = fork()) == 0)
        run_child(number, moves);
    if (*pid < 0)
        return lap_fail_errno(err, NULL, "cannot fork");
    return wait_for_stop(pid) == SIGSTOP ? 0
                                         : lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                                                    "the test needs ptrace, which is denied");
}

static uint64_t program_counter(pid_t pid)
{
    uint64_t words[LAP_MAX_REGISTERS] = {0};
    struct iovec vector = {words, LAP_NATIVE->prstatus_words * sizeof *words};

    ptrace(PTRACE_GETREGSET, pid, (void *)NT_PRSTATUS, &vector);
    return words[LAP_NATIVE->registers[LAP_NATIVE->pc].prstatus];
}

static int step_through(struct lap_self_test_child *child, unsigned number, struct lap_error *err)
{
    LAP_SCOPED(end_child) pid_t pid = 0;
    int status = start_child(&pid, number, false, err), stop = SIGTRAP;

    for (unsigned steps = 0; status == 0 && stop == SIGTRAP && steps < MAX_STEPS; steps++) {
        uint64_t address = program_counter(pid);

        if (is_known(address) && !LAP_VEC_PUSH(&child->stepped, address))
            return lap_fail_memory(err);
        stop = ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL) == 0 ? wait_for_stop(&pid) : 0;
    }
    if (status == 0 && (stop != SIGSTOP || !child->stepped.count))
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "a test child cannot be single-stepped");
    return status;
}

/* The children are forks, so they have this process's code. */
static int add_code(struct dl_phdr_info *module, size_t size, void *context)
{
    struct lap_self_test *test = context;
    LAP_AUTO_FREE char *path =
        realpath(*module->dlpi_name ? module->dlpi_name : "/proc/self/exe", NULL);

    (void)size;
    for (size_t i = 0; path && i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        for (size_t number = 0; number < LAP_SELF_TEST_CHILDREN; number++) {
            struct lap_hw_mapping mapping = {
                .pid = test->children[number].pid,
                .start = module->dlpi_addr + segment->p_vaddr,
                .size = segment->p_memsz,
                .offset = segment->p_offset,
                .path = lap_pool_string(&test->recording.pool, path),
            };

            if (!mapping.path || !LAP_VEC_PUSH(&test->recording.mappings, mapping))
                return LAP_NO_MEMORY;
        }
    }
    return 0;
}

static int trace_children(struct lap_self_test *test, struct lap_collector *collector, pid_t *pids,
                          struct lap_error *err)
{
    const lap_id_list threads = {pids, LAP_SELF_TEST_CHILDREN};

    collector->pid = getpid();
    lap_collector_pause(collector, true);

    int status = lap_collector_start_process(collector, &test->request, &(lap_id_list){0}, err);
    for (unsigned i = 0; status == 0 && i < threads.count; i++) {
        if ((status = start_child(&pids[i], i, true, err)) == 0)
            status = lap_collector_thread_began(collector, pids[i], err);
        test->children[i].pid = pids[i];
    }
    if (status < 0)
        return status;
    lap_collector_resume(collector);
    LAP_VEC_FOR (pid, &threads)
        ptrace(PTRACE_CONT, *pid, NULL, NULL);
    LAP_VEC_FOR (pid, &threads)
        if (wait_for_stop(pid) != SIGSTOP)
            return lap_fail(err, LAP_SYSTEM, LAP_NO_OFFSET, "a test child did not run to its end");
    lap_collector_pause(collector, true);
    return lap_collector_snapshot(collector, &threads, &test->recording, err);
}

int lap_self_test_record(struct lap_self_test *test, struct lap_collector *collector,
                         const struct lap_hw_capture_options *options, struct lap_error *err)
{
    pid_t pids[LAP_SELF_TEST_CHILDREN] = {0};
    int status = 0;

    signal(SIGCHLD, SIG_DFL);
    test->request = lap_hw_capture_request(options, &collector->pmu);
    test->request.from_exec = false;
    for (unsigned i = 0; status == 0 && i < LAP_SELF_TEST_CHILDREN; i++)
        status = step_through(&test->children[i], i, err);
    if (status == 0)
        status = trace_children(test, collector, pids, err);
    test->failed_starts = collector->failed_starts;
    lap_collector_stop(collector);
    for (size_t i = 0; i < LAP_SELF_TEST_CHILDREN; i++)
        end_child(&pids[i]);
    return status == 0 && dl_iterate_phdr(add_code, test) < 0 ? lap_fail_memory(err) : status;
}

struct decoding {
    struct lap_hw_recording recording;
    struct lap_hw_plan plan;
    struct lap_hw_sites sites;
    struct lap_hw_reader reader;
};

static void decoding_free(struct decoding *decoding)
{
    lap_hw_reader_free(&decoding->reader);
    lap_hw_sites_free(&decoding->sites);
    lap_hw_image_close(decoding->sites.image);
    lap_hw_plan_free(&decoding->plan);
    lap_hw_recording_free(&decoding->recording);
}

static int compare_child(const struct lap_self_test_child *child, struct decoding *decoding,
                         struct lap_error *err)
{
    const char *gap = "there is none";
    size_t count = 0;

    lap_hw_reader_start(&decoding->reader, NULL, 0);
    LAP_VEC_FOR (thread, &decoding->plan.threads)
        if (thread->tid == child->pid)
            lap_hw_reader_start(&decoding->reader, thread->stretches, thread->stretch_count);
    for (const struct lap_hw_step *step; (step = lap_hw_reader_next(&decoding->reader));) {
        uint64_t address = step->address;

        if (step->kind == LAP_STEP_GAP)
            gap = lap_hw_gap_reason(step->gap);
        for (uint32_t i = 0; step->kind == LAP_STEP_RUN && i < step->count && is_known(address);
             i++) {
            if (count == child->stepped.count || child->stepped.items[count] != address)
                return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                                "instruction %zu of thread %d was not at 0x%" PRIx64
                                ", as its trace says (the last gap: %s)",
                                count + 1, child->pid, address, gap);
            count++;
            address += step->sizes ? step->sizes[i] : 4;
        }
    }
    if (count < child->stepped.count)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "the trace of thread %d has %zu of its %zu instructions (the last gap: %s)",
                        child->pid, count, child->stepped.count, gap);
    return 0;
}

int lap_self_test_compare(const struct lap_self_test *test, const char *path,
                          struct lap_problems *problems, struct lap_error *err)
{
    LAP_SCOPED(decoding_free) struct decoding decoding = {0};
    struct lap_hw_recording *recording = &decoding.recording;

    if (test->failed_starts)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, LAP_HW_FAILED_START);
    decoding.reader = (struct lap_hw_reader){&decoding.plan, &decoding.sites};

    int status = lap_hw_recording_open(path, "the test's trace", problems, recording, err);
    if (status == 0)
        status = lap_hw_image_open(recording, NULL, problems, &decoding.sites.image, err);
    if (status == 0)
        status = lap_hw_plan_make(recording, problems, &decoding.plan, err);
    for (size_t i = 0; status == 0 && i < LAP_SELF_TEST_CHILDREN; i++)
        status = compare_child(&test->children[i], &decoding, err);
    return status;
}

void lap_self_test_describe_machine(const struct lap_pmu *pmu, struct lap_out *out)
{
    static const char *const folders[] = {"", "/format", "/caps", "/sinks"};
    struct utsname system;
    char text[4096];

    if (uname(&system) == 0)
        lap_out_format(out, "kernel: %s %s %s\n", system.release, system.version, system.machine);
    lap_machine_read(text, sizeof text, "/proc/sys/kernel/perf_event_paranoid");
    lap_out_format(out, "perf_event_paranoid: %s\nunit: %s%s\n", text, pmu->name,
                   pmu->shares_sink ? ", with a shared sink" : "");
    for (size_t i = 0; i < LAP_COUNT(folders); i++) {
        glob_t files = {0};

        snprintf(text, sizeof text, LAP_PMU_DEVICES "/%s%s/*", pmu->name, folders[i]);
        glob(text, 0, NULL, &files);
        for (size_t file = 0; file < files.gl_pathc; file++)
            if (lap_machine_read(text, sizeof text, "%s", files.gl_pathv[file]))
                lap_out_format(out, "%s: %s\n", files.gl_pathv[file], text);
        globfree(&files);
    }

    /* A blank line ends the first CPU's part. */
    lap_machine_read(text, sizeof text, "/proc/cpuinfo");
    const char *end = strstr(text, "\n\n");
    lap_out_bytes(out, text, end ? (size_t)(end - text) : strlen(text));
    lap_out_char(out, '\n');
}

void lap_self_test_free(struct lap_self_test *test)
{
    for (size_t i = 0; i < LAP_SELF_TEST_CHILDREN; i++)
        LAP_VEC_FREE(&test->children[i].stepped);
    lap_hw_recording_free(&test->recording);
}
