/* Stop replies, and the signal numbers in them. */
#include "remote/session.h"

#include <inttypes.h>
#include <signal.h>

#define LLDB_LINE_SIZE 512
#define SIGNAL_COUNT 65
#define GDB_UNKNOWN_SIGNAL 143

/* gdb has numbers of its own, the same on every system. */
static int signal_for_client(const struct lap_gdb_session *session, int signal)
{
    static const uint8_t standard[] = {
        [SIGHUP] = 1,
        [SIGINT] = 2,
        [SIGQUIT] = 3,
        [SIGILL] = 4,
        [SIGTRAP] = 5,
        [SIGABRT] = 6,
        [SIGFPE] = 8,
        [SIGKILL] = 9,
        [SIGBUS] = 10,
        [SIGSEGV] = 11,
        [SIGSYS] = 12,
        [SIGPIPE] = 13,
        [SIGALRM] = 14,
        [SIGTERM] = 15,
        [SIGURG] = 16,
        [SIGSTOP] = 17,
        [SIGTSTP] = 18,
        [SIGCONT] = 19,
        [SIGCHLD] = 20,
        [SIGTTIN] = 21,
        [SIGTTOU] = 22,
        [SIGIO] = 23,
        [SIGXCPU] = 24,
        [SIGXFSZ] = 25,
        [SIGVTALRM] = 26,
        [SIGPROF] = 27,
        [SIGWINCH] = 28,
        [SIGUSR1] = 30,
        [SIGUSR2] = 31,
        [SIGPWR] = 32,
        [SIGSTKFLT] = GDB_UNKNOWN_SIGNAL,
    };

    if (signal < 0 || signal >= SIGNAL_COUNT)
        return GDB_UNKNOWN_SIGNAL;
    if (session->lldb)
        return signal;
    if (signal < 32)
        return standard[signal];
    /* The real-time signals 33 to 63 were numbered first. */
    return signal == 32 ? 77 : signal == 64 ? 78 : signal + 12;
}

int lap_gdb_session_signal_from_client(const struct lap_gdb_session *session, uint64_t number)
{
    for (int signal = 1; signal < SIGNAL_COUNT; signal++)
        if ((uint64_t)signal_for_client(session, signal) == number)
            return signal;
    return 0;
}

/* Each debugger expects the signal that its own server would have used, and does not pass it on. */
static int stop_signal(const struct lap_gdb_session *session, const struct lap_stop *stop)
{
    switch (stop->kind) {
    case LAP_STOP_ATTACHED:
        return session->lldb ? SIGSTOP : 0;
    case LAP_STOP_INTERRUPTED:
        return session->lldb ? SIGSTOP : SIGINT;
    case LAP_STOP_SIGNAL:
        return stop->number;
    case LAP_STOP_BREAKPOINT:
    case LAP_STOP_STEP:
    case LAP_STOP_EXEC:
        return SIGTRAP;
    default:
        return 0;
    }
}

static void write_text(struct lap_out *out, const char *key, const char *text)
{
    lap_out_format(out, "%s:", key);
    lap_out_hex(out, text, strlen(text));
    lap_out_char(out, ';');
}

/*
 * lldb reads memory by aligned lines, and gives up on a line whose first byte is missing. So it is
 * handed the start of each piece unasked, with one line more for the reads that cross over.
 */
static void write_unaligned_memory(const struct lap_saved_memory *memory, struct lap_out *out)
{
    LAP_VEC_FOR (piece, &memory->pieces) {
        size_t missing = piece->address % LLDB_LINE_SIZE;

        if (!missing)
            continue;
        lap_out_format(out, "memory:0x%" PRIx64 "=", piece->address);
        lap_out_hex(out, piece->bytes, LAP_MIN(piece->size, 2 * LLDB_LINE_SIZE - missing));
        lap_out_char(out, ';');
    }
}

static void write_lldb_keys(struct lap_gdb_session *session, const struct lap_stop *stop)
{
    static const char *const reasons[LAP_STOP_KILLED] = {
        [LAP_STOP_ATTACHED] = "signal", [LAP_STOP_INTERRUPTED] = "signal",
        [LAP_STOP_SIGNAL] = "signal",   [LAP_STOP_BREAKPOINT] = "breakpoint",
        [LAP_STOP_STEP] = "trace",      [LAP_STOP_UNTRACED] = "processor trace",
        [LAP_STOP_EXEC] = "exec",
    };

    write_text(&session->reply, "hexname",
               session->target->thread_name(session->target, stop->tid));
    if (reasons[stop->kind])
        lap_out_format(&session->reply, "reason:%s;", reasons[stop->kind]);
    if (stop->description[0])
        write_text(&session->reply, "description", stop->description);
    if (session->target->captured && stop->kind != LAP_STOP_NONE) {
        /* This makes lldb ask for the libraries, which it would otherwise look for in memory. */
        lap_out_string(&session->reply, "library:;");
        write_unaligned_memory(session->target->captured, &session->reply);
    }
}

void lap_gdb_session_write_stop(struct lap_gdb_session *session, const struct lap_stop *stop)
{
    struct lap_out *out = &session->reply;

    if (stop->kind == LAP_STOP_EXITED || stop->kind == LAP_STOP_KILLED) {
        if (stop->kind == LAP_STOP_EXITED)
            lap_out_format(out, "W%02x", stop->number);
        else
            lap_out_format(out, "X%02x", signal_for_client(session, stop->number));
        if (session->multiprocess)
            lap_out_format(out, ";process:%x", (unsigned)session->target->pid);
        return;
    }

    lap_out_format(out, "T%02xthread:", signal_for_client(session, stop_signal(session, stop)));
    lap_gdb_session_write_thread(session, stop->tid, out);
    lap_out_char(out, ';');
    if (stop->kind != LAP_STOP_NONE)
        session->selected = stop->tid;

    /* Only lldb's packets start tracing, whatever else their sender has said of itself. */
    if (session->lldb || stop->kind == LAP_STOP_UNTRACED)
        write_lldb_keys(session, stop);
    else if (stop->kind == LAP_STOP_BREAKPOINT && session->breakpoint_reasons)
        lap_out_string(out, "swbreak:;");
    else if (stop->kind == LAP_STOP_EXEC && session->exec_reasons)
        write_text(out, "exec", session->target->executable);
}
