/* The calling thread and its signal as a dump describes them, and a stack to dump on. */
#include "record/crash.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

void lap_thread_from_context(struct lap_dump_thread *thread, const ucontext_t *context)
{
    *thread = (struct lap_dump_thread){.tid = lap_gettid()};
    prctl(PR_GET_NAME, thread->comm);
    if (context)
        thread->known = lap_arch_from_context(LAP_NATIVE, context, thread->registers);
}

struct lap_dump_cause lap_cause_of(const struct lap_signal *signal)
{
    struct lap_dump_cause cause = {.kind = "signal", .tid = lap_gettid(), .signal = signal->number};

    if (!signal->info)
        return cause;
    cause.code = signal->info->si_code;
    if (cause.code > 0)
        cause.address = (uintptr_t)signal->info->si_addr;
    else
        cause.sender = signal->info->si_pid;
    return cause;
}

bool lap_call_on_new_stack(void (*work)(void *), void *argument)
{
    char *stack = lap_map_private(LAP_DUMP_STACK);

    if (!stack)
        return false;
    lap_call_on_stack(work, argument, stack + LAP_DUMP_STACK);
    munmap(stack, LAP_DUMP_STACK);
    return true;
}
