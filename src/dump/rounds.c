/*
 * Writes the histories so that the newest events are safe first.
 *
 * A stream must run from old to new. So a long history is written several times: its newest part at
 * first, and then eight times as much in each round, to a file that replaces the last only once it
 * is whole. That costs a seventh more, and a deadline or a full disk finds a good file in place.
 */
#include "arena/clock.h"
#include "dump/stream.h"
#include "format/files.h"
#include "os/line.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    FIRST_BYTES = 2 << 20, /* Of records: no more than this is written in the first round. */
    FEWEST_BYTES = 256,
    GROWTH = 8,
};

/* How many chunks to try next; no more than it has written if it is finished. */
static size_t choose(const struct lap_dump *dump, struct lap_history *history)
{
    uint64_t time_left = lap_dump_time_left(dump);
    size_t count = history->ceiling;

    while (count / GROWTH > history->written && count * history->chunks.items[0].size > FIRST_BYTES)
        count /= GROWTH;

    uint64_t affordable = time_left / 4 * 3 / LAP_MAX(history->ns_per_chunk, 1);
    if (count <= affordable || count <= history->written)
        return count;
    history->error = history->error ? history->error : ETIME;
    if (history->written)
        return affordable > history->written * 2 ? affordable : 0;
    /* However late it is, the failing thread's last events are worth a moment. */
    return affordable ? affordable : lap_history_is_urgent(dump, history);
}

/* Lowers the aim after `count` chunks have failed, of which `reached` were written. */
static void aim_lower(struct lap_history *history, size_t count, size_t reached)
{
    const struct lap_chunk *newest = &history->chunks.items[history->chunks.count - 1];
    size_t refs = LAP_MIN(history->ref_end - newest->first_ref, newest->ref_count);
    size_t left = newest->size - history->skipped;

    if (count > 1) {
        history->ceiling = LAP_MAX(reached * 3 / 4, 1);
    } else if (refs && left <= LAP_PACKET_SIZE) {
        /* Even the newest events are too large: only their newer references keep their memory. */
        history->ref_end = newest->first_ref + refs / 2;
        history->ceiling = refs / 2 ? 1 : history->chunks.count;
        history->skipped = refs / 2 ? history->skipped : 0;
    } else if (left > FEWEST_BYTES) {
        history->skipped += left / 2;
        history->ceiling = 1;
    } else {
        history->ceiling = 0;
    }
}

/* Returns whether the file now has the newest `count` chunks. */
static bool attempt(struct lap_dump *dump, struct lap_history *history, size_t count,
                    struct lap_stream *stream, int folder)
{
    const char *name = history->file_size ? LAP_PARTIAL_FILE : history->name;
    uint64_t start_ns = lap_clock_ns(CLOCK_MONOTONIC);

    lap_stream_open(stream, folder, name, (uint64_t)(history - dump->histories.items) + 1,
                    dump->arena->identity.pid);
    stream->batched = true;

    size_t reached = lap_events_write(dump, history, history->chunks.count - count, stream);
    if (reached < count && !stream->error)
        stream->error = ETIME;

    int error = lap_stream_close(stream, dump->durable);
    if (!error && stream->whole && name != history->name &&
        renameat(folder, name, folder, history->name) < 0)
        error = errno;
    if (error || !stream->whole)
        unlinkat(folder, name, 0);
    if (error) {
        history->error = error;
        aim_lower(history, count, reached);
        return false;
    }
    history->written = count;
    history->end_ns = stream->packet.end_ns;
    history->file_size = stream->whole ? stream->whole : history->file_size;
    history->ns_per_chunk = (lap_clock_ns(CLOCK_MONOTONIC) - start_ns) / LAP_MAX(count, 1);
    return true;
}

/* Returns whether its file grew. */
static bool advance(struct lap_dump *dump, struct lap_history *history, struct lap_stream *stream,
                    int folder)
{
    bool grew = false;

    for (size_t count; !grew && (count = choose(dump, history)) > history->written;)
        grew = attempt(dump, history, count, stream, folder);
    return grew;
}

/* One round of the histories that are urgent, or of the others. Threads may share it. */
struct round {
    struct lap_dump *dump;
    int folder;
    bool urgent;
    _Atomic size_t next;
    _Atomic bool grew, damaged;
};

static void take_turns(struct round *round, struct lap_dump *dump, struct lap_stream *stream)
{
    for (size_t i; (i = round->next++) < dump->histories.count;) {
        struct lap_history *history = &dump->histories.items[i];

        if (lap_history_is_urgent(dump, history) == round->urgent &&
            advance(dump, history, stream, round->folder))
            round->grew = true;
    }
}

/* Writing a history changes only that history and its references, and these buffers. */
static void *take_turns_on_thread(void *shared)
{
    struct round *round = shared;
    struct lap_dump dump = *round->dump;
    struct lap_dump_result result = {0};
    struct lap_scratch scratch = {0};
    struct lap_stream stream = {.buffer = lap_scratch_alloc(&scratch, LAP_STREAM_BUFFER)};

    dump.result = &result;
    dump.packet = lap_scratch_alloc(&scratch, LAP_LARGEST_PACKET);
    dump.buffer = dump.buffer ? lap_scratch_alloc_sparse(&scratch, dump.ref_budget) : NULL;
    if (!scratch.exhausted)
        take_turns(round, &dump, &stream);
    if (result.damaged)
        round->damaged = true;
    lap_scratch_free(&scratch);
    return NULL;
}

/* As many as have a packet's worth or more to write. */
static size_t useful_threads(const struct lap_dump *dump)
{
    size_t count = 0;

    for (size_t i = 0; i < dump->histories.count; i++)
        count += dump->histories.items[i].chunks.count > 1 &&
                 !lap_history_is_urgent(dump, &dump->histories.items[i]);
    return count;
}

static bool run_round(struct lap_dump *dump, struct lap_stream *stream, int folder, size_t threads)
{
    struct round urgent = {dump, folder, true}, others = {dump, folder, false};

    take_turns(&urgent, dump, stream);
    if (threads > 1)
        dump->request->on_threads(take_turns_on_thread, &others, threads);
    take_turns(&others, dump, stream);
    dump->result->damaged |= others.damaged;
    return urgent.grew || others.grew;
}

/* Only this round is shared among threads, since the later ones all write to one temporary name. */
void lap_rounds_first(struct lap_dump *dump, struct lap_stream *stream, int folder)
{
    for (size_t i = 0; i < dump->histories.count; i++) {
        dump->histories.items[i].ceiling = dump->histories.items[i].chunks.count;
        dump->histories.items[i].ref_end = dump->refs.count;
    }
    run_round(dump, stream, folder, dump->request->on_threads ? useful_threads(dump) : 1);
}

bool lap_rounds_next(struct lap_dump *dump, struct lap_stream *stream, int folder)
{
    return run_round(dump, stream, folder, 1);
}

static void add_loss(struct lap_dump *dump, const struct lap_history *history, const char *what,
                     uint64_t count, const char *place)
{
    enum {
        SIZE = 128
    };
    char *reason = count ? lap_scratch_alloc(&dump->scratch, SIZE) : NULL;

    if (!count)
        return;
    if (reason)
        lap_format(reason, SIZE, "%s %s: %s", place, history->name,
                   history->error == ETIME ? "the dump ran out of time"
                                           : lap_strerror(history->error));
    lap_dump_lose(dump, history->chunks.items[history->chunks.count - 1].tid, what, count, reason);
    dump->result->incomplete = history->error;
}

void lap_rounds_finish(struct lap_dump *dump)
{
    for (size_t i = 0; i < dump->histories.count; i++) {
        const struct lap_history *history = &dump->histories.items[i];

        add_loss(dump, history, "packets",
                 history->chunks.count - history->written + (history->written && history->skipped),
                 history->written ? "the oldest of" : "all of");
        add_loss(dump, history, "buffers", history->written && history->ref_end < dump->refs.count,
                 "older references of");
    }
}

void lap_rounds_write_beginnings(const struct lap_dump *dump, struct lap_stream *process)
{
    for (size_t i = 0; i < dump->histories.count; i++) {
        const struct lap_history *history = &dump->histories.items[i];

        if (!history->source || !history->written)
            continue;

        const struct lap_chunk *first =
            &history->chunks.items[history->chunks.count - history->written];
        struct lap_ramp ramp = lap_timebase_at(dump, first->start);
        if (first->sequence > 1)
            LAP_DUMP_OWN(dump, process, COMPLETE, complete, first->tid,
                         lap_timebase_time(dump, &ramp, first->start.counter));
    }
}
