/*
 * Keeps the long history of a run's processes: `--history` and `--after`.
 *
 * One thread drains the rings, so that nothing that the supervisor does holds it up. Another waits
 * for the disk, a few times a second. Every function accepts NULL, which keeps nothing.
 */
#ifndef LAP_SUPERVISE_KEEPER_H
#define LAP_SUPERVISE_KEEPER_H

#include "supervise/arenas.h"
#include "supervise/writing.h"

struct lap_keeper_options {
    uint64_t size;     /* Of all processes' history on disk. 0: only what follows a dump is kept. */
    uint64_t after_ns; /* 0: nothing that follows is. */
};

struct lap_keeper;

/* Call it after the command has been forked. *out is NULL if the options ask for nothing. */
int lap_keeper_start(struct lap_keeper_options options, const struct lap_dump_settings *settings,
                     struct lap_keeper **out, struct lap_error *err);
void lap_keeper_stop(struct lap_keeper *keeper);

void lap_keeper_add(struct lap_keeper *keeper, pid_t pid, const struct lap_arena_file *file);

/* The process has ended. Its history goes, once the dumps that were waiting for it have had it. */
void lap_keeper_remove(struct lap_keeper *keeper, pid_t pid);

/* A dump of the process is about to be written, so what follows must be kept from now on. */
void lap_keeper_expect_dump(struct lap_keeper *keeper, pid_t pid);

/* Gives a dump its past. If the process goes on, the dump gets what follows when that is over. */
void lap_keeper_add_to_dump(struct lap_keeper *keeper, pid_t pid, const char *dump, bool survives);

/* Whether some dump is waiting for what follows it. */
bool lap_keeper_is_waiting(const struct lap_keeper *keeper);

/* Completes the dumps whose time is up. */
void lap_keeper_tick(struct lap_keeper *keeper);

#endif
