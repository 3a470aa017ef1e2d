/*
 * Times the spans that LASTLAP_SLOW names. The late thread makes the dump itself, at the span's
 * end: nothing else could be sure to find the span still in the ring.
 */
#include "arena/clock.h"
#include "record/crash.h"

static void remove_span(struct lap_writer *writer, size_t index)
{
    writer->span_count--;
    memmove(&writer->spans[index], &writer->spans[index + 1],
            (writer->span_count - index) * sizeof *writer->spans);
}

void lap_span_begin(struct lap_writer *writer, const struct lap_plan *plan)
{
    /* The oldest has most likely been left by longjmp(), and will never end. */
    if (writer->span_count == LAP_MAX_OPEN_SPANS)
        remove_span(writer, 0);
    writer->spans[writer->span_count++] =
        (struct lap_open_span){plan->name_hash, lap_clock_ns(CLOCK_MONOTONIC)};
}

uint64_t lap_span_end(struct lap_writer *writer, const struct lap_plan *plan)
{
    for (size_t i = writer->span_count; i-- > 0;) {
        if (writer->spans[i].name_hash == plan->name_hash) {
            uint64_t duration_ns = lap_clock_ns(CLOCK_MONOTONIC) - writer->spans[i].begin_ns;

            remove_span(writer, i);
            return duration_ns;
        }
    }
    return 0;
}

void lap_span_was_late(struct lap_session *session, const char *name, uint64_t duration_ns,
                       uint64_t limit_ns)
{
    uint64_t now_ns = lap_clock_ns(CLOCK_MONOTONIC),
             last_ns = atomic_load(&session->slow_dumped_ns);

    /* A span that was open during the last such dump may be late only because of it. */
    if ((last_ns && (last_ns > now_ns - duration_ns ||
                     now_ns - last_ns < lap_recorder.settings.slow_interval_ns)) ||
        !atomic_compare_exchange_strong(&session->slow_dumped_ns, &last_ns, UINT64_MAX)) {
        lap_count_loss(session, LAP_LOST_TRIGGERS);
        return;
    }
    lap_snapshot_for((struct lap_dump_cause){
        .kind = "slow", .reason = name, .duration_ns = duration_ns, .limit_ns = limit_ns});
    atomic_store(&session->slow_dumped_ns, lap_clock_ns(CLOCK_MONOTONIC));
}
