/*
 * Gives threads their rings.
 *
 * Threads do not register, and nothing runs when one ends. A new thread asks the kernel whether a
 * few others still exist, and once enough dead threads' rings are kept, goes on in the oldest. Its
 * packets carry its own tid, so the earlier history stays until it is overwritten.
 *
 * All that takes tens of microseconds. So whoever starts a thread does it ahead, and leaves the
 * ring as a spare for the first thread that needs one.
 */
#include "record/writers.h"

#include "base/macros.h"
#include "record/recorder.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    KEPT_DEAD_RINGS = 8,
    PROBES = 32,
    MAX_NESTING = 4,
    SPARE = -1, /* In place of a tid. */
    MOST_SPARES = 8,
    SMALLEST_SPARE = 1 << 20, /* Whoever asks for smaller rings is short of memory. */
    RETRY_AFTER = 4096,       /* Events, after a claim has failed. */
};

LAP_THREAD_LOCAL struct lap_writer *lap_own_writer;
static LAP_THREAD_LOCAL uint32_t refusals;

static uint32_t writer_count(struct lap_session *session)
{
    uint32_t count = atomic_load(&session->writer_count);

    return LAP_MIN(count, LAP_MAX_RINGS);
}

static void find_dead(struct lap_session *session, uint32_t probes)
{
    uint32_t count = writer_count(session), first = atomic_fetch_add(&session->next_probe, probes);

    for (uint32_t i = 0; i < LAP_MIN(probes, count); i++) {
        struct lap_writer *writer = session->writers[(first + i) % count];
        int32_t tid = writer ? atomic_load(&writer->tid) : 0;

        if (tid > 0 && syscall(SYS_tgkill, session->identity.pid, tid, 0) < 0 && errno == ESRCH) {
            writer->death = atomic_fetch_add(&session->deaths, 1);
            atomic_compare_exchange_strong(&writer->tid, &tid, 0);
        }
    }
}

static struct lap_writer *take_dead(struct lap_session *session, int32_t tid, uint32_t keep)
{
    for (;;) {
        struct lap_writer *oldest = NULL;
        uint32_t dead = 0;
        int32_t none = 0;

        for (uint32_t i = 0; i < writer_count(session); i++) {
            struct lap_writer *writer = session->writers[i];

            if (writer && !atomic_load(&writer->tid) && (!dead++ || writer->death < oldest->death))
                oldest = writer;
        }
        if (dead <= keep)
            return NULL;
        if (atomic_compare_exchange_strong(&oldest->tid, &none, tid))
            return oldest;
    }
}

static struct lap_writer *make_writer(struct lap_session *session, int32_t tid)
{
    struct lap_writer *writer =
        writer_count(session) < LAP_MAX_RINGS ? lap_map_private(sizeof *writer) : NULL;

    if (!writer)
        return NULL;
    if (!lap_storage_add_ring(session, writer)) {
        lap_unmap(writer, sizeof *writer);
        return NULL;
    }

    /* Past the end only if threads raced for the last entries; those rings are then left unused. */
    uint32_t index = atomic_fetch_add(&session->writer_count, 1);
    if (index >= LAP_MAX_RINGS || !(writer->entry = LAP_TABLE_MAKE_ITEM(
                                        &session->tables, LAP_TABLE_RINGS, struct lap_ring, index)))
        return NULL;
    madvise(writer, sizeof *writer, MADV_WIPEONFORK);
    writer->session = session;
    writer->tid = tid;
    writer->entry->shift = writer->shift;
    writer->entry->rare_count = writer->rare_count;
    writer->entry->place = writer->place;
    session->arena->ring_count = writer_count(session);
    session->writers[index] = writer;
    return writer;
}

static struct lap_writer *reuse_or_make(struct lap_session *session, int32_t tid)
{
    find_dead(session, PROBES);

    struct lap_writer *writer = take_dead(session, tid, KEPT_DEAD_RINGS);
    return writer ? writer : make_writer(session, tid);
}

/* Writes each page with what it holds, which another thread may be changing. */
static void touch(void *memory, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 4096)
        __atomic_fetch_add((volatile char *)memory + offset, 0, __ATOMIC_RELAXED);
}

static uint32_t count_spares(struct lap_session *session)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < writer_count(session); i++) {
        const struct lap_writer *writer = session->writers[i];

        count += writer && writer->tid == SPARE;
    }
    return count;
}

void lap_writer_make_spare(void)
{
    struct lap_session *session = lap_session_if_begun();

    /* A program that has recorded nothing may never do so. */
    if (!session || !writer_count(session) || lap_recorder.settings.ring < SMALLEST_SPARE ||
        count_spares(session) >= MOST_SPARES)
        return;

    LAP_CRITICAL_SECTION;
    struct lap_writer *writer =
        session->identity.pid == getpid() ? reuse_or_make(session, SPARE) : NULL;
    if (writer) {
        touch(&writer->rare, 1);
        touch(writer->rare.marks[writer->rare.present % LAP_COUNT(writer->rare.marks)], 1);
    }
}

static struct lap_writer *take_spare(struct lap_session *session, int32_t tid)
{
    for (uint32_t i = writer_count(session); i-- > 0;) {
        struct lap_writer *writer = session->writers[i];
        int32_t spare = SPARE;

        if (writer && writer->tid == SPARE &&
            atomic_compare_exchange_strong(&writer->tid, &spare, tid))
            return writer;
    }
    return NULL;
}

static struct lap_writer *claim(struct lap_session *session)
{
    int32_t tid = lap_gettid();
    struct lap_writer *writer = take_spare(session, tid);

    if (!writer)
        writer = reuse_or_make(session, tid);
    if (!writer) {
        find_dead(session, LAP_MAX_RINGS);
        writer = take_dead(session, tid, 0);
    }
    if (!writer)
        return NULL;
    writer->nested = NULL;
    memset(writer->lanes, 0, sizeof writer->lanes);
    lap_rare_reset(writer);
    writer->comm_ns = writer->heartbeats = writer->span_count = writer->events_while_frozen = 0;
    writer->entry->heartbeats = 0;
    writer->entry->tid = tid;
    lap_packet_begin(writer);
    lap_unlock_(&writer->fast, LAP_IDLE_);
    return writer;
}

/* Claims into *slot, unless a signal handler has just done so. */
static struct lap_writer *claim_into(struct lap_session *session, struct lap_writer **slot)
{
    if (refusals % RETRY_AFTER == 0) {
        LAP_CRITICAL_SECTION;

        /* A child of vfork() would take its parent's threads for dead. */
        if (!(*slot && (*slot)->session) && session->identity.pid == getpid())
            *slot = claim(session);
        if (*slot && (*slot)->session) {
            if (slot == &lap_own_writer)
                lap_signal_stack_ensure(&(*slot)->signal_stack);
            return *slot;
        }
        if (session->identity.pid != getpid())
            return NULL;
    }
    refusals++;
    return NULL;
}

struct lap_writer *lap_writer_claim_own(void)
{
    struct lap_session *session = lap_session();

    return session ? claim_into(session, &lap_own_writer) : NULL;
}

struct lap_writer *lap_writer_in_lane(struct lap_writer *own, enum lap_lane lane)
{
    struct lap_writer **slot = &own->lanes[lane % LAP_LANES];

    return *slot ? *slot : claim_into(own->session, slot);
}

/* The rest is large, and a writer without a session never looks at it. */
static void wipe(struct lap_writer *writer)
{
    if (writer)
        memset(writer, 0, offsetof(struct lap_writer, fast.credit));
}

void lap_writer_wipe_own(void)
{
    for (size_t lane = 0; lap_own_writer && lane < LAP_LANES; lane++)
        wipe(lap_own_writer->lanes[lane]);
    wipe(lap_own_writer);
}

int lap_writer_prepare(struct lap_writer_ **out)
{
    struct lap_writer *writer = lap_writer_own();

    if (!writer)
        return atomic_load(&lap_recorder.started) ? -ENOMEM : -ENODEV;

    LAP_CRITICAL_SECTION;
    while (writer->reserved < writer->place.packet_count ||
           writer->rare_reserved < writer->rare_count)
        if (!lap_storage_reserve_packet(writer) || !lap_storage_reserve_rare_packet(writer))
            return -ENOMEM;
    touch(writer, sizeof *writer);
    touch((void *)writer->place.address, lap_writer_ring_size(writer));
    *out = &writer->fast;
    return 0;
}

/*
 * A handler that leaves by siglongjmp() never lets the record that it interrupted end, and a field
 * of a batch may trace. A handler
 * runs a signal frame below that record or on the alternate stack; we can tell if we do neither.
 */
static bool was_abandoned(const struct lap_writer *writer, uintptr_t frame)
{
    return lap_depth_below(writer->fast.state.last[0], frame) < LAP_SIGNAL_FRAME_ &&
           lap_signal_stack().ss_flags == 0;
}

struct lap_writer *lap_writer_find_idle(struct lap_writer *writer, uintptr_t frame)
{
    for (int depth = 1; writer && !lap_writer_is_idle(writer); depth++) {
        if (was_abandoned(writer, frame)) {
            LAP_CRITICAL_SECTION;

            /* Between a batch's records all is in order. The library may have been anywhere. */
            if (writer->fast.state.last[1] != LAP_HELD_)
                lap_packet_begin(writer);
            lap_unlock_(&writer->fast, LAP_IDLE_);
        } else if (depth == MAX_NESTING) {
            return NULL;
        } else {
            writer = writer->nested ? writer->nested : claim_into(writer->session, &writer->nested);
        }
    }
    return writer;
}

void lap_recorder_heartbeat(void)
{
    struct lap_writer *writer = lap_writer_own();

    if (writer)
        atomic_store_explicit(&writer->entry->heartbeats, ++writer->heartbeats,
                              memory_order_relaxed);
}

/* To the supervisor, a thread with no heartbeats is one that is not to be watched. */
void lap_recorder_idle(void)
{
    struct lap_writer *writer = lap_own_writer;

    if (writer && writer->session)
        atomic_store_explicit(&writer->entry->heartbeats, 0, memory_order_relaxed);
}
