/*
 * Holds the task model against tasks that write down their own ids.
 *
 *     census [-a] [-l] [-p] [-s SAVED_TGIDS] [-e EVENTS] TASKS TRUE
 *
 * Starts TASKS short-lived threads and processes in every way that changes ids, and prints as JSON
 * how often the library was wrong or did not know, beside /proc (-p) and saved_tgids (-s) asked as
 * events are read. -a records the whole machine, -l loses events on purpose, and TRUE is a program
 * to exec.
 *
 * Each task also takes its tid and its place in the roll as its name. The kernel copies names into
 * its records, so most records say whom they mean, even while two tasks have one tid.
 */
#include <lastlap/kernel.h>

#include "base/macros.h"
#include "base/vec.h"
#include "timeline/event.h"

#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_TID (1 << 22)

struct entry {
    int64_t asked_ns, started_ns; /* Before its creator began, and when it first ran. */
    int64_t born_ns;              /* By the kernel's record, or else the earliest it can be. */
    int32_t tid, tgid, parent;
    uint32_t previous; /* The entry of the tid's owner before, or 0. */
};

struct roll {
    atomic_uint count;
    uint32_t wanted;
    pthread_barrier_t ready, go;
    struct entry entries[];
};

enum method {
    MODEL,
    PROC,
    SAVED_TGIDS,
    METHOD_COUNT,
};

struct answer {
    int64_t time_ns;
    int32_t tid, parent, tgids[METHOD_COUNT];
    uint32_t place; /* In the roll, from the name in the record; 0 if that does not tell. */
    bool is_own, is_birth, has_execed, after_loss, kind_unknown, is_thread;
};

static struct roll *roll;
static const char *true_program;
static bool gone[MAX_TID]; /* Its last switch has come, so a stranger may have the tid. */
static struct {
    int32_t tid, place;
} running[CPU_SETSIZE]; /* By the names in switches and renames. */
static bool with_proc;
static unsigned round_number;
static LAP_VEC(struct answer) answers;

static int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static struct entry *enrol(void)
{
    struct entry *entry = &roll->entries[atomic_fetch_add(&roll->count, 1) + 1];

    entry->asked_ns = now();
    return entry;
}

static void *sign(void *data)
{
    struct entry *entry = data;
    char name[32];

    *entry = (struct entry){entry->asked_ns, now(), 0, gettid(), getpid(), getppid()};
    snprintf(name, sizeof name, "%d:%d", entry->tid, (int)(entry - roll->entries));
    prctl(PR_SET_NAME, name);
    return NULL;
}

static void *sign_and_exec(void *entry)
{
    sign(entry);
    execl(true_program, "true", (char *)NULL);
    _exit(1);
}

static void in_thread(void *(*body)(void *))
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, enrol()) != 0 || pthread_join(thread, NULL) != 0)
        errx(1, "cannot run a thread");
}

static void await(pid_t child)
{
    int status;

    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
        errx(1, "a child failed");
}

static pid_t fork_signed(void)
{
    struct entry *entry = enrol();
    pid_t child = fork();

    if (child == 0)
        sign(entry);
    return child;
}

/* A process that starts a sibling of its own. */
static void start_with_sibling(void)
{
    struct entry *sibling = enrol();
    pid_t child = fork_signed();

    if (child == 0) {
        sibling->asked_ns = now();
        if (syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0) == 0)
            sign(sibling);
        _exit(0);
    }
    await(child);
    while (!__atomic_load_n(&sibling->tid, __ATOMIC_RELAXED))
        usleep(100);
    await(sibling->tid);
}

static void start_one(unsigned turn)
{
    if (turn % 2) {
        in_thread(sign);
        return;
    }
    if (turn % 16 == 6) {
        start_with_sibling();
        return;
    }

    pid_t child = fork_signed();
    if (child == 0 && turn % 64 == 2)
        in_thread(sign_and_exec);
    if (child == 0 && turn % 64 == 34)
        execl(true_program, "true", (char *)NULL);
    if (child == 0 && turn % 4 == 0)
        in_thread(sign);
    if (child == 0)
        _exit(0);
    await(child);
}

/* These are older than the recording. */
static void *spawner(void *entry)
{
    sign(entry);
    pthread_barrier_wait(&roll->ready);
    pthread_barrier_wait(&roll->go);
    for (unsigned turn = 0; roll->count < roll->wanted; turn++)
        start_one(turn);
    return NULL;
}

static pid_t start_workload(uint32_t tasks)
{
    pthread_barrierattr_t shared;

    roll = mmap(NULL, sizeof *roll + (tasks + 64) * sizeof(struct entry), PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (roll == MAP_FAILED)
        err(1, "mmap");
    roll->wanted = tasks;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&roll->ready, &shared, 3);
    pthread_barrier_init(&roll->go, &shared, 3);

    pid_t root = fork_signed();
    if (root == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pid_t second = fork_signed();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        in_thread(spawner);
        if (second)
            await(second);
        _exit(0);
    }
    pthread_barrier_wait(&roll->ready);
    return root;
}

static int32_t ask_proc(int32_t tid)
{
    char path[32], line[128];
    int32_t tgid = -1;

    snprintf(path, sizeof path, "/proc/%d/status", tid);
    FILE *status = fopen(path, "re");
    while (status && tgid < 0 && fgets(line, sizeof line, status))
        if (strncmp(line, "Tgid:", 5) == 0)
            tgid = atoi(line + 5);
    if (status)
        fclose(status);
    return tgid;
}

/* Once for each tid in each round of reading, which only helps it. */
static int32_t ask_proc_once(int32_t tid)
{
    static struct {
        unsigned round;
        int32_t tgid;
    } asked[MAX_TID];

    if (with_proc && asked[tid].round != round_number) {
        asked[tid].round = round_number;
        asked[tid].tgid = ask_proc(tid);
    }
    return with_proc ? asked[tid].tgid : -1;
}

static void read_saved_tgids(const char *path, int32_t *tgids)
{
    FILE *file = path ? fopen(path, "re") : NULL;
    int32_t tid, tgid;

    while (file && fscanf(file, "%d %d", &tid, &tgid) == 2)
        tgids[tid] = tgid;
    if (file)
        fclose(file);
}

/* The kernel's own copy of a task's name in an event, if it has one. */
static const struct lap_field *recorded_name(const struct lap_event *event, enum lap_task_role role)
{
    if (role == LAP_TASK_SELF && strcmp(event->class->name, "sched:sched_process_exit") != 0)
        return lap_fields_find(event->fields, "prev_comm");
    return lap_fields_find(event->fields, role == LAP_TASK_NEXT ? "next_comm" : "comm");
}

static void note(const struct lap_event *event, enum lap_task_role role, const int32_t *saved,
                 bool after_loss)
{
    const struct lap_task *task = lap_kernel_task(event, role);
    const struct lap_field *field = recorded_name(event, role);
    int32_t tid = 0, place = 0;
    char name[32];

    if (!task || task->tid <= 0)
        return;
    snprintf(name, sizeof name, "%.*s", field ? (int)field->count : 16,
             field        ? field->text
             : task->comm ? task->comm
                          : "true");
    if (sscanf(name, "%d:%d", &tid, &place) != 2 && (strcmp(name, "true") != 0 || gone[task->tid]))
        return; /* Not one of ours, whatever its tid. */
    if (!field) {
        tid = role == LAP_TASK_SELF ? running[event->cpu].tid : 0;
        place = running[event->cpu].place;
    }

    struct answer answer = {
        .time_ns = event->time_ns,
        .tid = task->tid,
        .parent = task->parent,
        .tgids = {task->tgid, ask_proc_once(task->tid), saved[task->tid] ? saved[task->tid] : -1},
        .place = tid == task->tid && role != LAP_TASK_CHILD ? place : 0,
        .is_own = role == LAP_TASK_SELF,
        .is_birth = role == LAP_TASK_CHILD,
        .has_execed = field && strcmp(name, "true") == 0,
        .after_loss = after_loss,
        .kind_unknown = task->kind == LAP_TASK_KIND_UNKNOWN,
        .is_thread = task->kind == LAP_TASK_THREAD,
    };
    if (!LAP_VEC_PUSH(&answers, answer))
        errx(1, "out of memory");
}

static void note_comings_and_goings(const struct lap_event *event)
{
    const char *state = lap_field_label(lap_fields_find(event->fields, "prev_state"));
    const struct lap_task *child = lap_kernel_task(event, LAP_TASK_CHILD);

    if (state && strchr("XZ", state[0]))
        gone[event->tid] = true;
    else if (child)
        gone[child->tid] = false;
    else if (strcmp(event->class->name, "task:task_rename") == 0)
        gone[event->tid] = false;
}

static void note_who_runs(const struct lap_event *event)
{
    static bool sees_switches;
    const struct lap_field *next = lap_fields_find(event->fields, "next_comm");
    const struct lap_field *field = next ? next : lap_fields_find(event->fields, "newcomm");
    char name[32];

    sees_switches |= next != NULL;
    if (event->class->kind == LAP_EVENT_LOSS)
        memset(running, 0, sizeof running);
    if (!field || !sees_switches)
        return;
    snprintf(name, sizeof name, "%.*s", (int)field->count, field->text);
    if (sscanf(name, "%d:%d", &running[event->cpu].tid, &running[event->cpu].place) != 2)
        running[event->cpu].tid = 0;
}

struct totals {
    unsigned events, losses, out_of_order;
    int64_t last_ns;
};

static void read_ready(struct lap_reader *reader, const char *saved_path, struct totals *totals)
{
    static const enum lap_task_role roles[] = {LAP_TASK_SELF, LAP_TASK_NEXT, LAP_TASK_WAKEE,
                                               LAP_TASK_CHILD};
    static int32_t saved[MAX_TID];
    const struct lap_event *event;
    struct lap_error error;
    int status;

    round_number++;
    read_saved_tgids(saved_path, saved);
    while ((status = lap_reader_next(reader, &event, &error)) > 0) {
        totals->events++;
        totals->losses += event->class->kind == LAP_EVENT_LOSS;
        totals->out_of_order += event->time_ns < totals->last_ns;
        totals->last_ns = event->time_ns;
        for (size_t i = 0; i < sizeof roles / sizeof *roles; i++)
            note(event, roles[i], saved, totals->losses > 0);
        note_comings_and_goings(event);
        note_who_runs(event);
    }
    if (status < 0)
        errx(1, "%s", error.message);
}

/* The tid's owner at that time. A new one may have been born while the old one still ran. */
static const struct entry *owner(const uint32_t *latest, const struct answer *answer)
{
    const struct entry *entry = &roll->entries[latest[answer->tid]];

    while (entry->tid &&
           (answer->has_execed ? entry->started_ns : entry->born_ns) > answer->time_ns)
        entry = &roll->entries[entry->previous];

    const struct entry *before = &roll->entries[entry->previous];
    if (answer->place)
        return &roll->entries[answer->place];
    if (answer->is_own && answer->time_ns < entry->started_ns && before->tid &&
        answer->tgids[MODEL] == before->tgid && answer->parent == before->parent)
        return before;
    return entry;
}

static int compare_starts(const void *left, const void *right)
{
    const struct entry *a = &roll->entries[*(const uint32_t *)left];
    const struct entry *b = &roll->entries[*(const uint32_t *)right];

    return (a->started_ns > b->started_ns) - (a->started_ns < b->started_ns);
}

/* Chains the owners of each tid, and returns how many tasks had a used one. */
static unsigned link_owners(uint32_t *latest)
{
    uint32_t *places = calloc(roll->count, sizeof *places);
    unsigned reused = 0;

    if (!places)
        errx(1, "out of memory");
    for (uint32_t i = 0; i < roll->count; i++)
        places[i] = i + 1;
    qsort(places, roll->count, sizeof *places, compare_starts);
    for (uint32_t i = 0; i < roll->count; i++) {
        struct entry *entry = &roll->entries[places[i]];

        entry->previous = latest[entry->tid];
        entry->born_ns = LAP_MAX(entry->asked_ns, roll->entries[entry->previous].started_ns);
        reused += entry->previous != 0;
        latest[entry->tid] = places[i];
    }
    free(places);
    return reused;
}

/* A creator may stall while its tid-to-be goes round. A birth is of the next owner to start. */
static void date_births(const uint32_t *latest)
{
    for (size_t i = answers.count; i-- > 0;) {
        const struct answer *answer = &answers.items[i];
        struct entry *entry = &roll->entries[latest[answer->tid]];

        if (!answer->is_birth || entry->started_ns < answer->time_ns)
            continue;
        while (roll->entries[entry->previous].started_ns > answer->time_ns)
            entry = &roll->entries[entry->previous];
        entry->born_ns = answer->time_ns;
    }
}

static void judge(const struct totals *totals)
{
    static uint32_t latest[MAX_TID];
    unsigned wrong[METHOD_COUNT] = {0}, unknown[METHOD_COUNT] = {0};
    unsigned checked = 0, wrong_parents = 0, unknown_parents = 0, wrong_kinds = 0;
    unsigned known_after_loss = 0, reused = link_owners(latest);

    date_births(latest);
    LAP_VEC_FOR (answer, &answers) {
        const struct entry *truth = owner(latest, answer);

        if (!truth->tid)
            continue;
        checked++;
        if (answer->tgids[MODEL] != truth->tgid &&
            (answer->tgids[MODEL] >= 0 || !answer->after_loss))
            warnx("at %lld ns, %d was in %d and not %d", (long long)answer->time_ns, answer->tid,
                  truth->tgid, answer->tgids[MODEL]);
        for (int method = 0; method < METHOD_COUNT; method++) {
            unknown[method] += answer->tgids[method] < 0;
            wrong[method] += answer->tgids[method] >= 0 && answer->tgids[method] != truth->tgid;
        }
        if (answer->parent >= 0 && answer->parent != truth->parent)
            warnx("at %lld ns, the parent of %d was %d and not %d", (long long)answer->time_ns,
                  answer->tid, truth->parent, answer->parent);
        unknown_parents += answer->parent < 0;
        wrong_parents += answer->parent >= 0 && answer->parent != truth->parent;
        wrong_kinds += !answer->kind_unknown && answer->is_thread != (truth->tid != truth->tgid);
        known_after_loss +=
            answer->after_loss && answer->tgids[MODEL] >= 0 && truth <= roll->entries + 4;
    }
    printf("{\"tasks\":%u,\"reused_tids\":%u,\"events\":%u,\"losses\":%u,\"out_of_order\":%u,"
           "\"checked\":%u,\"wrong_parents\":%u,\"unknown_parents\":%u,\"wrong_kinds\":%u,"
           "\"old_tasks_known_after_loss\":%u,\"model\":[%u,%u],\"proc\":[%u,%u],"
           "\"saved_tgids\":[%u,%u]}\n",
           roll->count, reused, totals->events, totals->losses, totals->out_of_order, checked,
           wrong_parents, unknown_parents, wrong_kinds, known_after_loss, wrong[MODEL],
           unknown[MODEL], wrong[PROC], unknown[PROC], wrong[SAVED_TGIDS], unknown[SAVED_TGIDS]);
}

int main(int argc, char **argv)
{
    struct lap_kernel_options options = {sizeof options, .buffer_size = 32 << 20};
    const char *saved_path = NULL;
    bool everything = false, lose = false;
    struct totals totals = {0};
    struct lap_reader *reader;
    struct lap_error error;

    for (int option; (option = getopt(argc, argv, "alps:e:")) != -1;) {
        everything |= option == 'a';
        lose |= option == 'l';
        with_proc |= option == 'p';
        saved_path = option == 's' ? optarg : saved_path;
        options.events = option == 'e' ? optarg : options.events;
    }
    if (argc != optind + 2)
        errx(2, "usage: census [-a] [-l] [-p] [-s SAVED_TGIDS] [-e EVENTS] TASKS TRUE");
    true_program = argv[optind + 1];

    pid_t root = start_workload((uint32_t)atoi(argv[optind]));
    options.pid = everything ? 0 : root;
    options.buffer_size = lose ? 16 << 10 : options.buffer_size;
    if (lap_kernel_open(&options, &reader, &error) < 0)
        errx(1, "%s", error.message);
    pthread_barrier_wait(&roll->go);

    int status = 0;
    for (unsigned round = 0; waitpid(root, &status, WNOHANG) == 0; round++) {
        poll(&(struct pollfd){lap_kernel_fd(reader), POLLIN}, 1, -1);
        for (unsigned then = roll->count; lose && round % 8 == 3; usleep(1000))
            if (roll->count >= then + 100 || roll->count >= roll->wanted)
                break;
        read_ready(reader, saved_path, &totals);
    }
    if (status != 0 || lap_kernel_stop(reader, &error) < 0)
        errx(1, "the workload failed");
    read_ready(reader, saved_path, &totals);
    lap_reader_close(reader);
    judge(&totals);
    return 0;
}
