/*
 * Begins and ends a process's recording.
 *
 * A life begins at lap_start() or, in a forked child, at the first event: a child that only calls
 * exec costs nothing. Threads that race to begin one each make an arena, and all but one discard
 * it.
 */
#include "arena/check.h"
#include "arena/clock.h"
#include "arena/switches.h"
#include "base/macros.h"
#include "record/recorder.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* After a failure, how many calls pass before the next try. */
enum {
    RETRY_AFTER = 4096
};

/* The parent goes on adding to what we copy: first the index, then all that it can point to. */
static void inherit(struct lap_arena *arena, const struct lap_arena *parent)
{
    struct lap_text globs = lap_switches_get(parent);
    uint32_t modules = atomic_load(&parent->module_count);

    for (size_t id = 0; id < LAP_MAX_SCHEMAS && parent->schemas_used; id++) {
        arena->schema_at[id] = parent->schema_at[id];
        arena->out_of_line[id] = parent->out_of_line[id];
    }
    arena->schemas_used = LAP_MIN(atomic_load(&parent->schemas_used), sizeof arena->schemas);
    memcpy(arena->schemas, parent->schemas, LAP_MIN(arena->schemas_used, sizeof arena->schemas));
    arena->module_count = LAP_MIN(modules, LAP_MAX_MODULES);
    memcpy(arena->modules, parent->modules,
           LAP_MIN(modules, LAP_MAX_MODULES) * sizeof *arena->modules);
    if (lap_recorder.latest_life)
        memcpy(arena->annex, parent->annex, sizeof arena->annex);
    lap_switches_set(arena, globs);
}

/* Writes into the arena what the process knows better, which also mends any damage to it. */
void lap_life_publish(struct lap_life *life)
{
    struct lap_arena *arena = life->arena;

    life->identity.check = lap_identity_check(&life->identity);
    arena->identity = arena->spare_identity = life->identity;
    arena->undumpable = prctl(PR_GET_DUMPABLE) != 1;
    /* With the fence in lap_recorder_secret(). */
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = 0; i < LAP_MAX_SECRETS; i++)
        if (memcmp(&arena->secrets[i], &lap_recorder.secrets[i], sizeof *arena->secrets) != 0)
            arena->secrets[i] = lap_recorder.secrets[i];
    for (size_t i = 0; i < LAP_MIN(atomic_load(&life->writer_count), LAP_MAX_RINGS); i++) {
        const struct lap_writer *writer = life->writers[i];

        if (writer)
            writer->entry->place = writer->place;
    }
}

static struct lap_life *make_life(void)
{
    struct lap_life *life = lap_map_private(sizeof *life);
    struct stat namespace;

    if (!life)
        return NULL;
    life->identity = lap_recorder.identity;
    life->identity.pid = getpid();
    life->identity.uid = geteuid();
    life->identity.pid_namespace =
        stat("/proc/self/ns/pid", &namespace) == 0 ? namespace.st_ino : 0;
    life->identity.start = lap_instant_now(life->identity.ns_per_tick);
    lap_identity_set_machine(&life->identity);
    if (lap_storage_create(life) < 0) {
        munmap(life, sizeof *life);
        return NULL;
    }
    life->identity.address = (uintptr_t)life->arena;
    inherit(life->arena, lap_recorder.view);
    return life;
}

static struct lap_life *begin(void)
{
    struct lap_life *life = atomic_load(&lap_recorder.wiped->life), *made = NULL;
    LAP_SHIELDED;

    if (!life && !(made = make_life()))
        return NULL;
    if (made && atomic_compare_exchange_strong(&lap_recorder.wiped->life, &life, made)) {
        const struct lap_life *parent = atomic_exchange(&lap_recorder.latest_life, made);

        life = made;
        if (parent)
            lap_storage_close_inherited(parent);
        lap_life_publish(life);
        if (!lap_storage_name(life)) {
            life->identity.path[0] = '\0';
            lap_life_publish(life);
        }
        lap_notify(life, LAP_NOTICE_ARENA, false, life->identity.path);
    } else if (made) {
        lap_storage_destroy(made);
        munmap(made, sizeof *made);
    }
    /* Whoever gets here does it, so that no thread has to wait for another. */
    if (lap_storage_show(life) < 0)
        return NULL;
    atomic_store(&life->view_is_ours, true);
    return life;
}

struct lap_life *lap_life_if_begun(void)
{
    return atomic_load(&lap_recorder.started) ? atomic_load(&lap_recorder.wiped->life) : NULL;
}

struct lap_life *lap_life(void)
{
    if (!atomic_load(&lap_recorder.started))
        return NULL;

    struct lap_life *life = atomic_load(&lap_recorder.wiped->life);
    if (life && atomic_load(&life->view_is_ours))
        return life;
    if (atomic_load(&lap_recorder.wiped->failures) % RETRY_AFTER == 0 && (life = begin()))
        return life;
    atomic_fetch_add(&lap_recorder.wiped->failures, 1);
    return NULL;
}

void lap_life_end(struct lap_life *life)
{
    /* A child of vfork() shares this memory, but the arena is not its own. */
    if (life->identity.pid != getpid())
        return;
    /* If the process has given up the right to remove the file, this keeps it from recovery. */
    life->arena->crash_dumped = LAP_CRASH_DUMPED;
    if (life->identity.path[0])
        unlink(life->identity.path);
}
