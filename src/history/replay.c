/* Joins a ring's blocks into its packets again, and has the dump writer turn those into CTF. */
#include "history/past.h"

#include "base/scope.h"

#include <errno.h>

#define LOSS_REASON "missing from the long history: the supervisor fell behind, or had no room"

enum {
    FIRST_INSTANCE = 1 << 20 /* Above those of a dump's own streams. */
};

struct lap_replay {
    struct lap_past *past;
    size_t ring;
    enum lap_side side;
    lap_block_list blocks; /* This ring's, in the segment before `next_segment`. */
    size_t next_segment, next_block;

    uint64_t next_sequence; /* The first packet that has not been had whole; 0 at the start. */
    bool ended;

    /* The walk compares each chunk with the one before, so two take turns. */
    struct lap_chunk chunks[2];
    struct lap_history history;
    struct lap_events events;

    /* The output from offset `base` on. Its first `given` bytes are the caller's. */
    struct lap_stream stream;
    LAP_VEC(uint8_t) bytes;
    uint64_t base;
    size_t given;
};

static void store(struct lap_stream *stream, const void *data, size_t size, uint64_t offset)
{
    struct lap_replay *self = LAP_CONTAINER(stream, struct lap_replay, stream);
    size_t end = offset - self->base + size;

    if (!LAP_VEC_RESERVE(&self->bytes, end)) {
        stream->error = ENOMEM;
        return;
    }
    memcpy(self->bytes.items + (offset - self->base), data, size);
    self->bytes.count = LAP_MAX(self->bytes.count, end);
}

int lap_replay_open(struct lap_past *past, size_t ring, enum lap_side side, struct lap_replay **out,
                    struct lap_error *err)
{
    const struct lap_cut *cut = past->rings.items[ring].cut;
    struct lap_replay *self = calloc(1, sizeof *self);

    if (!self)
        return lap_fail_memory(err);
    *self = (struct lap_replay){past, ring, side};
    self->history.chunks.items = self->chunks;
    self->stream = (struct lap_stream){
        .buffer = past->stream_buffer,
        .store = store,
        .packet = {LAP_CTF_MAGIC, .instance = FIRST_INSTANCE + ring * LAP_SIDES + side,
                   .pid = past->junction.pid},
    };
    self->events = (struct lap_events){&past->dump, &self->stream,
                                       lap_walk_over(&past->dump, &self->history, 0, 0)};
    /* The dump fitted the clock to other readings, and its events must still be in order with
     * these. */
    if (cut && side == LAP_SIDE_PAST)
        self->events.walk.latest_ns = cut->first_ns;
    if (cut && side == LAP_SIDE_AFTER) {
        self->events.walk.time_ns = cut->last_ns + 1;
        self->next_sequence = cut->last_sequence;
    }
    *out = self;
    return 0;
}

void lap_replay_close(struct lap_replay *replay)
{
    if (!replay)
        return;
    LAP_VEC_FREE(&replay->blocks);
    LAP_VEC_FREE(&replay->bytes);
    free(replay);
}

/* 1 with the next block of this ring and side, which stays the next; 0 if there is none. */
static int peek(struct lap_replay *self, struct lap_placed_block *out, struct lap_error *err)
{
    struct lap_past *past = self->past;

    for (;;) {
        for (; self->next_block < self->blocks.count; self->next_block++) {
            *out = self->blocks.items[self->next_block];
            if (out->block.kind != LAP_BLOCK_MARK && lap_past_is_on(past, &out->block, self->side))
                return 1;
        }
        if (self->next_segment == past->segments.count)
            return 0;

        const struct lap_past_segment *segment = &past->segments.items[self->next_segment++];
        if (!(segment->rings[self->ring / 64 % LAP_COUNT(segment->rings)] >> self->ring % 64 & 1))
            continue;
        self->next_block = 0;

        int status = lap_segment_list(&segment->file, self->ring, NULL, &self->blocks, err);
        if (status < 0)
            return status;
    }
}

/* Returns whether it could. Damage is reported, and the packet then counts as lost. */
static bool read_piece(struct lap_replay *self, const struct lap_placed_block *placed)
{
    struct lap_past *past = self->past;
    struct lap_error fault;

    if (lap_segment_read(&past->coder, &past->segments.items[self->next_segment - 1].file, placed,
                         past->piece, &fault) < 0) {
        lap_problem(past->problems, LAP_DAMAGE, fault.path, fault.offset, "%s", fault.message);
        return false;
    }
    memcpy(past->dump.packet + placed->block.offset, past->piece, placed->block.size);
    return true;
}

struct packet {
    struct lap_block first;
    size_t size; /* Of the records that could be had, from the start. */
    bool is_whole, is_wanted;
};

/* 1 with the next packet, whose records are then in dump.packet; 0 at the end. */
static int gather(struct lap_replay *self, struct packet *out, struct lap_error *err)
{
    struct lap_placed_block placed;
    int status = peek(self, &placed, err);
    bool broken = false;

    if (status <= 0)
        return status;
    *out = (struct packet){placed.block};
    out->is_wanted =
        placed.block.kind != LAP_BLOCK_LAST_PIECE || placed.block.time_ns >= self->past->since_ns;
    for (; status > 0 && placed.block.sequence == out->first.sequence;
         status = peek(self, &placed, err)) {
        broken |=
            placed.block.offset != out->size || (out->is_wanted && !read_piece(self, &placed));
        out->size += broken ? 0 : placed.block.size;
        out->is_whole = !broken && placed.block.kind == LAP_BLOCK_LAST_PIECE;
        self->next_block++;
    }
    return status < 0 ? status : 1;
}

static void put_loss(struct lap_replay *self, const struct lap_block *near, uint64_t count)
{
    struct lap_walk *walk = &self->events.walk;
    const struct lap_chunk *last = walk->chunk;

    /* At the last event before the gap, or else at the first after it. */
    if (!last)
        walk->time_ns = LAP_MAX(walk->time_ns, LAP_MIN(near->start.clock_ns, walk->latest_ns));
    lap_stream_own(
        &self->stream, LAP_OWN_LOST,
        &(struct lap_own_lost){last ? last->tid : near->tid, "packets", count, LOSS_REASON},
        walk->time_ns, last ? last->comm : near->comm);
    walk->chunk = NULL;
}

static void put_packet(struct lap_replay *self, const struct packet *packet)
{
    const struct lap_cut *cut = self->past->rings.items[self->ring].cut;
    size_t slot = self->events.walk.next_chunk % 2;
    struct lap_chunk *chunk = &self->chunks[slot];

    *chunk = (struct lap_chunk){self->past->dump.packet, packet->size, packet->first.start,
                                packet->first.tid};
    memcpy(chunk->comm, packet->first.comm, LAP_COMM_SIZE - 1);
    if (cut && self->side == LAP_SIDE_AFTER && packet->first.sequence == cut->last_sequence)
        chunk->seen = cut->last_size;
    self->events.walk.next_chunk = slot;
    self->events.walk.end = slot + 1;
    lap_events_continue(&self->events);
}

static void finish(struct lap_replay *self)
{
    const struct lap_past_ring *ring = &self->past->rings.items[self->ring];

    if (self->side == LAP_SIDE_PAST && ring->cut && self->next_sequence &&
        self->next_sequence < ring->cut->first_sequence)
        put_loss(self, &ring->oldest, ring->cut->first_sequence - self->next_sequence);
    lap_stream_end_packet(&self->stream);
    self->ended = true;
}

static int advance(struct lap_replay *self, struct lap_error *err)
{
    struct packet packet;
    int status = gather(self, &packet, err);

    if (status == 0)
        finish(self);
    /* The oldest packet may have lost its start when its segment made way for newer ones. */
    if (status <= 0 || (!self->next_sequence && packet.first.offset) ||
        packet.first.sequence < self->next_sequence)
        return LAP_MIN(status, 0);

    uint64_t missed =
        self->next_sequence ? packet.first.sequence - self->next_sequence : packet.first.missed;
    packet.first.comm[LAP_COMM_SIZE - 1] = '\0';
    if (missed && packet.is_wanted)
        put_loss(self, &packet.first, missed);
    if (packet.is_wanted)
        put_packet(self, &packet);
    self->next_sequence = packet.first.sequence + packet.is_whole;
    /* The buffer is shared with the other rings. */
    lap_stream_spill(&self->stream, NULL, 0);
    return 0;
}

int lap_replay_next(struct lap_replay *replay, const uint8_t **data, size_t *size,
                    struct lap_error *err)
{
    if (replay->given) {
        replay->bytes.count -= replay->given;
        replay->base += replay->given;
        memmove(replay->bytes.items, replay->bytes.items + replay->given, replay->bytes.count);
    }
    /* The packet that is still open stays, since an extra in the next chunk would change it. */
    while (replay->stream.whole == replay->base && !replay->ended && !replay->stream.error) {
        int status = advance(replay, err);

        if (status < 0)
            return status;
    }
    if (replay->stream.error)
        return lap_fail_memory(err);
    *data = replay->bytes.items;
    *size = replay->given = replay->stream.whole - replay->base;
    return *size > 0;
}
