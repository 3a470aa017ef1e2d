/*
 * A Linux core file of any processor in arch/, from the kernel or from gdb.
 *
 * Memory that the core leaves out, or lost by being cut short, is absent and never zero.
 */
#ifndef LAP_SYMBOLS_CORE_H
#define LAP_SYMBOLS_CORE_H

#include "arch/arch.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/vec.h"

struct lap_core_thread {
    int32_t tid;
    uint64_t registers[LAP_MAX_REGISTERS]; /* In a dump's order. */
    uint64_t known;
};

/* A range of the process's address space. */
struct lap_core_segment {
    uint64_t start, end;
    const uint8_t *bytes; /* Its first `size` bytes; the rest is absent. */
    size_t size;
    bool readable, writable, executable;
};

/* A file that was mapped. The path may end in " (deleted)". */
struct lap_core_mapping {
    uint64_t start, end;
    uint64_t offset; /* In bytes. */
    const char *path;
};

/* Everything points into the mapped file. */
struct lap_core {
    enum lap_arch arch;
    int32_t pid;
    uint32_t uid;
    char program[17]; /* The main thread's name. */

    /* What the first thread received; signal is 0 in a core of a running process. */
    int32_t signal, code;
    int32_t sender;   /* The pid that sent the signal, or 0. */
    uint64_t address; /* Of the fault, or 0. */

    LAP_VEC(struct lap_core_thread) threads;
    LAP_VEC(struct lap_core_segment) segments; /* Ascending. */
    LAP_VEC(struct lap_core_mapping) mappings;
    const uint8_t *auxv;
    size_t auxv_size;

    struct lap_file file;
};

/* A core that was cut short opens, with a LAP_DAMAGE problem. problems may be NULL. */
int lap_core_open(const char *path, struct lap_problems *problems, struct lap_core **out,
                  struct lap_error *err);
void lap_core_close(struct lap_core *core);
LAP_DEFINE_AUTO(struct lap_core, lap_core_close)

/* The segment that holds an address; NULL if it was not mapped, or gdb left it out whole. */
const struct lap_core_segment *lap_core_segment_at(const struct lap_core *core, uint64_t address);

/* Copies as many bytes from `address` on as are there without a gap, and returns how many. */
size_t lap_core_read(const struct lap_core *core, uint64_t address, void *out, size_t size);

/* An entry of the auxiliary vector, such as AT_PHDR; 0 if it is absent. */
uint64_t lap_core_auxv(const struct lap_core *core, uint64_t type);

#endif
