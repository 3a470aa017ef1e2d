/* Another process's threads: listing them, and stopping them with ptrace. Not for the recorder. */
#ifndef LAP_OS_THREADS_H
#define LAP_OS_THREADS_H

#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>
#include <sys/types.h>

/* Appends a process's threads: none if it has gone. */
int lap_threads_list(pid_t pid, lap_id_list *out, struct lap_error *err);

/* A thread that has been asked to stop. On AArch64, also what it was doing just before. */
struct lap_interruption {
    pid_t tid;
    uint64_t sleeps;  /* How often it had gone to sleep. */
    uint64_t call[9]; /* If it slept in a system call: the number, six arguments, sp and pc. */
};

/* Makes the calling thread its tracer and asks it to stop. False if it has gone or is refused. */
bool lap_thread_interrupt(pid_t tid, struct lap_interruption *out);

/*
 * Reads the registers of an interrupted thread, in a dump's order, and arranges that the stop does
 * not make its system call fail. Returns a bit for each register; 0 if it has not stopped yet.
 */
uint64_t lap_thread_stopped_registers(const struct lap_interruption *thread, uint64_t *registers);

/* Lets a stopped thread go on. One that never stopped is released only when its tracer ends. */
void lap_thread_release(pid_t tid);

#endif
