#include "record/footprint.h"

#include "base/macros.h"
#include "dump/proc.h"
#include "dump/scratch.h"
#include "os/procfs.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_LISTED = 512, /* Further mappings count as the program's. */
    LOCK_SHARE = 8,
    LOCK_ON_FAULT = 1, /* MLOCK_ONFAULT */
};

static struct listed {
    _Atomic uintptr_t start;
    _Atomic size_t size;
    bool locked;
} listed[MAX_LISTED];

static _Atomic size_t locked_size;
static _Atomic bool locks_new_mappings;

void lap_footprint_prepare(void)
{
    char status[4096];

    lap_read_text(AT_FDCWD, "/proc/self/status", status, sizeof status);
    if (lap_procfs_number(status, "VmLck"))
        locks_new_mappings = true;
}

/* UINT64_MAX if none binds this process. */
static uint64_t lock_limit(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0};
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    syscall(SYS_capget, &header, held);
    return held[0].effective >> CAP_IPC_LOCK & 1 ? UINT64_MAX : limit.rlim_cur;
}

/* Returns whether a mapping that the kernel has locked could stay so. */
static bool keep_within_share(uintptr_t start, size_t size)
{
    if (atomic_fetch_add(&locked_size, size) + size <= lock_limit() / LOCK_SHARE)
        return true;
    atomic_fetch_sub(&locked_size, size);
    syscall(SYS_munlock, start, size);
    return false;
}

static void forget(uintptr_t start)
{
    for (struct listed *entry = listed; entry < listed + MAX_LISTED; entry++) {
        if (entry->start == start) {
            atomic_fetch_sub(&locked_size, entry->locked ? entry->size : 0);
            entry->size = 0;
            entry->start = 0;
            return;
        }
    }
}

void lap_footprint_add(void *memory, size_t size)
{
    uintptr_t start = (uintptr_t)memory, page = (uintptr_t)getpagesize();
    bool locked;

    size = LAP_ROUND_UP(size, page);
    forget(start);
    locked = locks_new_mappings && keep_within_share(start, size);
    for (struct listed *entry = listed; entry < listed + MAX_LISTED; entry++) {
        uintptr_t none = 0;

        if (!entry->start && atomic_compare_exchange_strong(&entry->start, &none, start)) {
            entry->locked = locked;
            entry->size = size;
            return;
        }
    }
}

/* A new mapping must fit the limit whole, but one that has been unlocked may grow beyond it. */
static void *map_unlocked(void *place, size_t size, int protection, int flags, int fd,
                          uint64_t offset)
{
    size_t page = (size_t)getpagesize();
    void *seed = mmap(place, page, protection, flags, fd, (off_t)offset), *memory = MAP_FAILED;

    locks_new_mappings = true;
    if (seed == MAP_FAILED)
        return seed;
    /* Anonymous shared memory cannot grow past its first size. */
    if ((fd >= 0 || !(flags & MAP_SHARED)) && syscall(SYS_munlock, seed, page) == 0)
        memory = mremap(seed, page, size, MREMAP_MAYMOVE);
    if (memory == MAP_FAILED)
        munmap(seed, page);
    return memory;
}

static void *map_near(void *place, size_t size, int protection, int flags, int fd, uint64_t offset)
{
    flags |= fd < 0 ? MAP_ANONYMOUS : 0;

    /* Locked even for a moment, it could make a mapping fail in another of the program's threads.
     */
    bool is_too_large = locks_new_mappings && locked_size + size > lock_limit() / LOCK_SHARE;
    void *memory =
        is_too_large ? map_unlocked(place, size, protection, flags, fd, offset) : MAP_FAILED;
    if (memory == MAP_FAILED)
        memory = mmap(place, size, protection, flags, fd, (off_t)offset);
    if (memory == MAP_FAILED && errno == EAGAIN && !is_too_large)
        memory = map_unlocked(place, size, protection, flags, fd, offset);
    if (memory == MAP_FAILED)
        return NULL;
    lap_footprint_add(memory, size);
    return memory;
}

void *lap_map(size_t size, int protection, int flags, int fd, uint64_t offset)
{
    return map_near(NULL, size, protection, flags, fd, offset);
}

void *lap_map_scratch(size_t size)
{
    return map_near(lap_scratch_place(size), size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_NORESERVE, -1, 0);
}

void *lap_map_private(size_t size)
{
    /* With other flags than the program's mappings, ours are never merged with one of those. */
    return lap_map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, -1, 0);
}

void lap_unmap(void *memory, size_t size)
{
    forget((uintptr_t)memory);
    munmap(memory, size);
}

/* The first of our mappings that ends after the address; if there is none, an empty one at `end`.
 */
static struct lap_range ours_between(uint64_t address, uint64_t end)
{
    struct lap_range first = {end, 0};

    for (const struct listed *entry = listed; entry < listed + MAX_LISTED; entry++) {
        struct lap_range range = {entry->start, entry->size};

        if (range.size && range.start + range.size > address && range.start < first.start)
            first = range;
    }
    return first;
}

/* Returns the size of all that is not ours. With MCL_CURRENT among the flags, it locks that too. */
static uint64_t visit_programs(const lap_mapping_list *mappings, int flags)
{
    uint64_t total = 0;

    for (size_t i = 0; i < mappings->count; i++) {
        for (uint64_t at = mappings->items[i].start, end = mappings->items[i].end; at < end;) {
            struct lap_range ours = ours_between(at, end);

            if (ours.start > at && (flags & MCL_CURRENT))
                syscall(SYS_mlock2, at, ours.start - at, flags & MCL_ONFAULT ? LOCK_ON_FAULT : 0);
            total += ours.start > at ? ours.start - at : 0;
            at = ours.start + ours.size;
        }
    }
    return total;
}

/* What mlockall() would have done had our mappings not been there. */
static bool lock_programs(int flags)
{
    struct lap_scratch scratch = {0};
    lap_mapping_list mappings = {0};
    struct rlimit limit;

    lap_proc_mappings(LAP_PROC_SELF, &scratch, &mappings);

    bool fits = mappings.count && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
                visit_programs(&mappings, 0) <= limit.rlim_cur;
    if (fits)
        visit_programs(&mappings, flags);
    lap_scratch_free(&scratch);
    return fits && (!(flags & MCL_FUTURE) || syscall(SYS_mlockall, flags & ~MCL_CURRENT) == 0);
}

int lap_footprint_lock_all(int flags)
{
    int error = errno;
    bool all_locked = syscall(SYS_mlockall, flags) == 0;

    if (!all_locked && (errno != ENOMEM || !lock_programs(flags)))
        return -1;
    locks_new_mappings = flags & MCL_FUTURE;
    if (flags & MCL_CURRENT) {
        locked_size = 0;
        for (struct listed *entry = listed; entry < listed + MAX_LISTED; entry++)
            entry->locked =
                all_locked && entry->size && keep_within_share(entry->start, entry->size);
    }
    errno = error;
    return 0;
}

void lap_footprint_lift_limits(void)
{
    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    struct rlimit limit;

    if (locks_new_mappings)
        syscall(SYS_munlockall);
    locks_new_mappings = false;
    for (size_t i = 0; i < LAP_COUNT(resources); i++)
        if (getrlimit(resources[i], &limit) == 0 && limit.rlim_cur < limit.rlim_max)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
