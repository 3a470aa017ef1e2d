/*
 * A tracefs instance of our own: a set of ring buffers with its own events, clock and options.
 * Nothing outside it is written to.
 *
 * The kernel refuses to remove an instance while one of its files is open, so that is the test of
 * whether its reader lives. Opening an instance first removes those whose readers were killed.
 */
#ifndef LAP_KERNEL_INSTANCE_H
#define LAP_KERNEL_INSTANCE_H

#include "base/error.h"
#include "base/parse.h"
#include "base/pool.h"
#include "base/vec.h"
#include "kernel/page.h"

#include <sys/types.h>

struct lap_instance_cpu {
    int32_t number;
    int fd;
};

struct lap_instance_event {
    const char *system;
    struct lap_text format;
    bool hidden; /* Enabled for the task model, and not asked for. */
    bool named;  /* Asked for, and not as one of a group such as "default". */
};

struct lap_instance {
    char name[48]; /* Empty: not open. */
    int tracefs, folder, guard;
    LAP_VEC(struct lap_instance_cpu) cpus;
    LAP_VEC(struct lap_instance_event) events;

    struct lap_text header_page, header_event;
    struct lap_page_layout layout;
    size_t page_size;
    uint64_t buffer_size; /* Of each CPU. */
    struct lap_pool pool; /* Holds every text. */
};

/*
 * The instance overwrites its oldest events, runs on the kernel's CLOCK_MONOTONIC, and is stopped.
 * A buffer_size of 0 is a default that suits the number of CPUs. Close it after a failure too.
 */
int lap_instance_open(struct lap_instance *instance, uint64_t buffer_size, struct lap_error *err);

/* Accepts a zeroed struct. */
void lap_instance_close(struct lap_instance *instance);

/* Sets a file of the instance; or adds to it, if it is a list such as set_event_pid. */
int lap_instance_write(const struct lap_instance *instance, const char *file, const char *text,
                       struct lap_error *err);

/* `folder` is the instance's, or its `tracefs` for what only the top has. */
int lap_instance_read(struct lap_instance *instance, int folder, const char *file,
                      struct lap_text *out, struct lap_error *err);

/* Reads a file of unknown size into the pool. Returns 0 or an errno. */
int lap_read_pseudo_file(int folder, const char *path, struct lap_pool *pool, struct lap_text *out);

/* Adds an event to `events`, and enables it unless it is one of the tracer's own. */
int lap_instance_enable(struct lap_instance *instance, struct lap_text system, struct lap_text name,
                        bool hidden, struct lap_error *err);

/* Records only what involves this thread, the others given, and what they start from now on. */
int lap_instance_follow(const struct lap_instance *instance, int32_t tid, struct lap_error *err);

/* Takes a CPU's oldest page into `page`: its size, 0 if there is none, or a lap_status. */
ssize_t lap_instance_take_page(const struct lap_instance *instance,
                               const struct lap_instance_cpu *cpu, uint8_t *page,
                               struct lap_error *err);

/*
 * choice.c: enables the events of a list such as lap_kernel_options has, and what the task model
 * needs besides. *all_switches says whether sched_switch was chosen.
 */
int lap_instance_choose(struct lap_instance *instance, const char *list, bool *all_switches,
                        struct lap_error *err);

#endif
