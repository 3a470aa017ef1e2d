/*
 * What a debugger is shown: a dump or a live process. All threads run or all are stopped, and only
 * check() and interrupt() are called while they run. Signals have Linux's numbers.
 */
#ifndef LAP_REMOTE_TARGET_H
#define LAP_REMOTE_TARGET_H

#include "base/scope.h"
#include "capture/perf/collector.h"
#include "hw/recording.h"
#include "remote/registers.h"
#include "timeline/memory.h"

#include <fcntl.h>

/* For open_file(): a debugger may name a FIFO or a terminal. */
#define LAP_OPEN_HARMLESSLY (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

enum lap_stop_kind {
    LAP_STOP_NONE,
    LAP_STOP_ATTACHED, /* Also a dump that no signal caused. */
    LAP_STOP_INTERRUPTED,
    LAP_STOP_SIGNAL,
    LAP_STOP_BREAKPOINT,
    LAP_STOP_STEP,
    LAP_STOP_EXEC,
    LAP_STOP_UNTRACED, /* A new thread could not be given a trace buffer. */
    LAP_STOP_EXITED,
    LAP_STOP_KILLED,
};

struct lap_stop {
    enum lap_stop_kind kind;
    int32_t tid;
    int number; /* The signal, or the exit status. */
    char description[256];
};

struct lap_library {
    const char *path; /* On this machine. */
    uint64_t bias, dynamic_section;
    bool is_vdso; /* gdb finds it through the auxiliary vector. */
};

/* What one thread is to do. */
struct lap_action {
    int32_t tid; /* Or LAP_ALL_THREADS. The first action that covers a thread applies. */
    bool step;
    int signal;
};

struct lap_target;

/* What only a live process can do. */
struct lap_target_control {
    bool (*write_register)(struct lap_target *self, int32_t tid, const struct lap_register *which,
                           const uint8_t *value);
    bool (*write_memory)(struct lap_target *self, uint64_t address, const void *data, size_t size);
    bool (*set_breakpoint)(struct lap_target *self, uint64_t address, bool present);

    /* Threads that no action covers stay stopped. These set `running`, and when not, `stop`. */
    void (*resume)(struct lap_target *self, const struct lap_action *actions, size_t count);
    void (*check)(struct lap_target *self); /* After SIGCHLD. */
    void (*interrupt)(struct lap_target *self);
    void (*kill)(struct lap_target *self);
    void (*detach)(struct lap_target *self);
};

/* Embedded in each kind of target. */
struct lap_target {
    int32_t pid;
    const char *executable; /* On this machine; may be empty. */
    struct lap_gdb_registers registers;
    lap_id_list threads; /* Empty only when the process has gone. */
    bool running;
    struct lap_stop stop;
    uint64_t passed_signals; /* Bit n - 1: signal n is delivered without a stop. */

    LAP_VEC(uint64_t) auxiliary_vector;

    /* Of a dump, whose memory has holes and lacks the loader's list of libraries. */
    const struct lap_saved_memory *captured;
    LAP_VEC(struct lap_library) libraries;

    /* Intel PT: a dump's, or a live process's collector. If neither, `no_trace` says why. */
    const struct lap_hw_recording *recording;
    struct lap_collector *collector;
    struct lap_error no_trace;

    /* The name is never NULL, and lasts until the next call. */
    const char *(*thread_name)(struct lap_target *self, int32_t tid);
    /* False if the value is not known. */
    bool (*read_register)(struct lap_target *self, int32_t tid, const struct lap_register *which,
                          uint8_t *out);
    /* Returns how many bytes from `address` on are known. */
    size_t (*read_memory)(struct lap_target *self, uint64_t address, uint8_t *out, size_t size);
    /* For reading, as the process would find it; /proc/PID/task/TID/maps too. As open() fails. */
    int (*open_file)(struct lap_target *self, const char *path);
    /* Called when a debugger has connected. May be NULL. */
    int (*attach)(struct lap_target *self, struct lap_error *err);
    /* Leaves a live process running. */
    void (*close)(struct lap_target *self);
    const struct lap_target_control *control; /* NULL for a dump. */
};

static inline bool lap_target_has_thread(const struct lap_target *target, int32_t tid)
{
    return lap_id_list_has(&target->threads, tid);
}

static inline void lap_target_close(struct lap_target *target)
{
    if (target)
        target->close(target);
}
LAP_DEFINE_AUTO(struct lap_target, lap_target_close)

struct lap_symbol_paths;

/* All of it outlives the target. */
struct lap_dump_contents {
    const struct lap_process *process;
    const struct lap_saved_memory *memory;
    const struct lap_hw_recording *recording; /* Empty without hardware trace. */
    const struct lap_symbol_paths *symbol_paths;
    struct lap_problems *problems;
};

int lap_dump_target_open(const struct lap_dump_contents *contents, struct lap_target **out,
                         struct lap_error *err);

/* Checks that the process may be debugged, and leaves it alone until attach(). */
int lap_live_target_open(pid_t pid, struct lap_target **out, struct lap_error *err);

#endif
