/* Where a dump's bytes come from. Reading never faults, whatever the address. */
#ifndef LAP_DUMP_MEMORY_H
#define LAP_DUMP_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LAP_READ_BATCH = 256
};

struct lap_read {
    uint64_t address;
    void *into;
    size_t size;
    size_t got; /* The result: the size of the readable prefix. */
};

/* Embedded in each kind of source. */
struct lap_memory {
    /* Up to LAP_READ_BATCH at once, because a system call for each would be most of a dump. */
    void (*read)(struct lap_memory *self, struct lap_read *reads, size_t count);
};

static inline size_t lap_memory_read(struct lap_memory *memory, uint64_t address, void *into,
                                     size_t size)
{
    struct lap_read read = {address, into, size, 0};

    memory->read(memory, &read, 1);
    return read.got;
}

/* A file, whose offsets are the addresses. The descriptor stays the caller's. */
struct lap_file_memory {
    struct lap_memory memory;
    int fd;
};

struct lap_file_memory lap_file_memory(int fd);

/*
 * This process. The kernel copies through a memfd, or failing that a pipe, and so reports a bad
 * address instead of raising a signal. process_vm_readv() would too, but seccomp filters kill for
 * it.
 */
struct lap_own_memory {
    struct lap_memory memory;
    int fds[2]; /* To read from, and to write to. */
};

int lap_own_memory_open(struct lap_own_memory *own); /* 0 or -errno. */
void lap_own_memory_close(struct lap_own_memory *own);

/* How large this process may make a file: beyond that the kernel kills it with SIGXFSZ. */
uint64_t lap_file_size_limit(void);

#endif
