/*
 * Single-steps every thread of a program with ptrace. The addresses are a truth that no trace
 * decoder had a hand in.
 */
#ifndef TESTS_HW_STEPPER_H
#define TESTS_HW_STEPPER_H

#include "base/vec.h"
#include "hw/pt/x86.h"

#include <sys/types.h>

struct stepped {
    uint64_t address, next;
    struct lap_x86_instruction instruction;
    bool interrupted; /* It did not run: a signal came first. */
};

struct stepped_thread {
    pid_t tid;
    LAP_VEC(struct stepped) steps;
};

struct stepped_run {
    pid_t pid;
    LAP_VEC(struct stepped_thread *) threads;
    char *maps; /* /proc/PID/maps, as it last was. */
    uint8_t *vdso;
    size_t vdso_size;
};

/*
 * Runs a command to its end, or exits with a message. With from_stop, stepping starts only once
 * the program has raised SIGSTOP, before which it must have one thread.
 */
void step_program(char **command, bool from_stop, struct stepped_run *run);

#endif
