/* The calling thread and its signal as a dump describes them, and a stack to dump on. */
#include "arch/signals.h"
#include "arena/clock.h"
#include "record/crash.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

void lap_thread_from_context(struct lap_dump_thread *thread, const ucontext_t *context, int error)
{
    const struct lap_writer *writer = lap_own_writer;

    *thread = (struct lap_dump_thread){
        .tid = lap_gettid(),
        .thread_pointer = lap_native_thread_pointer(),
        .error = error,
        .has_errno = true,
        .in_record = context && writer && writer->session && !lap_writer_is_idle(writer) &&
                     writer->fast.state.last[1] != LAP_HELD_,
    };
    syscall(SYS_prctl, PR_GET_NAME, thread->comm);
    if (context)
        thread->known = lap_arch_from_context(LAP_NATIVE, context, thread->registers);
}

void lap_failure_of_signal(struct lap_failure *out, int number, const siginfo_t *info,
                           const ucontext_t *context, int error)
{
    struct lap_dump_cause *cause = &out->cause;

    lap_thread_from_context(&out->thread, context, error);
    out->time_ns = lap_clock_ns(CLOCK_MONOTONIC);
    out->is_past = false;
    *cause = (struct lap_dump_cause){.kind = "signal", .tid = out->thread.tid, .signal = number};
    if (!info)
        return;
    cause->code = info->si_code;
    if (cause->code > 0)
        cause->address = (uintptr_t)info->si_addr;
    else
        cause->sender = info->si_pid;
}

bool lap_call_on_new_stack(void (*work)(void *), void *argument)
{
    char *stack = lap_map_scratch(LAP_DUMP_STACK);

    if (!stack)
        return false;
    lap_call_on_stack(work, argument, stack + LAP_DUMP_STACK);
    lap_unmap(stack, LAP_DUMP_STACK);
    return true;
}
