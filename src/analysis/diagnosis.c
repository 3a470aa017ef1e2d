#include "analysis/diagnosis.h"

#include "base/macros.h"
#include "base/parse.h"

#include <signal.h>
#include <string.h>

/* Linux maps nothing below this, by default. */
#define NULL_REGION 65536

static const struct lap_diagnosis null_pointer = {"null_pointer", "null pointer dereference"};
static const struct lap_diagnosis null_call = {"null_call", "call through a null pointer"};
static const struct lap_diagnosis bad_jump = {"bad_jump", "jump to memory that holds no code"};
static const struct lap_diagnosis closed_library = {"closed_library",
                                                    "use of a library that had been closed"};
static const struct lap_diagnosis exception = {"exception", "it aborted on a C++ exception"};
const struct lap_diagnosis lap_stack_overflow = {"stack_overflow", "stack overflow"};

static const struct {
    struct lap_diagnosis diagnosis;
    const char *functions; /* Globs: runtime functions that abort for this reason. */
} aborts[] = {
    {{"assertion", "an assertion failed"}, "*__assert_fail*"},
    {{"exception", "std::terminate, as for an uncaught C++ exception"},
     "std::terminate,__cxa_throw,__cxa_rethrow"},
    {{"heap_corruption", "the allocator found a bad free or a corrupt heap"},
     "malloc_printerr,*free,*malloc,*realloc,*calloc"},
    {{"buffer_overrun", "a compiler's check found a buffer overrun"},
     "*__stack_chk_fail*,*__chk_fail,*__fortify_fail"},
};

bool lap_cause_has_address(const struct lap_cause *cause)
{
    return lap_cause_is(cause, LAP_CAUSE_SIGNAL) && cause->code > 0 && cause->code != SI_KERNEL;
}

/* The fault lies beside the stack pointer, and below all of the stack that could be read. */
static bool is_overflow(const struct lap_thread *thread, uint64_t sp, uint64_t address)
{
    if (address <= sp)
        return sp - address <= 65536;
    if (address - sp < 4096 && !thread->stack.count)
        return true;
    return thread->stack.count && address < thread->stack.items[0].address &&
           address - sp < (16 << 20);
}

static const struct lap_diagnosis *diagnose_fault(const struct lap_process *process,
                                                  const struct lap_cause *cause)
{
    const struct lap_arch_info *arch = lap_arch_info(process->arch);
    const struct lap_thread *thread = lap_process_thread(process, cause->tid);
    uint64_t address = cause->address, pc, sp;
    bool jumped = thread && lap_thread_register(thread, arch->pc, &pc) && pc == address;

    if (address < NULL_REGION)
        return jumped ? &null_call : &null_pointer;
    if (!jumped && thread && lap_thread_register(thread, arch->sp, &sp) &&
        is_overflow(thread, sp, address))
        return &lap_stack_overflow;
    if (cause->code == SEGV_MAPERR && lap_process_module_at(process, address, process->dump_ns) &&
        !lap_process_module_at(process, address, LAP_AT_DUMP))
        return &closed_library;
    return jumped ? &bad_jump : NULL;
}

static const struct lap_diagnosis *diagnose_abort(const struct lap_cause *cause,
                                                  const struct lap_stack *stack)
{
    /* In newer glibc, __assert_fail() ends in a jump to a function that only debug files name. */
    if (strstr(cause->message, ": Assertion `"))
        return &aborts[0].diagnosis;
    LAP_VEC_FOR (frame, &stack->frames) {
        if (!frame->runtime)
            break;
        for (size_t i = 0; i < LAP_COUNT(aborts) && frame->location.function; i++)
            if (lap_globs_select(lap_text_of(aborts[i].functions), frame->location.function))
                return &aborts[i].diagnosis;
    }
    return NULL;
}

bool lap_cause_is_foreign(const struct lap_process *process, const struct lap_cause *cause)
{
    return cause->code <= 0 && cause->sender != process->pid;
}

const struct lap_diagnosis *lap_diagnose(const struct lap_process *process,
                                         const struct lap_cause *cause,
                                         const struct lap_stack *stack)
{
    if (lap_cause_has_address(cause) && cause->signal == SIGSEGV)
        return diagnose_fault(process, cause);
    if (lap_cause_is(cause, LAP_CAUSE_SIGNAL) && cause->signal == SIGABRT &&
        !lap_cause_is_foreign(process, cause))
        return *cause->exception_type ? &exception : diagnose_abort(cause, stack);
    return NULL;
}
