/*
 * Begins and ends a process's recording.
 *
 * A session begins at lap_start() or fork(); in a process that is static, or that a bare system
 * call has forked, at the first event. Threads that race to begin one each make an arena, and all
 * but one discard it.
 */
#include "arena/check.h"
#include "arena/clock.h"
#include "arena/switches.h"
#include "base/macros.h"
#include "os/procfs.h"
#include "record/recorder.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* After a failure, how many calls pass before the next try. */
enum {
    RETRY_AFTER = 4096
};

static void grow_privately(struct lap_tables *tables, enum lap_table table, unsigned part)
{
    tables->of[table].parts[part] = lap_map_private(lap_part_size(part));
}

/* Until the first session begins, the view is private memory that holds what it will start with. */
int lap_session_prepare_first(void)
{
    struct lap_tables *view = &lap_recorder.view;
    struct lap_arena *arena = view->arena ? view->arena : lap_map_private(LAP_ARENA_SIZE);

    if (!arena)
        return -ENOMEM;
    lap_tables_attach(view, arena);
    view->grow = grow_privately;
    lap_switches_set(arena, lap_text_of(lap_recorder.settings.events));
    lap_modules_record_all(view);
    view->grow = NULL;
    return 0;
}

/* A parent goes on writing what we copy. Our schemas are whole, and we overwrite its later ones. */
static bool inherit(struct lap_session *session)
{
    const struct lap_tables *parent = &lap_recorder.view;
    struct lap_arena *arena = session->arena;
    uint32_t modules = atomic_load(&parent->arena->module_count);

    for (enum lap_table table = 0; table < LAP_TABLES; table++) {
        if (table == LAP_TABLE_RINGS || table == LAP_TABLE_NOTES || table == LAP_TABLE_ANNOTATIONS)
            continue;
        for (unsigned part = 0; part < LAP_TABLE_PARTS; part++) {
            const unsigned char *theirs = parent->of[table].parts[part];
            size_t size = lap_part_size(part);
            void *ours =
                theirs ? lap_table_make(&session->tables, table, lap_part_start(part), size) : NULL;

            if (theirs && !ours)
                return false;
            if (theirs && table != LAP_TABLE_WORDS)
                memcpy(ours, theirs, size);
        }
    }
    session->inherited_part_count = session->claimed_part_count;
    arena->schemas_used = lap_recorder.schemas.used;
    arena->module_count = LAP_MIN(modules, LAP_MAX_MODULES);
    lap_switches_set(arena, lap_switches_get(parent->arena));
    lap_switches_apply(&session->tables, lap_text_of(NULL));
    return true;
}

/* Writes into the arena what the process knows better, which also mends any damage to it. */
void lap_session_publish(struct lap_session *session)
{
    struct lap_arena *arena = session->arena;

    session->identity.check = lap_identity_check(&session->identity);
    arena->identity = arena->spare_identity = session->identity;
    lap_storage_publish_places(session);
    arena->environ_address = (uintptr_t)&environ;
    arena->undumpable = prctl(PR_GET_DUMPABLE) != 1;
    /* With the fence in lap_recorder_secret(). */
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = 0; i < LAP_MAX_SECRETS; i++)
        if (memcmp(&arena->secrets[i], &lap_recorder.secrets[i], sizeof *arena->secrets) != 0)
            arena->secrets[i] = lap_recorder.secrets[i];
    for (size_t i = 0; i < LAP_MIN(atomic_load(&session->writer_count), LAP_MAX_RINGS); i++) {
        const struct lap_writer *writer = session->writers[i];

        if (writer)
            writer->entry->place = writer->place;
    }
}

static struct lap_session *make_session(void)
{
    struct lap_session *session = lap_map_private(sizeof *session);

    if (!session)
        return NULL;
    session->identity = lap_recorder.identity;
    session->identity.pid = getpid();
    session->identity.uid = geteuid();
    session->identity.pid_namespace = lap_procfs_pid_namespace(AT_FDCWD);
    session->identity.start = lap_instant_now(session->identity.ns_per_tick);
    lap_identity_set_machine(&session->identity);
    if (lap_storage_create(session) < 0) {
        lap_unmap(session, sizeof *session);
        return NULL;
    }
    session->identity.address = (uintptr_t)session->arena;
    lap_tables_attach(&session->tables, session->arena);
    session->tables.grow = lap_storage_grow;
    if (inherit(session))
        return session;
    lap_storage_destroy(session);
    lap_unmap(session, sizeof *session);
    return NULL;
}

static struct lap_session *begin(void)
{
    struct lap_session *session = atomic_load(&lap_recorder.wiped->session), *made = NULL;
    LAP_CRITICAL_SECTION;

    if (!session && !(made = make_session()))
        return NULL;
    if (made && atomic_compare_exchange_strong(&lap_recorder.wiped->session, &session, made)) {
        const struct lap_session *parent = atomic_exchange(&lap_recorder.latest_session, made);

        session = made;
        if (parent)
            lap_storage_close_inherited(parent);
        lap_session_publish(session);
        if (!lap_storage_name(session)) {
            session->identity.path[0] = '\0';
            lap_session_publish(session);
        }
        lap_notify(session, LAP_NOTICE_ARENA, false, session->identity.path);
    } else if (made) {
        lap_storage_destroy(made);
        lap_unmap(made, sizeof *made);
    }
    /* Whoever gets here does it, so that no thread has to wait for another. */
    if (lap_storage_show(session) < 0)
        return NULL;
    atomic_store(&session->view_is_ours, true);
    lap_annotations_publish(session);
    return session;
}

struct lap_session *lap_session_if_begun(void)
{
    return atomic_load(&lap_recorder.started) ? atomic_load(&lap_recorder.wiped->session) : NULL;
}

struct lap_session *lap_session(void)
{
    if (!atomic_load(&lap_recorder.started))
        return NULL;

    struct lap_session *session = atomic_load(&lap_recorder.wiped->session);
    if (session && atomic_load(&session->view_is_ours))
        return session;
    if (atomic_load(&lap_recorder.wiped->failures) % RETRY_AFTER == 0 && (session = begin()))
        return session;
    atomic_fetch_add(&lap_recorder.wiped->failures, 1);
    return NULL;
}

void *lap_session_annex(void)
{
    struct lap_session *session = lap_session();

    return session
               ? lap_table_make(&session->tables, LAP_TABLE_ANNEX, LAP_ANNEX_OFFSET, LAP_ANNEX_SIZE)
               : NULL;
}

void lap_session_end(struct lap_session *session)
{
    /* A child of vfork() shares this memory, but the arena is not its own. */
    if (session->identity.pid != getpid())
        return;
    lap_late_finish(session);
    /* If the process has given up the right to remove the file, this keeps it from recovery. */
    session->arena->crash_dumped = LAP_CRASH_DUMPED;
    if (session->identity.path[0])
        unlink(session->identity.path);
}
