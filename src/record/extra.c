/*
 * Whether an extra belongs to its thread's last event.
 *
 * The names must match, and the event must not have been switched off since. The hard case is a
 * signal handler that records the same event between the program's event and its extra. A handler
 * runs at least a signal frame away, so an event whose stack pointer is near the extra's is the
 * right one. One that is far away came from a handler or from a deep call, and only at the time of
 * the event can that be told, by unwinding. So a site's first event is vetted that way, and every
 * event of a name that has once had a far extra ("watched"). In doubt, the extra is dropped.
 */
#include "arena/switches.h"
#include "base/macros.h"
#include "record/crash.h"

enum {
    WATCHED_NAMES = 1024,
    VETTED_FRAMES = 128
};

static _Atomic uint32_t watched_names[WATCHED_NAMES];

bool lap_extra_is_watched(uint32_t name_hash)
{
    for (size_t i = 0; i < WATCHED_NAMES && watched_names[i]; i++)
        if (watched_names[i] == name_hash)
            return true;
    return false;
}

static void watch(uint32_t name_hash)
{
    for (size_t i = 0; i < WATCHED_NAMES; i++) {
        uint32_t present = 0;

        if (atomic_compare_exchange_strong(&watched_names[i], &present, name_hash) ||
            present == name_hash)
            break;
    }

    /*
     * In a child whose session has not begun, the sites would otherwise stay as the parent has
     * them.
     */
    struct lap_session *session = lap_recorder.latest_session ? lap_session() : NULL;
    for (uint32_t id = LAP_FIRST_SCHEMA; session && id < LAP_MAX_SCHEMAS; id++) {
        if (lap_recorder.plans[id].name_hash == name_hash) {
            lap_recorder.plans[id].watched = true;
            lap_switch_out_of_line(&session->tables, id);
        }
    }
}

void lap_extra_watch(const char *name)
{
    watch(lap_name_hash(name));
}

static enum lap_context context_of(const struct lap_unwind_start *caller)
{
    unsigned flags;

    lap_unwind(caller, false, NULL, VETTED_FRAMES, &flags);
    return flags & LAP_UNWIND_SIGNAL ? LAP_CONTEXT_HANDLER : LAP_CONTEXT_PLAIN;
}

enum lap_context lap_extra_vet(struct lap_plan *plan, uintptr_t frame,
                               const struct lap_unwind_start *caller)
{
    enum lap_context context = context_of(caller);

    if (!plan->seen) {
        plan->seen = true;
        plan->plain_frame = context == LAP_CONTEXT_PLAIN ? frame : 0;
    }
    return context;
}

static bool program_handles_signals(void)
{
    struct sigaction action;

    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && lap_handler_is_foreign(number, &action))
            return true;
    return false;
}

bool lap_extra_belongs(struct lap_writer *writer, uint32_t id, const uint32_t last[2],
                       uintptr_t frame, const struct lap_unwind_start *caller)
{
    uint32_t word = last[1] | LAP_WORD_ON;
    const struct lap_plan *event = &lap_recorder.plans[lap_word_id(word)];
    int32_t depth = lap_depth_below(last[0], frame);

    if (event->name_hash != lap_recorder.plans[id].name_hash ||
        word != (__atomic_load_n(event->word, __ATOMIC_RELAXED) | LAP_IDLE_))
        return false;
    if (writer->last.context == LAP_CONTEXT_HANDLER)
        return context_of(caller) == LAP_CONTEXT_HANDLER;
    if (LAP_LIKELY(depth > -LAP_SIGNAL_FRAME_ && depth < LAP_SIGNAL_FRAME_))
        return true;
    if (!event->watched)
        watch(event->name_hash);
    if (writer->last.context == LAP_CONTEXT_UNKNOWN &&
        ((event->plain_frame && !lap_depth_below(last[0], event->plain_frame)) ||
         !program_handles_signals()))
        writer->last.context = LAP_CONTEXT_PLAIN;
    return writer->last.context == LAP_CONTEXT_PLAIN;
}
