/*
 * What a recording process tells `lastlap run`: datagrams to the Unix socket whose path is in
 * LASTLAP_SUPERVISOR. For a process in a chroot, the same path is also bound as an abstract name.
 *
 * Sending never blocks, so a supervisor that is stopped or gone costs a running program nothing, or
 * with LASTLAP_SUPERVISOR_WAIT set at most LAP_NOTICE_WAIT_MS at the start of a dump. Only a crash
 * that the process cannot write itself waits longer, and with --together any crash or exit.
 */
#ifndef LAP_ARENA_NOTICE_H
#define LAP_ARENA_NOTICE_H

#include "arena/layout.h"

#include <sys/un.h>

enum {
    LAP_NOTICE_VERSION = 1,
    LAP_NOTICE_WAIT_MS = 200,
    LAP_TOGETHER_WAIT_MS = 8000,
    LAP_HANDOVER_WAIT_MS = 20000,
};

/* For lap_config.flags: make no arena until the first event or dump. */
#define LAP_START_DEFERRED (UINT64_C(1) << 32)

enum lap_notice_kind {
    LAP_NOTICE_ARENA = 1, /* `path` is the new arena's, or empty if it is anonymous. */
    LAP_NOTICE_DUMPING,   /* Any datagram in reply ends the wait. */
    LAP_NOTICE_DUMPED,    /* `path` is the dump's, or empty if it failed. */
    LAP_NOTICE_HANDOVER,  /* It carries a socket: see enum lap_answer. */
    LAP_NOTICE_REAPED,
    LAP_NOTICE_TIMING,   /* The process times spans: see late.h. */
    LAP_NOTICE_SNAPSHOT, /* From `lastlap snapshot`. The reply says that the captures are added. */
    LAP_NOTICE_ENDING, /* With --together, the process waits to hear that no other has just died. */
    LAP_NOTICE_INCIDENT, /* From another supervisor of the group. */
};

/* For lap_notice.crash. */
enum lap_dump_occasion {
    LAP_OCCASION_RUNNING, /* The process goes on. */
    LAP_OCCASION_CRASH,
    LAP_OCCASION_FAILURE, /* It is exiting with a status other than 0. */
};

/* A sender that encloses a socket waits until all its copies are closed. A byte may come first. */
enum lap_answer {
    LAP_ANSWER_NONE,
    LAP_ANSWER_DUMPED,   /* To a handover. */
    LAP_ANSWER_NEEDLESS, /* To the dump of a failure: the process is in an incident already. */
};

struct lap_incident_notice {
    char reason[112];
    char folder[LAP_MAX_PATH];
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
    uint32_t crash; /* An enum lap_dump_occasion. */
    union {
        char path[LAP_MAX_PATH + 128];
        unsigned char content[LAP_MAX_PATH + 128]; /* One of the structs above. */
    };
};

_Static_assert(sizeof(struct lap_handover) < LAP_MAX_PATH + 128, "it fits a notice");

/* Async-signal-safe. `enclosed` is a descriptor to send along, or -1. Sets errno on failure. */
bool lap_notice_send(int fd, const struct sockaddr_un *address, const struct lap_notice *notice,
                     size_t content_size, int enclosed);

/* Waits on the other end of an enclosed socket. Async-signal-safe. */
enum lap_answer lap_notice_await(int fd, uint64_t deadline_ns);

#endif
