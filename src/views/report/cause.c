/* Signals and their codes have the same numbers on every processor here, so the host's names serve.
 */
#include "views/report/cause.h"

#include "base/macros.h"
#include "base/words.h"

#include <inttypes.h>
#include <signal.h>

/* SYS_SECCOMP, which glibc's headers lack. */
#define SECCOMP_CODE 1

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
    const struct signal_code *code =
        lap_cause_is(cause, LAP_CAUSE_SIGNAL) ? find_code(cause) : NULL;

    return code ? code->name : NULL;
}

static const char *signal_sentence(struct lap_pool *pool, const struct lap_process *process,
                                   const struct lap_cause *cause,
                                   const struct lap_diagnosis *diagnosis)
{
    const struct signal_code *code = find_code(cause);
    const char *meaning = diagnosis ? diagnosis->meaning : code ? code->meaning : NULL;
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

static const char *other_sentence(struct lap_pool *pool, const struct lap_cause *cause)
{
    struct lap_word took = lap_duration(cause->duration_ns), limit = lap_duration(cause->limit_ns);
    const char *colon = *cause->reason ? ": " : "";

    if (lap_cause_is(cause, LAP_CAUSE_HANG) && strcmp(cause->reason, LAP_REASON_OF_DEADLOCK) == 0)
        return lap_pool_format(pool, "hung: a thread was blocked for %s (limit %s)", took.text,
                               limit.text);
    if (lap_cause_is(cause, LAP_CAUSE_HANG))
        return lap_pool_format(pool, "hung: a thread gave no heartbeat for %s (limit %s)",
                               took.text, limit.text);
    if (lap_cause_is(cause, LAP_CAUSE_SLOW))
        return lap_pool_format(pool, "ran slow: span %s took %s (limit %s)", cause->reason,
                               took.text, limit.text);
    if (lap_cause_is(cause, LAP_CAUSE_PANIC))
        return "panicked, and exited";
    if (lap_cause_is(cause, LAP_CAUSE_EXIT))
        return lap_pool_format(pool, "exited with status %d", cause->code);
    if (lap_cause_is(cause, LAP_CAUSE_PEER))
        return lap_pool_format(pool, "was running when %s", cause->reason);
    if (lap_cause_is(cause, LAP_CAUSE_SNAPSHOT))
        return lap_pool_format(pool, "was running when this snapshot was taken%s%s", colon,
                               cause->reason);
    if (lap_cause_is(cause, LAP_CAUSE_RESET))
        return "was being recorded when the machine went down";
    if (lap_cause_is(cause, LAP_CAUSE_KILLED) && cause->signal)
        return lap_pool_format(pool, "was killed by %s%s%s", lap_signal_name(cause->signal).text,
                               colon, cause->reason);
    if (lap_cause_is(cause, LAP_CAUSE_KILLED))
        return lap_pool_format(pool, "was killed, or ended without cleaning up%s%s", colon,
                               cause->reason);
    return lap_pool_format(pool, "was dumped (%s)%s%s", cause->name, colon, cause->reason);
}

const char *lap_cause_sentence(struct lap_pool *pool, const struct lap_process *process,
                               const struct lap_cause *cause, const struct lap_diagnosis *diagnosis)
{
    if (cause->kind == LAP_CAUSE_SIGNAL)
        return signal_sentence(pool, process, cause, diagnosis);

    const char *sentence = other_sentence(pool, cause);
    return sentence && diagnosis ? lap_pool_format(pool, "%s: %s", sentence, diagnosis->meaning)
                                 : sentence;
}
