/*
 * The file history/junction of a dump: where the long history meets the dump's own streams, and
 * what it takes to turn that history into the same CTF. docs/dump-format.md describes it.
 *
 * It is this header, the two tables of schemas, the secret ranges, and a cut for each ring.
 */
#ifndef LAP_DUMP_JUNCTION_H
#define LAP_DUMP_JUNCTION_H

#include "arena/layout.h"

#define LAP_JUNCTION_MAGIC "lapjunc\n"
#define LAP_JUNCTION_VERSION 1

/* In lap_identity.flags: a supervisor drains the rings, so dumps need a junction. */
#define LAP_IS_DRAINED (UINT32_C(1) << 30)

struct lap_junction {
    char magic[8];
    uint32_t version, arch;
    int32_t pid;
    uint32_t withhold_memory;
    struct lap_instant start;
    uint64_t ns_per_tick, time_ns;
    uint32_t index_size, schemas_size, secret_count, cut_count;
    char refs[2][LAP_MAX_RULES]; /* The arena's rules, and the request's. */
};

/* What the dump's own stream has of a ring. */
struct lap_cut {
    uint32_t ring; /* Its place in the arena's table. */
    int32_t tid;
    uint64_t first_sequence, last_sequence;
    uint64_t last_size; /* Bytes of records of the last packet. */
    struct lap_instant start;
    uint64_t first_ns, last_ns;
    char rare[16]; /* The name of its stream of rare events, or empty. */
};

#endif
