/*
 * The long history that a dump has beside its CTF streams, ready to be read.
 *
 * Each ring has two sides: the past, which ends where the dump's own stream of it begins, and what
 * came after that stream's end. A side is turned into CTF packets for the dump's metadata by the
 * code that wrote the dump, a packet at a time. So memory grows with the rings, and not with their
 * length.
 */
#ifndef LAP_HISTORY_PAST_H
#define LAP_HISTORY_PAST_H

#include "base/pool.h"
#include "dump/junction.h"
#include "dump/walk.h"
#include "history/history.h"
#include "history/segment.h"

enum lap_side {
    LAP_SIDE_PAST,
    LAP_SIDE_AFTER,
    LAP_SIDES,
};

struct lap_past_ring {
    const struct lap_cut *cut; /* NULL if the dump has no stream of it. */
    bool has[LAP_SIDES];
    struct lap_block oldest; /* The first block that starts a packet. */
};

struct lap_past_segment {
    struct lap_segment_file file;
    uint64_t rings[4]; /* A bit for each ring that it has, modulo their number. */
};

struct lap_past {
    struct lap_problems *problems;
    struct lap_pool pool;
    struct lap_junction junction;
    bool shows[LAP_SIDES];
    uint64_t since_ns; /* Packets that ended before this may be left out. */

    LAP_VEC(struct lap_past_segment) segments;
    LAP_VEC(struct lap_past_ring) rings;
    uint64_t first_ns, last_ns; /* Of all that it shows; 0 if there is nothing. */

    /* All that the dump writer's walk and its encoder need. */
    struct lap_dump dump;
    struct lap_dump_request request;
    struct lap_dump_result result;

    struct lap_block_coder coder;
    uint8_t *piece, *stream_buffer;
};

/* `files` are those in the dump's folder `history`. Their strings are copied, and their data is
 * not. */
int lap_past_open(const struct lap_segment_file *files, size_t count, struct lap_problems *problems,
                  struct lap_past **out, struct lap_error *err);

/* Whether a packet belongs to that side. The last that the dump has belongs to what came after too.
 */
bool lap_past_is_on(const struct lap_past *past, const struct lap_block *block, enum lap_side side);

/* The rare events of a ring that are older than this are not in its past; the others are. */
int64_t lap_past_rare_until(const struct lap_past *past, size_t ring);

/* replay.c: one side of one ring, as CTF. */
struct lap_replay;

int lap_replay_open(struct lap_past *past, size_t ring, enum lap_side side, struct lap_replay **out,
                    struct lap_error *err);

/* 1 with some whole packets, which last until the next call; 0 at the end; or a lap_status. */
int lap_replay_next(struct lap_replay *replay, const uint8_t **data, size_t *size,
                    struct lap_error *err);
void lap_replay_close(struct lap_replay *replay);

#endif
