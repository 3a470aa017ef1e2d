/* Turns a running process's events on and off, by writing into its arena. */
#include "arena/switches.h"
#include "arena/v1.h"
#include "base/macros.h"
#include "os/line.h"
#include "supervise/live.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

enum {
    LOCK_TRIES = 200,
    LOCK_PAUSE_US = 10000
};

/*
 * Not flock(), which the owner holds. It does not wait for ever, since any user can take the lock.
 */
static bool take_turn(int fd)
{
    struct flock whole = {.l_type = F_WRLCK};

    for (int i = 0; i < LOCK_TRIES; i++) {
        if (fcntl(fd, F_OFD_SETLK, &whole) == 0)
            return true;
        usleep(LOCK_PAUSE_US);
    }
    return false;
}

/* NULL if the file does not reach that far, where a load would raise SIGBUS. */
static void *map_within(int fd, uint64_t offset, size_t size)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || offset > (uint64_t)status.st_size ||
        size > (uint64_t)status.st_size - offset)
        return NULL;

    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    return memory == MAP_FAILED ? NULL : memory;
}

/* The tables are found after the globs have changed: a call site that we miss has seen those. */
static int apply(struct lap_live *live, int fd, struct lap_arena *arena, struct lap_text globs)
{
    struct lap_tables tables = {0};
    struct lap_part_place place;

    lap_tables_attach(&tables, arena);
    for (enum lap_table table = LAP_TABLE_WORDS; table <= LAP_TABLE_INDEX; table++)
        for (unsigned part = 1; part < LAP_TABLE_PARTS; part++)
            if (lap_arena_find_part(&live->arena, table, part, &place) && place.offset)
                tables.of[table].parts[part] = map_within(fd, place.offset, lap_part_size(part));
    lap_arena_copy_table(&live->arena, LAP_TABLE_SCHEMAS, &live->scratch, &tables);

    int matched = lap_switches_apply(&tables, globs);
    for (enum lap_table table = LAP_TABLE_WORDS; table <= LAP_TABLE_INDEX; table++)
        for (unsigned part = 1; part < LAP_TABLE_PARTS; part++)
            if (tables.of[table].parts[part])
                munmap(tables.of[table].parts[part], lap_part_size(part));
    return matched;
}

static int switch_present(struct lap_live *live, int fd, struct lap_arena *arena,
                          struct lap_text globs, bool on)
{
    int status = lap_switches_add(arena, globs, on);

    return status < 0 ? status : apply(live, fd, arena, globs);
}

/* For a program that is linked with the first release: changes a migrated copy, and stores that. */
static int switch_v1(struct lap_live *live, struct lap_arena_v1 *old, struct lap_text globs,
                     bool on)
{
    struct lap_tables copy = {LAP_SCRATCH_NEW(&live->scratch, struct lap_arena, 1)};

    if (!copy.arena)
        return -ENOMEM;
    lap_arena_copy_head(&live->arena, copy.arena);

    int status = lap_switches_add(copy.arena, globs, on);
    if (status < 0)
        return status;

    uint32_t version = copy.arena->events_version;
    memcpy(old->events[version & 1], copy.arena->events[version & 1], sizeof *old->events);
    old->events_version = version;
    for (enum lap_table table = LAP_TABLE_WORDS; table <= LAP_TABLE_SCHEMAS; table++)
        if (!lap_arena_copy_table(&live->arena, table, &live->scratch, &copy))
            return -ENOMEM;

    int matched = lap_switches_apply(&copy, globs);
    for (uint32_t id = 0; id < LAP_COUNT(old->words); id++) {
        uint32_t word = *LAP_TABLE_ITEM(&copy, LAP_TABLE_WORDS, uint32_t, id);

        if (*LAP_TABLE_ITEM(&copy, LAP_TABLE_INDEX, uint32_t, id) && !word != !old->words[id])
            old->words[id] = (word & ~LAP_WORD_INLINE_) |
                             (word && !old->out_of_line[id] ? LAP_WORD_V1_INLINE : 0);
    }
    return matched;
}

int lap_live_switch(struct lap_live *live, const char *globs, bool on, struct lap_error *err)
{
    size_t size = lap_arena_head_size(live->identity.version);
    char again[32];

    if (!live->file)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "process %d has no arena file to reach it by; see 'lastlap doctor'",
                        live->pid);
    if (live->file->status.st_size < (off_t)size)
        return lap_fail_in(err, live->file->path,
                           lap_fail(err, LAP_TRUNCATED, LAP_NO_OFFSET, "the arena is cut short"));
    LAP_FORMAT(again, "/proc/self/fd/%d", live->file->fd);

    LAP_AUTO_CLOSE int fd = open(again, O_RDWR | O_CLOEXEC);
    if (fd < 0 || !take_turn(fd))
        return lap_fail_errno(err, live->file->path, "cannot change the arena");

    void *head = map_within(fd, 0, size);
    if (!head)
        return lap_fail_errno(err, live->file->path, "cannot map the arena");

    int matched = live->identity.version == 1
                      ? switch_v1(live, head, lap_text_of(globs), on)
                      : switch_present(live, fd, head, lap_text_of(globs), on);
    munmap(head, size);
    if (matched == -ENOMEM)
        return lap_fail_memory(err);
    if (matched < 0)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                        "the process's globs would pass %d bytes; '*' replaces them all",
                        LAP_MAX_RULES);
    return matched;
}
