/*
 * The arena is mapped only to name its futex. All else goes through the descriptor, so that a
 * process that cuts its file short cannot give the supervisor a SIGBUS.
 */
#include "supervise/late.h"

#include "os/line.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    RAISED_OFFSET = offsetof(struct lap_arena, late.raised),
    MAPPED_SIZE = RAISED_OFFSET + sizeof(uint32_t),
};

struct lap_late_watch {
    int fd, bell;
    char *mapping;
    pthread_t thread;
    _Atomic bool closing;
};

static bool read_raised(const struct lap_late_watch *watch, uint32_t *count)
{
    return pread(watch->fd, count, sizeof *count, RAISED_OFFSET) == sizeof *count;
}

static void *wait_for_flags(void *argument)
{
    struct lap_late_watch *watch = argument;

    /* When a batch thread is woken it preempts no one, and so not the late thread that woke it. */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    for (uint32_t count; read_raised(watch, &count) && !watch->closing;) {
        eventfd_write(watch->bell, 1);
        if (syscall(SYS_futex, watch->mapping + RAISED_OFFSET, FUTEX_WAIT, count, NULL) < 0 &&
            errno != EAGAIN && errno != EINTR)
            break;
    }
    return NULL;
}

static int open_for_writing(const struct lap_arena_file *file)
{
    char path[32];

    LAP_FORMAT(path, "/proc/self/fd/%d", file->fd);
    return open(path, O_RDWR | O_CLOEXEC);
}

struct lap_late_watch *lap_late_watch_open(const struct lap_arena_file *file, int bell)
{
    LAP_AUTO_FREE struct lap_late_watch *watch = malloc(sizeof *watch);
    LAP_AUTO_CLOSE int fd = open_for_writing(file);
    void *mapping = mmap(NULL, MAPPED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    sigset_t all, before;
    int error = ENOMEM;

    if (mapping == MAP_FAILED)
        return NULL;
    /* The thread inherits the mask, so signals still go to the supervisor's descriptor for them. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (watch) {
        *watch = (struct lap_late_watch){fd, bell, mapping};
        error = pthread_create(&watch->thread, NULL, wait_for_flags, watch);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) {
        lap_take_fd(&fd);
        return LAP_TAKE(watch);
    }
    munmap(mapping, MAPPED_SIZE);
    return NULL;
}

void lap_late_watch_close(struct lap_late_watch *watch)
{
    uint32_t count = 0;

    if (!watch)
        return;
    /* A new count keeps the thread from going to sleep just after the wake-up. */
    watch->closing = true;
    read_raised(watch, &count);
    count++;
    if (pwrite(watch->fd, &count, sizeof count, RAISED_OFFSET) != sizeof count ||
        syscall(SYS_futex, watch->mapping + RAISED_OFFSET, FUTEX_WAKE, INT32_MAX) < 0) {
        /* It cannot be woken, and so keeps what it uses. */
        pthread_detach(watch->thread);
        return;
    }
    pthread_join(watch->thread, NULL);
    munmap(watch->mapping, MAPPED_SIZE);
    close(watch->fd);
    free(watch);
}

static off_t offset_of(size_t index)
{
    return (off_t)(offsetof(struct lap_arena, late.flags) + index * sizeof(struct lap_late_flag));
}

bool lap_late_watch_read(const struct lap_late_watch *watch, size_t index,
                         struct lap_late_flag *out)
{
    /* Twice: only what is read after the state was seen to be raised is whole. */
    for (int pass = 0; pass < 2; pass++) {
        if (pread(watch->fd, out, sizeof *out, offset_of(index)) != sizeof *out ||
            out->state != LAP_LATE_RAISED)
            return false;
        atomic_thread_fence(memory_order_acquire);
    }
    out->name[sizeof out->name - 1] = '\0';
    return true;
}

void lap_late_watch_set(const struct lap_late_watch *watch, size_t index, enum lap_late_state state)
{
    const uint32_t word = state;

    /* After a failure the process gives up waiting by itself. */
    (void)!pwrite(watch->fd, &word, sizeof word, offset_of(index));
}
