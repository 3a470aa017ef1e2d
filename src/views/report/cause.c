/*
 * Signals and their codes have the same numbers on x86-64 and AArch64, so the host's names serve.
 */
#include "views/report/cause.h"

#include "base/macros.h"
#include "base/parse.h"

#include <inttypes.h>
#include <signal.h>

enum {
    NULL_REGION = 65536, /* Linux maps nothing below this, by default. */
    SECCOMP_CODE = 1,    /* SYS_SECCOMP, which glibc's headers lack. */
};

static const struct signal_code {
    int signal, code;
    const char *name, *meaning;
} signal_codes[] = {
#define CODE(signal, code, meaning)                                                                \
    {                                                                                              \
        signal, code, #code, meaning                                                               \
    }
    CODE(SIGSEGV, SEGV_MAPERR, "access to unmapped memory"),
    CODE(SIGSEGV, SEGV_ACCERR, "access to protected memory"),
    CODE(SIGSEGV, SEGV_PKUERR, "access denied by a protection key"),
    CODE(SIGSEGV, SI_KERNEL, "protection fault, as from a garbage or misaligned pointer"),
    CODE(SIGBUS, BUS_ADRALN, "misaligned access"),
    CODE(SIGBUS, BUS_ADRERR,
         "access to a mapping with nothing behind it, such as a truncated file"),
    CODE(SIGBUS, BUS_OBJERR, "hardware error"),
    CODE(SIGBUS, BUS_MCEERR_AR, "failed memory hardware"),
    CODE(SIGBUS, SI_KERNEL, "garbage stack or frame pointer"),
    CODE(SIGFPE, FPE_INTDIV, "integer division by zero, or its overflow"),
    CODE(SIGFPE, FPE_INTOVF, "integer overflow"),
    CODE(SIGFPE, FPE_FLTDIV, "floating-point division by zero"),
    CODE(SIGFPE, FPE_FLTOVF, "floating-point overflow"),
    CODE(SIGFPE, FPE_FLTUND, "floating-point underflow"),
    CODE(SIGFPE, FPE_FLTRES, "inexact floating-point result"),
    CODE(SIGFPE, FPE_FLTINV, "invalid floating-point operation"),
    CODE(SIGILL, ILL_ILLOPC, "illegal instruction"),
    CODE(SIGILL, ILL_ILLOPN, "illegal instruction, or a trap that the compiler placed"),
    CODE(SIGILL, ILL_PRVOPC, "privileged instruction"),
    CODE(SIGTRAP, TRAP_BRKPT, "breakpoint or trap instruction"),
    CODE(SIGTRAP, SI_KERNEL, "breakpoint instruction"),
    {SIGSYS, SECCOMP_CODE, "SYS_SECCOMP", "system call that a seccomp filter forbids"},
    CODE(0, SI_USER, NULL),
    CODE(0, SI_QUEUE, NULL),
    CODE(0, SI_TKILL, NULL),
#undef CODE
};

static const struct {
    const char *name, *meaning;
    const char *functions; /* Globs: runtime functions that abort for this reason. */
} diagnoses[] = {
    [LAP_DIAGNOSIS_NONE] = {NULL},
    [LAP_DIAGNOSIS_NULL_POINTER] = {"null_pointer", "null pointer dereference"},
    [LAP_DIAGNOSIS_NULL_CALL] = {"null_call", "call through a null pointer"},
    [LAP_DIAGNOSIS_BAD_JUMP] = {"bad_jump", "jump to memory that holds no code"},
    [LAP_DIAGNOSIS_CLOSED_LIBRARY] = {"closed_library", "use of a library that had been closed"},
    [LAP_DIAGNOSIS_STACK_OVERFLOW] = {"stack_overflow", "stack overflow"},
    [LAP_DIAGNOSIS_ASSERTION] = {"assertion", "an assertion failed", "*__assert_fail*"},
    [LAP_DIAGNOSIS_EXCEPTION] = {"exception", "std::terminate, as for an uncaught C++ exception",
                                 "std::terminate,__cxa_throw,__cxa_rethrow"},
    [LAP_DIAGNOSIS_HEAP] = {"heap_corruption", "the allocator found a bad free or a corrupt heap",
                            "malloc_printerr,*free,*malloc,*realloc,*calloc"},
    [LAP_DIAGNOSIS_OVERRUN] = {"buffer_overrun", "a compiler's check found a buffer overrun",
                               "*__stack_chk_fail*,*__chk_fail,*__fortify_fail"},
};

static const struct signal_code *find_code(const struct lap_cause *cause)
{
    for (size_t i = 0; i < LAP_COUNT(signal_codes); i++)
        if (signal_codes[i].code == cause->code &&
            (!signal_codes[i].signal || signal_codes[i].signal == cause->signal))
            return &signal_codes[i];
    return NULL;
}

const char *lap_cause_code_name(const struct lap_cause *cause)
{
    const struct signal_code *code = lap_cause_is(cause, "signal") ? find_code(cause) : NULL;

    return code ? code->name : NULL;
}

bool lap_cause_has_address(const struct lap_cause *cause)
{
    return lap_cause_is(cause, "signal") && cause->code > 0 && cause->code != SI_KERNEL;
}

const char *lap_diagnosis_name(enum lap_diagnosis diagnosis)
{
    return diagnoses[diagnosis].name;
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

static enum lap_diagnosis diagnose_fault(const struct lap_process *process,
                                         const struct lap_cause *cause)
{
    const struct lap_arch_info *arch = lap_arch_info(process->arch);
    const struct lap_thread *thread = lap_process_thread(process, cause->tid);
    uint64_t address = cause->address, pc, sp;
    bool jumped = thread && lap_thread_register(thread, arch->pc, &pc) && pc == address;

    if (address < NULL_REGION)
        return jumped ? LAP_DIAGNOSIS_NULL_CALL : LAP_DIAGNOSIS_NULL_POINTER;
    if (!jumped && thread && lap_thread_register(thread, arch->sp, &sp) &&
        is_overflow(thread, sp, address))
        return LAP_DIAGNOSIS_STACK_OVERFLOW;
    if (cause->code == SEGV_MAPERR && lap_process_module_at(process, address, process->dump_ns) &&
        !lap_process_module_at(process, address, LAP_AT_DUMP))
        return LAP_DIAGNOSIS_CLOSED_LIBRARY;
    return jumped ? LAP_DIAGNOSIS_BAD_JUMP : LAP_DIAGNOSIS_NONE;
}

static enum lap_diagnosis diagnose_abort(const struct lap_stack *stack)
{
    LAP_VEC_FOR (frame, &stack->frames) {
        if (!frame->runtime)
            break;
        for (size_t i = 0; i < LAP_COUNT(diagnoses) && frame->location.function; i++)
            if (diagnoses[i].functions &&
                lap_globs_select(lap_text_of(diagnoses[i].functions), frame->location.function))
                return (enum lap_diagnosis)i;
    }
    return LAP_DIAGNOSIS_NONE;
}

bool lap_cause_is_foreign(const struct lap_process *process, const struct lap_cause *cause)
{
    return cause->code <= 0 && cause->sender != process->pid;
}

enum lap_diagnosis lap_diagnose(const struct lap_process *process, const struct lap_cause *cause,
                                const struct lap_stack *stack)
{
    if (lap_cause_has_address(cause) && cause->signal == SIGSEGV)
        return diagnose_fault(process, cause);
    if (lap_cause_is(cause, "signal") && cause->signal == SIGABRT &&
        !lap_cause_is_foreign(process, cause))
        return diagnose_abort(stack);
    return LAP_DIAGNOSIS_NONE;
}

static const char *signal_sentence(struct lap_pool *pool, const struct lap_process *process,
                                   const struct lap_cause *cause, enum lap_diagnosis diagnosis)
{
    const struct signal_code *code = find_code(cause);
    const char *meaning = diagnosis ? diagnoses[diagnosis].meaning : code ? code->meaning : NULL;
    struct lap_word name = lap_signal_name(cause->signal);

    if (lap_cause_is_foreign(process, cause) && cause->sender)
        return lap_pool_format(pool, "was ended by %s, sent by pid %d", name.text, cause->sender);
    if (lap_cause_is_foreign(process, cause))
        return lap_pool_format(pool, "was ended by %s, sent by another process", name.text);
    if (!meaning && cause->code <= 0)
        meaning = cause->signal == SIGABRT ? "it aborted itself" : "it sent itself the signal";
    if (!meaning)
        meaning = "a fault";
    if (lap_cause_has_address(cause) && (cause->signal == SIGSEGV || cause->signal == SIGBUS))
        return lap_pool_format(pool, "crashed with %s: %s (address 0x%" PRIx64 ")", name.text,
                               meaning, cause->address);
    return lap_pool_format(pool, "crashed with %s: %s", name.text, meaning);
}

const char *lap_cause_sentence(struct lap_pool *pool, const struct lap_process *process,
                               const struct lap_cause *cause, enum lap_diagnosis diagnosis)
{
    struct lap_word took = lap_duration(cause->duration_ns), limit = lap_duration(cause->limit_ns);
    const char *colon = *cause->reason ? ": " : "";

    if (lap_cause_is(cause, "signal"))
        return signal_sentence(pool, process, cause, diagnosis);
    if (lap_cause_is(cause, "hang"))
        return lap_pool_format(pool, "hung: a thread gave no heartbeat for %s (limit %s)",
                               took.text, limit.text);
    if (lap_cause_is(cause, "slow"))
        return lap_pool_format(pool, "ran slow: span %s took %s (limit %s)", cause->reason,
                               took.text, limit.text);
    if (lap_cause_is(cause, "snapshot"))
        return lap_pool_format(pool, "was running when this snapshot was taken%s%s", colon,
                               cause->reason);
    if (lap_cause_is(cause, "killed") && cause->signal)
        return lap_pool_format(pool, "was killed by %s%s%s", lap_signal_name(cause->signal).text,
                               colon, cause->reason);
    if (lap_cause_is(cause, "killed"))
        return lap_pool_format(pool, "was killed, or ended without cleaning up%s%s", colon,
                               cause->reason);
    return lap_pool_format(pool, "was dumped (%s)%s%s", cause->kind, colon, cause->reason);
}
