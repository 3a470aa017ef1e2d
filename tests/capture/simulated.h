/*
 * A machine with a trace unit, for one that has none.
 *
 * simulated_system.c takes the place of the seam, src/capture/perf/system.c. It has the sysfs files
 * of an Intel CPU, and lays out rings as the kernel does; events that need no trace unit go to the
 * real kernel. simulated_cpu.c fills the rings with the Intel PT of threads that it single-steps.
 * A machine with a cs_etm folder is CoreSight's, and simulated_coresight.c fills its rings.
 *
 * SIMULATED_MACHINE names a folder. The state is a file there, so the two parts may be in different
 * processes. Files under its sys/ and proc/ replace the machine's, and these empty ones change how
 * it behaves: no-trace-unit, no-cgroup-perf, unprivileged, unstable-tsc, flips-branches, and for
 * CoreSight sink-busy and trbe-erratum.
 */
#ifndef TESTS_CAPTURE_SIMULATED_H
#define TESTS_CAPTURE_SIMULATED_H

#include "hw/pt_writer.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/types.h>

struct simulated_event {
    bool open, enabled, filtered;
    int fd;
    struct perf_event_attr attr;
    pid_t pid;
    int cpu;
    size_t page, aux; /* Offsets in the state; 0 until mapped. */
    size_t records_size, aux_size;
    uint64_t written; /* Bytes of trace. */
    bool flips_branches;

    struct pt_writer writer;
    pid_t running_pid, running_tid; /* Whose trace is being written; 0 if nobody's. */
    uint64_t next_address;
    uint64_t announced; /* A bit for each CPU whose trace ID has had its record. */
};

#define SIMULATED_UNITS 8

/* A CPU's CoreSight trace unit. */
struct simulated_unit {
    pid_t pid, tid;
    int event;      /* The one that it traces for, counted from 1; 0 if it is off. */
    uint64_t start; /* What that event had written by then. */
    unsigned calls;
};

/* The ETR, which all CPUs share unless they have TRBE. */
struct simulated_sink {
    int users, first_user;
    uint64_t written;
    uint8_t bytes[64 << 10];
};

struct simulated_machine {
    pthread_mutex_t lock;
    bool ready;
    struct simulated_event events[256];
    size_t used;       /* Of the state. */
    int mappings;      /* How many are in use. */
    int calls_to_fail; /* If positive, the open or map that counts it down to 0 fails. */
    uint64_t counter;
    struct simulated_unit units[SIMULATED_UNITS];
    struct simulated_sink sink;
};

struct simulated_machine *simulated_machine(void);

/* Of a file in the machine's folder. The path lasts until the thread's next call. */
const char *simulated_path(const char *name);
bool simulated_has(const char *name);
bool simulated_is_coresight(void);

/* The counter runs at 4 GHz, and perf's clock is this far ahead of CLOCK_MONOTONIC. */
#define SIMULATED_CLOCK_LEAD_NS 7000000000

/* Each reading is later than the last. */
uint64_t simulated_counter(void);

/*
 * Adds to the machine's file "steps", the truth that tests compare with. The address 0 marks where
 * tracing was paused: for that thread, or with tid 0 on the last of the CPUs.
 */
void simulated_log(pid_t tid, uint64_t address);

/* What the hardware and its driver do. The caller holds the lock, if anyone else might run. */
void simulated_write_trace(struct simulated_event *event, const void *bytes, size_t size);
void simulated_write_record(struct simulated_event *event, uint32_t type, uint16_t misc,
                            const void *body, size_t size, pid_t pid, pid_t tid, int cpu);
void simulated_publish(struct simulated_event *event);
void simulated_wake(const struct simulated_event *event);
void simulated_record_switch(int cpu, pid_t pid, pid_t tid, uint16_t misc);
void simulated_enter(struct simulated_event *event, pid_t pid, pid_t tid);
void simulated_leave(struct simulated_event *event);
struct pt_writer *simulated_writer(struct simulated_event *event);

/* The same for CoreSight. The event is the one that would trace that thread there, or NULL. */
struct simulated_event *simulated_coresight_event(int cpu, pid_t tid);
void simulated_coresight_enter(int cpu, pid_t pid, pid_t tid);
void simulated_coresight_call(int cpu, uint64_t caller, uint64_t function);
void simulated_coresight_leave(int cpu);
void simulated_coresight_stop(const struct simulated_event *event);

/*
 * Stand-ins for ptrace() and waitpid(). A thread that is being traced is single-stepped, though to
 * the caller it seems to run.
 */
long simulated_ptrace(int request, pid_t tid, void *address, void *data);
pid_t simulated_waitpid(pid_t which, int *status, int options);

/* For a program that nobody ptraces: starts a process that steps it from here on. */
void simulated_cpu_start(void);

/* For such a program: returns once the supervisor has the calling thread traced. */
void simulated_cpu_wait_until_traced(void);

#endif
