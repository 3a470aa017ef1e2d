/*
 * The dump writer: an arena and a source of memory in, a CTF folder out.
 *
 * It is async-signal-safe, and trusts nothing that it reads. The process may go on writing
 * meanwhile. It needs about 64 KiB of stack and four descriptors. It writes in the order of worth,
 * and at the deadline or on a full disk publishes what it has, with a loss for the rest.
 */
#ifndef LAP_DUMP_DUMP_H
#define LAP_DUMP_DUMP_H

#include "arch/arch.h"
#include "dump/arena.h"

#define LAP_DEFAULT_REF_BUDGET (UINT64_C(16) << 20)
#define LAP_DEFAULT_QUOTA (UINT64_C(512) << 20)
#define LAP_MAX_REF_BUDGET (UINT64_C(2) << 30)

/* docs/dump-format.md explains the members. */
struct lap_dump_cause {
    const char *kind, *reason;
    int32_t tid; /* -1: no thread in particular. */
    int32_t signal, code, sender;
    uint64_t address, duration_ns, limit_ns;
    const char *message;      /* The program's last words, or NULL, */
    uint64_t message_address; /* and where it had them, in case that is secret. */
    const char *exception_type;
    const uint64_t *thrown_at;
    size_t thrown_count;
};

struct lap_dump_thread {
    int32_t tid; /* As the process itself sees it. */
    char comm[LAP_COMM_SIZE];
    uint64_t known; /* Bit n: registers[n] is set. */
    uint64_t registers[LAP_REGISTER_SLOTS];
    uint64_t thread_pointer; /* 0 if unknown. */
    int32_t error;           /* Its errno, if has_errno. */
    bool has_errno;
    bool in_record;      /* It was stopped inside a tracepoint, whose event is lost. */
    int32_t peeked_task; /* Its name in /proc, if it was not stopped for its registers; else 0. */
    uint64_t switches;   /* How often it had left a CPU before that. */
};

enum {
    LAP_RED_ZONE = 128, /* A stack is saved from this far below its pointer. */
};

struct lap_dump_mapping {
    uint64_t start, end, offset;
    const char *path; /* Not NULL. */
    bool readable, executable;
};

/* How far a series of dumps has come. It starts zeroed, and each dump brings it up to date. */
struct lap_dump_progress {
    size_t notes_size, ring_count;
    struct lap_ring_progress {
        uint64_t start, sequence; /* Where the ring is, and its newest packet that was seen, */
        size_t size;              /* with this many bytes of records. */
    } rings[LAP_MAX_RINGS];
    uint64_t missed_packets, missed_events; /* The second is an estimate. */
};

struct lap_dump_request {
    /*
     * The arena: a file, or else an address in `memory`. With neither, the dump has only the cause,
     * the threads and the modules.
     */
    struct lap_memory *arena_file;
    uint64_t arena_address;
    const struct lap_identity *identity; /* If the arena has none that is whole. May be NULL. */

    struct lap_memory *memory;       /* NULL: the process is gone. */
    struct lap_memory *saved_memory; /* Without `memory`, where stacks are read. May be NULL. */
    bool memory_denied;              /* It is not gone, but may not be read. */
    bool undumpable;                 /* As the kernel says; the arena can say so too. */
    bool running;                    /* Its threads are still writing. */

    const struct lap_dump_cause *causes; /* At least one. */
    size_t cause_count;
    const struct lap_dump_thread *threads;
    size_t thread_count;
    int proc; /* /proc/PID, for threads that were peeked at. 0: this process. */
    const struct lap_dump_mapping *mappings; /* By rising address. */
    size_t mapping_count;

    /* Zero or NULL leaves each of these to the arena. */
    const char *folder;
    const char *annotations; /* As in LASTLAP_ANNOTATE, for a process that has no arena. */
    const char *refs;        /* Applied besides the arena's rules. */
    uint64_t ref_budget, quota;
    uint64_t time_ns;   /* Of the cause. By default now if it is running, else its last event. */
    bool time_is_exact; /* It stands even if there are later events. */

    /* If it is set, the dump has only the events that the series has not had, and no globals. */
    struct lap_dump_progress *progress;

    int folder_fd;            /* If above 0, the folder itself, which was opened earlier. */
    struct lap_range reserve; /* Zeroed memory, for when mmap() fails. It is left zeroed. */
    uint64_t deadline_ns;     /* 0: never. */
    bool no_sync;             /* Do not wait for the disk. The arena can say so too. */

    /* If not NULL, it is called once the rings will not be read again, unless they are too large.
     */
    void (*on_copied)(void *context);
    void *context;

    /*
     * If not NULL, it calls work(argument) on up to `count` threads at once, and waits for them.
     * The memories above must then allow that.
     */
    void (*on_threads)(void *(*work)(void *), void *argument, size_t count);
};

struct lap_dump_result {
    char path[LAP_MAX_PATH + 128]; /* Of the dump; on failure, of the folder for it. */
    int incomplete;                /* An errno, if the dump lacks a part. It opens all the same. */
    bool damaged;                  /* Some of the arena could not be decoded. */
};

/* Writes and publishes a dump, and then enforces the quota. Returns 0 or -errno. */
int lap_dump_write(const struct lap_dump_request *request, struct lap_dump_result *result);

/* Fills in a module's extent, bias and build-id from its ELF header at `start`. */
bool lap_module_inspect(struct lap_memory *memory, uint64_t start, struct lap_module_entry *module);

/* Waits until the files in a folder, and their names, are on the disk. */
void lap_dump_sync(int folder);

/* Removes dumps, never the first nor `kept`, until the folder's dumps fit in `quota` bytes. */
void lap_dump_enforce_quota(int folder, uint64_t quota, const char *kept);

#endif
