/*
 * Traps lead into generated code, and a fault in there is shown at the original instruction: to the
 * recorder, and to the program's own handler, which may unwind or throw from it.
 */
#include "arena/moved.h"
#include "base/search.h"
#include "probe/agent/applied.h"
#include "record/hooks.h"

struct place {
    uint64_t pc, sp;
};

/* This thread's latest fault in generated code. */
static __thread struct {
    struct place real, shown;
} latest __attribute__((tls_model("initial-exec")));

static uint64_t *register_in(ucontext_t *context, unsigned number)
{
    return (uint64_t *)(void *)((char *)context + LAP_NATIVE->context_registers) +
           LAP_NATIVE->registers[number].sigcontext;
}

/* A trap may be delivered after its plan was taken out, so any plan of the module will do. */
static bool take_trap(uint64_t *pc)
{
    uintptr_t trap = *pc - LAP_NATIVE->trap_advance, found = 0;

    LAP_APPLIED_FOR(applied)
    {
        if (trap < applied->low || trap >= applied->high)
            continue;

        const struct lap_plan_header *plan = applied->plan;
        size_t count;
        const struct lap_plan_patch *patches =
            LAP_PLAN_PART(plan, LAP_PLAN_PATCHES, struct lap_plan_patch, count);
        size_t index = LAP_PARTITION(i, count, applied->bias + patches[i].address < trap);
        if (index < count && applied->bias + patches[index].address == trap &&
            patches[index].is_trap && (!found || applied->is_active))
            found = (uintptr_t)applied->mapping + patches[index].offset;
    }
    if (found)
        *pc = found;
    return found;
}

static bool is_generated(uintptr_t pc)
{
    LAP_APPLIED_FOR(applied)
    if (pc - (uintptr_t)applied->mapping < applied->code_size)
        return true;
    return false;
}

static bool before(int number, siginfo_t *info, ucontext_t *context)
{
    uint64_t *pc = register_in(context, LAP_NATIVE->pc), *sp = register_in(context, LAP_NATIVE->sp);

    if (number == SIGTRAP && info->si_code == LAP_NATIVE->trap_code && take_trap(pc))
        return true;
    if (!is_generated(*pc))
        return false;
    latest.real = (struct place){*pc, *sp};
    lap_moved_to_origin((const unsigned char *)(*pc & -(uintptr_t)LAP_MOVED_PAGE), pc, sp);
    latest.shown = (struct place){*pc, *sp};
    if (info && info->si_code > 0 && (uintptr_t)info->si_addr == latest.real.pc)
        info->si_addr = (void *)*pc;
    return false;
}

/* The handler may also have skipped to the next instruction, which a patch may have overwritten. */
static void after(ucontext_t *context)
{
    uint64_t *pc = register_in(context, LAP_NATIVE->pc), *sp = register_in(context, LAP_NATIVE->sp);

    if (*pc == latest.shown.pc && *sp == latest.shown.sp) {
        *pc = latest.real.pc;
        *sp = latest.real.sp;
        latest.shown = (struct place){0};
        return;
    }
    LAP_APPLIED_FOR(applied)
    if (*pc >= applied->low && *pc < applied->high && applied->is_active)
        *pc = lap_applied_redirect(applied, *pc);
}

void lap_agent_filter_faults(void)
{
    static const struct lap_fault_filter filter = {before, after};
    static bool added;

    if (!added)
        lap_hooks_()->add_filter(&filter);
    added = true;
}
