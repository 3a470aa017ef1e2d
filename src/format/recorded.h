/*
 * The events that `lastlap run --record` makes, and what each means. docs/io-heap-locks.md lists
 * their fields. A program's own event of the same name is told apart by its lack of a `caller`.
 */
#ifndef LAP_FORMAT_RECORDED_H
#define LAP_FORMAT_RECORDED_H

#include "base/macros.h"

#include <string.h>

enum lap_recorded {
    LAP_RECORDED_NONE,

    LAP_RECORDED_INPUT,
    LAP_RECORDED_OUTPUT,
    LAP_RECORDED_PLAIN_INPUT,  /* What TLS has decrypted, */
    LAP_RECORDED_PLAIN_OUTPUT, /* or is to encrypt. */
    LAP_RECORDED_SYSLOG,
    LAP_RECORDED_OPEN,
    LAP_RECORDED_ACCEPT,
    LAP_RECORDED_CONNECT,
    LAP_RECORDED_CLOSE,

    /* An allocation is recorded after the call and a release before it, so lives never overlap. */
    LAP_RECORDED_ALLOCATION,
    LAP_RECORDED_RELEASE,
    LAP_RECORDED_RESIZE, /* realloc() is about to release the block, unless it fails. */

    LAP_RECORDED_LOCK_WAIT,
};

#define LAP_RECORDED_CALLER "caller"
/* A descriptor's path or addresses. Scrubbing empties it, as it does references. */
#define LAP_RECORDED_FILE "file"

/* How many bytes of each read and write are kept, if not 256. */
#define LAP_IO_HEAD_VARIABLE "LASTLAP_IO_HEAD"
#define LAP_LARGEST_IO_HEAD 4080

/* A socket's `file` is "PROTOCOL LOCAL", followed by this and the peer if it has one. */
#define LAP_PEER_MARK "->"

/* The `reason` of a hang that `run --hang` found by the locks, and not by heartbeats. */
#define LAP_REASON_OF_DEADLOCK "deadlock"

static inline enum lap_recorded lap_recorded_named(const char *name)
{
    static const struct {
        const char *name;
        enum lap_recorded meaning;
    } events[] = {
        {"io.read", LAP_RECORDED_INPUT},
        {"io.recv", LAP_RECORDED_INPUT},
        {"io.write", LAP_RECORDED_OUTPUT},
        {"io.send", LAP_RECORDED_OUTPUT},
        {"io.tls_read", LAP_RECORDED_PLAIN_INPUT},
        {"io.tls_write", LAP_RECORDED_PLAIN_OUTPUT},
        {"io.syslog", LAP_RECORDED_SYSLOG},
        {"io.open", LAP_RECORDED_OPEN},
        {"io.accept", LAP_RECORDED_ACCEPT},
        {"io.connect", LAP_RECORDED_CONNECT},
        {"io.close", LAP_RECORDED_CLOSE},
        {"heap.malloc", LAP_RECORDED_ALLOCATION},
        {"heap.calloc", LAP_RECORDED_ALLOCATION},
        {"heap.realloc", LAP_RECORDED_ALLOCATION},
        {"heap.memalign", LAP_RECORDED_ALLOCATION},
        {"heap.new", LAP_RECORDED_ALLOCATION},
        {"heap.free", LAP_RECORDED_RELEASE},
        {"heap.delete", LAP_RECORDED_RELEASE},
        {"heap.resize", LAP_RECORDED_RESIZE},
        {"lock.mutex", LAP_RECORDED_LOCK_WAIT},
        {"lock.read", LAP_RECORDED_LOCK_WAIT},
        {"lock.write", LAP_RECORDED_LOCK_WAIT},
    };

    for (size_t i = 0; i < LAP_COUNT(events); i++)
        if (strcmp(name, events[i].name) == 0)
            return events[i].meaning;
    return LAP_RECORDED_NONE;
}

#endif
