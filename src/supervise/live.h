/* A running process that records, seen from outside. Looking at it does not disturb it. */
#ifndef LAP_SUPERVISE_LIVE_H
#define LAP_SUPERVISE_LIVE_H

#include "dump/arena.h"
#include "dump/failure.h"
#include "supervise/arenas.h"
#include "supervise/remote_memory.h"
#include "supervise/writing.h"

struct lap_live {
    pid_t pid;
    pid_t task; /* A thread that has not ended: the first, unless that has. */
    int proc;   /* /proc/TASK, since that of a thread that has ended shows no memory. */
    uid_t uid;
    struct lap_identity identity; /* From the arena if that is whole, else from /proc. */

    /* An arena may have no file, or the memory may be denied, but not both. */
    struct lap_arena_file *file;
    struct lap_file_memory file_memory;
    struct lap_arena_source arena; /* For the functions of dump/arena.h. */
    bool readable;
    struct lap_remote_memory memory;
    lap_mapping_list mappings;
    lap_task_list tasks;
    struct lap_scratch scratch;
};

/* The mappings and tasks are those of this moment, so open it anew for each dump. */
int lap_live_open(pid_t pid, struct lap_live **out, struct lap_error *err);
int lap_live_open_any(pid_t pid, struct lap_live **out, struct lap_error *err); /* Or no arena. */
void lap_live_close(struct lap_live *live);
LAP_DEFINE_AUTO(struct lap_live, lap_live_close)

static inline bool lap_live_is_recording(const struct lap_live *live)
{
    return live->arena.file || live->arena.memory;
}

/* The part of a request that says where the process's arena and memory are. */
struct lap_dump_request lap_live_request(struct lap_live *live);

/*
 * Without `hold`, only threads that are blocked have a stack in the dump. With it all are stopped
 * meanwhile, where ptrace is allowed.
 */
int lap_live_dump(struct lap_live *live, const struct lap_dump_cause *causes, size_t cause_count,
                  bool hold, const struct lap_dump_settings *settings,
                  struct lap_dump_result *result, struct lap_error *err);

/* For a process whose threads are stopped. Where its memory is denied, `saved` gives the stack. */
int lap_live_dump_failure(struct lap_live *live, const struct lap_failure *failure,
                          struct lap_memory *saved, const struct lap_dump_settings *settings,
                          struct lap_dump_result *result, struct lap_error *err);

/* Turns events on or off. Returns how many of the events seen so far match, or a lap_status. */
int lap_live_switch(struct lap_live *live, const char *globs, bool on, struct lap_error *err);

/* The pid here of a live arena's process, which may be in a container; 0 if it is not visible. */
pid_t lap_live_pid_of(const struct lap_arena_file *file);

#endif
