/*
 * What a recording process tells `lastlap run`: datagrams to the Unix socket whose path is in
 * LASTLAP_SUPERVISOR. For a process in a chroot, the same path is also bound as an abstract name.
 *
 * Sending never blocks, so a supervisor that is stopped or gone costs a running program nothing, or
 * with LASTLAP_SUPERVISOR_WAIT set at most LAP_NOTICE_WAIT_MS at the start of a dump. Only a crash
 * that the process cannot write itself waits longer.
 */
#ifndef LAP_ARENA_NOTICE_H
#define LAP_ARENA_NOTICE_H

#include "arena/layout.h"

enum {
    LAP_NOTICE_VERSION = 1,
    LAP_NOTICE_WAIT_MS = 200,
    LAP_HANDOVER_WAIT_MS = 20000,
};

/* For lap_config.flags: make no arena until the first event or dump. */
#define LAP_START_DEFERRED (UINT64_C(1) << 32)

enum lap_notice_kind {
    LAP_NOTICE_ARENA = 1, /* `path` is the new arena's, or empty if it is anonymous. */
    LAP_NOTICE_DUMPING,   /* Any datagram in reply ends the wait. */
    LAP_NOTICE_DUMPED,    /* `path` is the dump's, or empty if it failed. */
    LAP_NOTICE_HANDOVER,  /* It carries a socket, on which a byte says that the dump is written. */
    LAP_NOTICE_REAPED,
    LAP_NOTICE_TIMING,   /* The process times spans: see late.h. */
    LAP_NOTICE_SNAPSHOT, /* From `lastlap snapshot`. The reply says that the captures are added. */
};

/* A crash that the supervisor is to dump. Its fault is in the arena, and its threads are parked. */
struct lap_handover {
    uint64_t threads; /* The address of an array of struct lap_dump_thread. */
    uint32_t thread_count, thread_size;
    uint64_t message_address;
    uint64_t thrown_count, thrown_at[32];
    char exception_type[128];
    char message[720];
};

/* A child of the sender has ended. */
struct lap_reaped {
    int32_t pid; /* As the sender sees it. */
    int32_t wait_status;
};

struct lap_outside_snapshot {
    int32_t pid;
    char path[LAP_MAX_PATH + 120];
};

/* A path is sent up to its NUL. */
struct lap_notice {
    uint32_t version, kind;
    uint64_t arena_address;
    uint32_t crash; /* The dump is of a crash, and not one after which the process goes on. */
    union {
        char path[LAP_MAX_PATH + 128];
        unsigned char content[LAP_MAX_PATH + 128]; /* One of the structs above. */
    };
};

_Static_assert(sizeof(struct lap_handover) < LAP_MAX_PATH + 128, "it fits a notice");

#endif
