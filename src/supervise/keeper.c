#include "supervise/keeper.h"

#include "arena/clock.h"
#include "arena/folders.h"
#include "base/macros.h"
#include "history/drain.h"
#include "os/line.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/statvfs.h>

enum {
    SHORTEST_PAUSE_NS = 250000,
    LONGEST_PAUSE_NS = 8000000,
    FLUSH_MS = 400,   /* With the wait for the disk, a reset must lose less than a second. */
    IDLE_MARK_S = 30, /* Without events there is little to say, and flash wears. */
    SEGMENTS = 16,    /* History is dropped in about this many steps. */
    SMALLEST_SEGMENT = 16 << 10,
    LARGEST_SEGMENT = 4 << 20,
    LARGEST_AFTER = 256 << 20,  /* Without --history. */
    ROOM_FOR_DUMPS = 128 << 20, /* Or half of what there is. */
    DUMP_TIME_S = 30,           /* After this, a dump that was announced is not coming. */
};

struct kept {
    pid_t pid;
    const struct lap_arena_file *file;
    struct lap_drain *drain; /* NULL while there is no need for one. */
    uint64_t needed_until_ns, marked_ns;
    bool has_news;   /* Since the last mark. */
    bool is_dirty;   /* Marked since the last sync. */
    uint32_t synced; /* The newest segment at that sync. */
};

struct waiting_dump {
    pid_t pid;
    uint64_t due_ns;
    char *path;
};

struct lap_keeper {
    struct lap_keeper_options options;
    struct lap_problems *problems;
    char folder[LAP_MAX_PATH];
    bool durable;
    LAP_VEC(struct waiting_dump) waiting; /* Only the supervisor's own thread uses this. */

    pthread_t threads[2];
    size_t thread_count;
    _Atomic unsigned contenders; /* The draining thread lets them have the lock. */

    pthread_mutex_t disk_lock; /* A journal is not removed while its state is being saved. */
    pthread_mutex_t lock;      /* For all that follows. */
    pthread_cond_t has_work, has_marks;
    bool stopping, has_warned;
    LAP_VEC(struct kept) kept;
    struct lap_drain_tools tools;
};

static void lock(struct lap_keeper *keeper)
{
    keeper->contenders++;
    pthread_mutex_lock(&keeper->lock);
    keeper->contenders--;
}

static struct kept *find(const struct lap_keeper *keeper, pid_t pid)
{
    LAP_VEC_FOR (kept, &keeper->kept)
        if (kept->pid == pid)
            return kept;
    return NULL;
}

static void warn(struct lap_keeper *keeper, int error)
{
    if (error && !keeper->has_warned)
        lap_say("warning: %s/" LAP_JOURNALS_FOLDER ": cannot keep the history: %s", keeper->folder,
                lap_folder_error(error));
    keeper->has_warned |= error != 0;
}

/* What the history may take, given what it has. It must not cost a crash its dump. */
static uint64_t allowance(const struct lap_keeper *keeper, uint64_t total)
{
    uint64_t size = keeper->options.size ? keeper->options.size : LARGEST_AFTER;
    struct statvfs disk;

    if (statvfs(keeper->folder, &disk) < 0 || !disk.f_blocks)
        return size;

    uint64_t room = total + disk.f_bavail * disk.f_frsize;
    return LAP_MIN(size, room - LAP_MIN(room / 2, ROOM_FOR_DUMPS));
}

/* Drops the oldest segments, of whichever process, to make room for those that are being written.
 */
static void trim(struct lap_keeper *keeper, bool disk_is_full)
{
    for (uint64_t size = 0;; disk_is_full = false) {
        struct lap_journal *oldest = NULL;
        uint64_t total = 0, journals = 0;

        LAP_VEC_FOR (kept, &keeper->kept) {
            struct lap_journal *journal = kept->drain ? lap_drain_journal(kept->drain) : NULL;

            total += journal ? journal->total : 0;
            journals += journal && journal->total;
            if (journal && journal->sealed.count &&
                (!oldest || journal->sealed.items->end_ns < oldest->sealed.items->end_ns))
                oldest = journal;
        }

        size = size ? size : allowance(keeper, total);

        uint64_t share = size / SEGMENTS / LAP_MAX(journals, 1);
        keeper->tools.segment_limit = LAP_MAX(LAP_MIN(share, LARGEST_SEGMENT), SMALLEST_SEGMENT);
        if (!oldest || (total <= size && !disk_is_full))
            return;
        lap_journal_drop_oldest(oldest);
    }
}

static void take(struct lap_keeper *keeper, struct kept *kept, bool all, struct lap_drained *result)
{
    unsigned before = result->blocks;

    lap_drain_take(kept->drain, &keeper->tools, all, result);
    kept->has_news |= result->blocks > before;
    warn(keeper, result->error);
}

/* Takes the packets that are not full too, and has the other thread make them durable. */
static void flush(struct lap_keeper *keeper, struct kept *kept, struct lap_drained *result)
{
    uint64_t now_ns = lap_clock_ns(CLOCK_MONOTONIC);

    take(keeper, kept, true, result);
    if (!keeper->options.size || !lap_drain_journal(kept->drain)->total ||
        (!kept->has_news && now_ns - kept->marked_ns < IDLE_MARK_S * LAP_NS_PER_S))
        return;
    warn(keeper, lap_drain_mark(kept->drain, &keeper->tools, now_ns));
    kept->marked_ns = now_ns;
    kept->has_news = false;
    kept->is_dirty = true;
    pthread_cond_signal(&keeper->has_marks);
}

/* Comes back before a ring is an eighth full, at the rate at which the fastest was filling. */
static uint64_t next_pause(uint64_t pause_ns, const struct lap_drained *result)
{
    double ideal = result->urgency > 0 ? (double)pause_ns / 8 / result->urgency : LONGEST_PAUSE_NS;
    uint64_t longest = LAP_MIN(pause_ns + pause_ns / 4, LONGEST_PAUSE_NS);

    return LAP_MAX(LAP_MIN((uint64_t)ideal, longest), SHORTEST_PAUSE_NS);
}

/* Returns whether any process is being drained. */
static bool drain_round(struct lap_keeper *keeper, bool flushing, struct lap_drained *result)
{
    uint64_t now_ns = lap_clock_ns(CLOCK_MONOTONIC);
    bool any = false;

    LAP_VEC_FOR (kept, &keeper->kept) {
        if (kept->needed_until_ns < now_ns)
            lap_drain_close(LAP_TAKE(kept->drain));
        if (kept->drain && flushing)
            flush(keeper, kept, result);
        else if (kept->drain)
            take(keeper, kept, false, result);
        any |= kept->drain != NULL;
    }
    if (result->blocks || result->error)
        trim(keeper, result->error == ENOSPC);
    return any;
}

static void *drain_all(void *argument)
{
    struct lap_keeper *keeper = argument;
    uint64_t pause_ns = SHORTEST_PAUSE_NS, flushed_ns = lap_clock_ns(CLOCK_MONOTONIC);

    pthread_mutex_lock(&keeper->lock);
    while (!keeper->stopping) {
        uint64_t now_ns = lap_clock_ns(CLOCK_MONOTONIC);
        bool flushing = now_ns - flushed_ns >= FLUSH_MS * LAP_NS_PER_MS;
        struct lap_drained result = {0};

        flushed_ns = flushing ? now_ns : flushed_ns;
        if (!drain_round(keeper, flushing, &result)) {
            pthread_cond_wait(&keeper->has_work, &keeper->lock);
            pause_ns = SHORTEST_PAUSE_NS;
            continue;
        }
        pause_ns = next_pause(pause_ns, &result);
        if (result.is_behind && !flushing && !keeper->contenders)
            continue;
        pthread_mutex_unlock(&keeper->lock);
        nanosleep(&(struct timespec){0, (long)(result.is_behind ? SHORTEST_PAUSE_NS : pause_ns)},
                  NULL);
        pthread_mutex_lock(&keeper->lock);
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

/* The lock is let go meanwhile. The state comes first, since it has the schemas of the blocks. */
static void sync_one(struct lap_keeper *keeper, struct kept *kept)
{
    const struct lap_journal *journal = lap_drain_journal(kept->drain);
    LAP_AUTO_CLOSE int folder = fcntl(journal->folder, F_DUPFD_CLOEXEC, 0);
    LAP_AUTO_CLOSE int state = lap_drain_copy_state(kept->drain);
    uint32_t first = kept->synced, last = journal->number;
    pid_t pid = kept->pid;

    kept->is_dirty = false;
    kept->synced = last;
    pthread_mutex_unlock(&keeper->lock);
    pthread_mutex_lock(&keeper->disk_lock);

    int error = state >= 0 ? lap_journal_save_state(folder, state, keeper->durable) : 0;
    if (keeper->durable)
        lap_journal_sync(folder, first, last, state >= 0 || first != last);
    pthread_mutex_unlock(&keeper->disk_lock);
    lock(keeper);
    if (error && (kept = find(keeper, pid)) && kept->drain) {
        lap_drain_forget_state(kept->drain);
        warn(keeper, error);
    }
}

static void *sync_all(void *argument)
{
    struct lap_keeper *keeper = argument;

    lock(keeper);
    while (!keeper->stopping) {
        bool any = false;

        for (size_t i = 0; i < keeper->kept.count && !keeper->stopping; i++) {
            if (keeper->kept.items[i].is_dirty) {
                sync_one(keeper, &keeper->kept.items[i]);
                any = true;
            }
        }
        if (!any && !keeper->stopping)
            pthread_cond_wait(&keeper->has_marks, &keeper->lock);
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

int lap_keeper_start(struct lap_keeper_options options, const struct lap_dump_settings *settings,
                     struct lap_keeper **out, struct lap_error *err)
{
    void *(*const jobs[])(void *) = {drain_all, sync_all};
    sigset_t all, before;
    int error = 0;

    *out = NULL;
    if (!options.size && !options.after_ns)
        return 0;

    struct lap_keeper *keeper = malloc(sizeof *keeper);
    if (!keeper)
        return lap_fail_memory(err);
    *keeper = (struct lap_keeper){
        .options = options,
        .problems = settings->problems,
        .durable = !settings->no_sync,
        .disk_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .has_marks = PTHREAD_COND_INITIALIZER,
    };
    lap_default_dump_dir(keeper->folder);
    if (settings->folder)
        LAP_FORMAT(keeper->folder, "%s", settings->folder);
    trim(keeper, false);

    /* The threads inherit the mask, so signals still go to the supervisor's descriptor for them. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (size_t i = 0; i < LAP_COUNT(jobs) && !error; i++)
        keeper->thread_count +=
            !(error = pthread_create(&keeper->threads[i], NULL, jobs[i], keeper));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        lap_keeper_stop(keeper);
        errno = error;
        return lap_fail_errno(err, NULL, "cannot start a thread for the history");
    }
    *out = keeper;
    return 0;
}

void lap_keeper_stop(struct lap_keeper *keeper)
{
    if (!keeper)
        return;
    while (keeper->kept.count)
        lap_keeper_remove(keeper, keeper->kept.items->pid);
    lock(keeper);
    keeper->stopping = true;
    pthread_cond_signal(&keeper->has_work);
    pthread_cond_signal(&keeper->has_marks);
    pthread_mutex_unlock(&keeper->lock);
    for (size_t i = 0; i < keeper->thread_count; i++)
        pthread_join(keeper->threads[i], NULL);
    lap_drain_tools_free(&keeper->tools);
    LAP_VEC_FREE(&keeper->kept);
    LAP_VEC_FREE(&keeper->waiting);
    free(keeper);
}

/* With the lock held. */
static void keep_until(struct lap_keeper *keeper, struct kept *kept, uint64_t time_ns)
{
    kept->needed_until_ns = LAP_MAX(kept->needed_until_ns, time_ns);
    if (!kept->drain)
        kept->drain = lap_drain_open(kept->file->fd, &kept->file->identity, keeper->folder);
    warn(keeper, kept->drain ? 0 : errno);
    pthread_cond_signal(&keeper->has_work);
}

void lap_keeper_add(struct lap_keeper *keeper, pid_t pid, const struct lap_arena_file *file)
{
    if (!keeper)
        return;
    if (!file || file->identity.version < 2) {
        lap_problem(keeper->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "process %d gets no long history: %s", pid,
                    file ? "it has an older recorder built in" : "its arena is in no file");
        return;
    }
    lock(keeper);
    if (LAP_VEC_PUSH(&keeper->kept, ((struct kept){pid, file})) && keeper->options.size)
        keep_until(keeper, find(keeper, pid), UINT64_MAX);
    pthread_mutex_unlock(&keeper->lock);
}

static void keep_for(struct lap_keeper *keeper, pid_t pid, uint64_t duration_ns)
{
    lock(keeper);

    struct kept *kept = find(keeper, pid);
    if (kept)
        keep_until(keeper, kept,
                   lap_clock_ns(CLOCK_MONOTONIC) + duration_ns + DUMP_TIME_S * LAP_NS_PER_S);
    pthread_mutex_unlock(&keeper->lock);
}

void lap_keeper_expect_dump(struct lap_keeper *keeper, pid_t pid)
{
    if (keeper && keeper->options.after_ns)
        keep_for(keeper, pid, 0);
}

/* Draining goes on while the segments are linked. */
static void attach(struct lap_keeper *keeper, pid_t pid, const char *dump, bool after)
{
    LAP_AUTO_FREE char *journal = NULL;
    struct lap_error err;

    lock(keeper);

    struct kept *kept = find(keeper, pid);
    if (kept && kept->drain) {
        take(keeper, kept, true, &(struct lap_drained){0});
        journal = strdup(lap_drain_journal(kept->drain)->path);
    }
    pthread_mutex_unlock(&keeper->lock);
    if (journal &&
        lap_journal_attach(
            journal, dump,
            (struct lap_attachment){keeper->options.size != 0, after, keeper->durable}, &err) < 0)
        lap_problem(keeper->problems, LAP_WARNING, err.path, LAP_NO_OFFSET, "%s", err.message);
}

void lap_keeper_add_to_dump(struct lap_keeper *keeper, pid_t pid, const char *dump, bool survives)
{
    if (keeper && keeper->options.size)
        attach(keeper, pid, dump, false);
    if (!keeper || !keeper->options.after_ns || !survives)
        return;

    struct waiting_dump waiting = {pid, lap_clock_ns(CLOCK_MONOTONIC) + keeper->options.after_ns,
                                   strdup(dump)};
    keep_for(keeper, pid, keeper->options.after_ns);
    if (!waiting.path || !LAP_VEC_PUSH(&keeper->waiting, waiting))
        free(waiting.path);
}

/* Completes the dumps of `pid`, and all that are due by then. */
static void complete(struct lap_keeper *keeper, pid_t pid, uint64_t time_ns)
{
    for (size_t i = keeper->waiting.count; i-- > 0;) {
        struct waiting_dump dump = keeper->waiting.items[i];

        if (dump.pid != pid && dump.due_ns > time_ns)
            continue;
        keeper->waiting.items[i] = keeper->waiting.items[--keeper->waiting.count];
        attach(keeper, dump.pid, dump.path, true);
        lap_say("what followed has been added to %s", dump.path);
        free(dump.path);
    }
}

bool lap_keeper_is_waiting(const struct lap_keeper *keeper)
{
    return keeper && keeper->waiting.count;
}

void lap_keeper_tick(struct lap_keeper *keeper)
{
    if (keeper)
        complete(keeper, 0, lap_clock_ns(CLOCK_MONOTONIC));
}

void lap_keeper_remove(struct lap_keeper *keeper, pid_t pid)
{
    struct lap_drain *drain = NULL;

    if (!keeper)
        return;
    complete(keeper, pid, 0);
    lock(keeper);

    struct kept *kept = find(keeper, pid);
    if (kept) {
        drain = kept->drain;
        *kept = keeper->kept.items[--keeper->kept.count];
    }
    pthread_mutex_unlock(&keeper->lock);
    pthread_mutex_lock(&keeper->disk_lock);
    lap_drain_close(drain);
    pthread_mutex_unlock(&keeper->disk_lock);
}
