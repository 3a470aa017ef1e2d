#include "hw/stepper.h"

#include "base/map.h"
#include "hw/pt_writer.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

struct tracee {
    struct stepped_thread thread;
    struct stepped about_to_run;
    bool started;
};

struct stepper {
    struct stepped_run *run;
    struct lap_map tracees, instructions;
    int memory;
};

static void *checked(void *pointer)
{
    if (!pointer)
        errx(1, "out of memory");
    return pointer;
}

static struct tracee *tracee_of(struct stepper *stepper, pid_t tid)
{
    struct tracee *tracee = lap_map_get(&stepper->tracees, (uint64_t)tid);

    if (tracee)
        return tracee;
    tracee = checked(calloc(1, sizeof *tracee));
    tracee->thread.tid = tid;
    if (!lap_map_put(&stepper->tracees, (uint64_t)tid, tracee) ||
        !LAP_VEC_PUSH(&stepper->run->threads, &tracee->thread))
        checked(NULL);
    return tracee;
}

static struct lap_x86_instruction instruction_at(struct stepper *stepper, uint64_t address)
{
    struct lap_x86_instruction *instruction = lap_map_get(&stepper->instructions, address);
    uint8_t code[15];

    if (instruction)
        return *instruction;

    ssize_t size = pread(stepper->memory, code, sizeof code, (off_t)address);
    if (size <= 0)
        return (struct lap_x86_instruction){0}; /* A wild jump; the fault follows. */
    instruction = checked(malloc(sizeof *instruction));
    *instruction = pt_classify(address, code, (size_t)size);
    if (!lap_map_put(&stepper->instructions, address, instruction))
        checked(NULL);
    return *instruction;
}

static void note(struct tracee *tracee, uint64_t next, bool interrupted)
{
    struct stepped step = tracee->about_to_run;

    step.next = next;
    step.interrupted = interrupted;
    if (tracee->started && !LAP_VEC_PUSH(&tracee->thread.steps, step))
        checked(NULL);
}

static void meet_trap(struct stepper *stepper, struct tracee *tracee)
{
    pid_t tid = tracee->thread.tid;
    siginfo_t why = {0};

    errno = 0;
    uint64_t address =
        (uint64_t)ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user_regs_struct, rip), NULL);
    if (errno || ptrace(PTRACE_GETSIGINFO, tid, NULL, &why) < 0)
        return; /* Another thread has ended the process. */

    /* The trap at a signal handler's entry has this code. Each round of a `rep` traps too. */
    bool enters_handler = why.si_code == SIGTRAP;
    bool repeats = address == tracee->about_to_run.address &&
                   tracee->about_to_run.instruction.branch == LAP_BRANCH_NONE;
    if (enters_handler || !repeats)
        note(tracee, address, enters_handler);
    tracee->about_to_run = (struct stepped){address, 0, instruction_at(stepper, address)};
    tracee->started = true;
}

static void save_address_space(struct stepper *stepper, pid_t tid)
{
    struct stepped_run *run = stepper->run;
    char path[64], *maps = NULL;
    size_t capacity = 0;
    uint64_t start, end;

    snprintf(path, sizeof path, "/proc/%d/maps", tid);

    FILE *file = fopen(path, "r");
    if (!file || getdelim(&maps, &capacity, '\0', file) < 0)
        err(1, "%s", path);
    fclose(file);
    free(run->maps);
    run->maps = maps;

    const char *line = strstr(maps, "[vdso]");
    while (line && line > maps && line[-1] != '\n')
        line--;
    if (!line || run->vdso)
        return;
    start = strtoull(line, NULL, 16);
    end = strtoull(strchr(line, '-') + 1, NULL, 16);
    run->vdso = checked(malloc(run->vdso_size = end - start));
    if (pread(stepper->memory, run->vdso, run->vdso_size, (off_t)start) < 0)
        err(1, "cannot read the vDSO");
}

/* Returns the signal to pass on. */
static int meet_stop(struct stepper *stepper, pid_t tid, int status)
{
    struct tracee *tracee = tracee_of(stepper, tid);

    if (status >> 16 == PTRACE_EVENT_EXIT) {
        note(tracee, 0, tracee->about_to_run.instruction.branch != LAP_BRANCH_FAR);
        save_address_space(stepper, tid);
    } else if (status >> 16 == 0) {
        if (tracee->started && WSTOPSIG(status) != SIGTRAP)
            return WSTOPSIG(status);
        meet_trap(stepper, tracee);
    }
    return 0;
}

static pid_t launch(char **command, bool from_stop, int *status)
{
    pid_t pid = fork();

    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    if (pid < 0 || waitpid(pid, status, 0) < 0 ||
        ptrace(PTRACE_SETOPTIONS, pid, NULL,
               PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL) < 0)
        err(1, "cannot trace %s", command[0]);
    if (from_stop && (ptrace(PTRACE_CONT, pid, NULL, NULL) < 0 || waitpid(pid, status, 0) < 0 ||
                      !WIFSTOPPED(*status) || WSTOPSIG(*status) != SIGSTOP))
        errx(1, "%s did not raise SIGSTOP", command[0]);
    return pid;
}

void step_program(char **command, bool from_stop, struct stepped_run *run)
{
    struct stepper stepper = {run};
    char path[64];
    int status;

    run->pid = launch(command, from_stop, &status);
    snprintf(path, sizeof path, "/proc/%d/mem", run->pid);
    if ((stepper.memory = open(path, O_RDONLY)) < 0)
        err(1, "%s", path);
    for (pid_t tid = run->pid; tid > 0; tid = waitpid(-1, &status, __WALL))
        if (WIFSTOPPED(status))
            ptrace(PTRACE_SINGLESTEP, tid, NULL, (long)meet_stop(&stepper, tid, status));
    close(stepper.memory);
    LAP_MAP_FOR (slot, &stepper.instructions)
        free(slot->value);
    lap_map_free(&stepper.instructions);
    lap_map_free(&stepper.tracees);
}
