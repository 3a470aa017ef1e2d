/*
 * What a recording process tells `lastlap run`: datagrams to the Unix socket whose path is in
 * LASTLAP_SUPERVISOR. Sending never blocks, so a supervisor that is stopped or gone costs nothing,
 * or with LASTLAP_SUPERVISOR_WAIT set at most LAP_NOTICE_WAIT_MS at the start of a dump.
 */
#ifndef LAP_ARENA_NOTICE_H
#define LAP_ARENA_NOTICE_H

#include "arena/layout.h"

enum {
    LAP_NOTICE_VERSION = 1,
    LAP_NOTICE_WAIT_MS = 200
};

/* For lap_config.flags: make no arena until the first event or dump, as in a forked child. */
#define LAP_START_DEFERRED (UINT64_C(1) << 32)

enum lap_notice_kind {
    LAP_NOTICE_ARENA = 1, /* `path` is the new arena's, or empty if it is anonymous. */
    LAP_NOTICE_DUMPING,   /* Any datagram in reply ends the wait. */
    LAP_NOTICE_DUMPED,    /* `path` is the dump's, or empty if it failed. */
};

/* Sent up to the path's NUL. */
struct lap_notice {
    uint32_t version, kind;
    uint64_t arena_address;
    uint32_t crash; /* The dump is of a crash, and not one after which the process goes on. */
    char path[LAP_MAX_PATH + 128];
};

#endif
