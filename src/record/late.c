/*
 * Gets a span that ran late dumped. Under `lastlap run` its thread only raises a flag (see
 * arena/late.h) and goes on, unless it would lap the span before the supervisor has copied it.
 * Otherwise the thread writes the dump, since nothing else could.
 */
#include "arena/clock.h"
#include "base/macros.h"
#include "record/crash.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PATIENCE_S = 10, /* After this, a supervisor is taken to have died with a flag raised. */
    POLL_NS = 50000,
    CLOCK_ERROR_NS = 50000, /* A packet's start is an estimate. */
};

/* Whether a flag is in a state from LAP_LATE_RAISED to `last`, and the supervisor still has time.
 */
static bool is_pending(const struct lap_session *session, enum lap_late_state last)
{
    uint64_t until_ns = session->late.until_ns;

    for (size_t i = 0; until_ns && i < LAP_LATE_FLAGS; i++) {
        uint32_t state = session->arena->late.flags[i].state;

        if (state >= LAP_LATE_RAISED && state <= last)
            return lap_clock_ns(CLOCK_MONOTONIC) < until_ns;
    }
    return false;
}

static void wait_while_pending(const struct lap_session *session, enum lap_late_state last)
{
    int error = errno;

    while (is_pending(session, last))
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = POLL_NS}, NULL);
    errno = error;
}

void lap_late_prepare(struct lap_session *session)
{
    LAP_CRITICAL_SECTION;

    /* The page fault, now and not at a deadline. */
    atomic_fetch_or(&session->arena->late.raised, 0);
    lap_notify(session, LAP_NOTICE_TIMING, false, "");
}

/* Whether the supervisor has it, or has too many already. */
static bool raise_flag(struct lap_session *session, const struct lap_dump_cause *cause,
                       uint64_t now_ns)
{
    struct lap_late_flags *late = &session->arena->late;
    struct lap_late_flag *flag = late->flags;
    bool is_behind = is_pending(session, LAP_LATE_COPIED);
    size_t size = strlen(cause->reason) + 1;

    if (!lap_recorder.settings.supervisor[0] || size > sizeof flag->name)
        return false;
    while (!atomic_compare_exchange_strong(&flag->state, &(uint32_t){LAP_LATE_LOWERED},
                                           LAP_LATE_FILLING))
        if (++flag == late->flags + LAP_LATE_FLAGS) {
            if (is_behind)
                lap_count_loss(session, LAP_LOST_TRIGGERS);
            return is_behind;
        }
    flag->tid = cause->tid;
    flag->duration_ns = cause->duration_ns;
    flag->limit_ns = cause->limit_ns;
    memcpy(flag->name, cause->reason, size);
    /* Release: the supervisor reads the state, and only then what it covers. */
    atomic_store_explicit(&flag->state, LAP_LATE_RAISED, memory_order_release);

    session->late.until_ns = now_ns + PATIENCE_S * LAP_NS_PER_S;
    late->raised++;
    if (syscall(SYS_futex, &late->raised, FUTEX_WAKE, 1) > 0 || is_behind)
        return true;
    flag->state = LAP_LATE_LOWERED;
    session->late.until_ns = 0;
    return false;
}

void lap_late_dump(struct lap_writer *writer, const char *name, uint64_t duration_ns,
                   uint64_t limit_ns)
{
    struct lap_session *session = writer->session;
    struct lap_dump_cause cause = {"slow", name, writer->tid, .duration_ns = duration_ns,
                                   .limit_ns = limit_ns};
    uint64_t now_ns = lap_clock_ns(CLOCK_MONOTONIC),
             last_ns = atomic_load(&session->late.dumped_ns);
    int error = errno;

    /* A span that was open during the last such dump may be late only because of it. */
    if ((last_ns && (last_ns > now_ns - duration_ns ||
                     now_ns - last_ns < lap_recorder.settings.slow_interval_ns)) ||
        !atomic_compare_exchange_strong(&session->late.dumped_ns, &last_ns, UINT64_MAX)) {
        lap_count_loss(session, LAP_LOST_TRIGGERS);
        return;
    }
    if (raise_flag(session, &cause, now_ns)) {
        if (!writer->late_from_ns)
            writer->late_from_ns = now_ns - LAP_MIN(now_ns - 1, duration_ns + CLOCK_ERROR_NS);
    } else {
        lap_snapshot_for(cause);
        /* The supervisor may have missed the first notice. */
        lap_late_prepare(session);
    }
    atomic_store(&session->late.dumped_ns, lap_clock_ns(CLOCK_MONOTONIC));
    errno = error;
}

void lap_late_protect(struct lap_writer *writer, uint32_t slot)
{
    struct lap_session *session = writer->session;
    uint32_t count = writer->place.packet_count;

    if (is_pending(session, LAP_LATE_RAISED)) {
        /* That packet's events end where those of the one after it start. */
        if (writer->sequence < count ||
            lap_writer_packet(writer, (slot + 1) % count)->start.clock_ns < writer->late_from_ns)
            return;
        wait_while_pending(session, LAP_LATE_RAISED);

        /* The wait must not make the next span late. */
        uint64_t last_ns = session->late.dumped_ns;
        if (last_ns != UINT64_MAX)
            atomic_compare_exchange_strong(&session->late.dumped_ns, &last_ns,
                                           lap_clock_ns(CLOCK_MONOTONIC));
    }
    writer->late_from_ns = 0;
}

void lap_late_finish(const struct lap_session *session)
{
    wait_while_pending(session, LAP_LATE_COPIED);
}
