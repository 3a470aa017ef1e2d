/*
 * Changes a module's plan in a running process, whose threads the tool has stopped.
 *
 * Three things could lead into bytes that the new patches overwrite: a thread that stands there, a
 * signal handler that will return there, and the generated code of an earlier plan, which a thread
 * may yet have to leave. Each is pointed at the instruction's new copy. Return addresses need
 * nothing, since no patch overwrites an instruction that follows a call.
 */
#include "base/macros.h"
#include "probe/agent/agent.h"
#include "probe/agent/applied.h"
#include "record/hooks.h"

#include <errno.h>

static bool is_signal_frame(uintptr_t frame)
{
    for (size_t i = 0; i < LAP_COUNT(LAP_NATIVE->frame_marks); i++) {
        const struct lap_arch_word *mark = &LAP_NATIVE->frame_marks[i];

        if ((*(const uint64_t *)(frame + mark->offset) & mark->mask) != mark->value)
            return false;
    }
    return true;
}

/* A frame that is no longer in use may be changed too, which does no harm. */
static void redirect_signal_frames(const struct lap_applied *applied,
                                   const struct lap_agent_thread *thread)
{
    const size_t pc_offset = lap_arch_signal_slot(LAP_NATIVE, LAP_NATIVE->pc);
    const size_t size = LAP_NATIVE->frame_context + sizeof(ucontext_t) / 2;
    const uintptr_t end = LAP_MIN(thread->stack_end, thread->sp + (64 << 20));

    for (uintptr_t frame = thread->sp & -(uintptr_t)8; frame + size <= end; frame += 8) {
        uint64_t *pc = (uint64_t *)(frame + pc_offset);

        if (*pc >= applied->low && *pc < applied->high && is_signal_frame(frame))
            *pc = lap_applied_redirect(applied, *pc);
    }
}

static int relink_all(const struct lap_applied *active)
{
    int status = 0;

    LAP_APPLIED_FOR(applied)
    if (status == 0 && applied->low == active->low)
        status = lap_applied_relink(applied, active);
    return status;
}

static struct lap_applied *active_plan_beside(const struct lap_applied *next)
{
    LAP_APPLIED_FOR(applied)
    if (applied->is_active && applied->low == next->low)
        return applied;
    return NULL;
}

static int exchange(struct lap_applied *earlier, struct lap_applied *next)
{
    int status = earlier ? lap_applied_deactivate(earlier) : 0;

    if (status < 0)
        return status;
    status = relink_all(next);
    if (status == 0)
        status = lap_applied_activate(next);
    if (status < 0 && earlier && relink_all(earlier) == 0)
        lap_applied_activate(earlier);
    return status;
}

static int replace(const struct lap_agent_change *change)
{
    struct lap_agent_thread *threads = (struct lap_agent_thread *)change->threads;
    struct lap_applied *next;
    int status =
        lap_applied_load((const void *)change->plan, change->plan_size, change->bias, &next);

    if (status < 0 || next->is_active)
        return status;

    /* The loader's plan is the agent's own. */
    struct lap_applied *earlier = active_plan_beside(next);
    if (earlier && earlier->is_loader)
        return next->code_size ? -ESTALE : 0;
    status = exchange(earlier, next);
    for (size_t i = 0; status == 0 && i < change->thread_count; i++) {
        threads[i].pc = lap_applied_redirect(next, threads[i].pc);
        if (next->plan->parts[LAP_PLAN_COPIES].size)
            redirect_signal_frames(next, &threads[i]);
    }
    return status;
}

int lap_agent_replace_(struct lap_agent_change *change)
{
    int status = -EAGAIN;

    lap_inside_++;

    int saved = errno;
    if (lap_agent_try_lock()) {
        status = replace(change);
        lap_agent_unlock();
    }
    errno = saved;
    lap_inside_--;
    return status;
}
