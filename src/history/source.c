/* One side of a ring as a source: each piece of CTF that it gives is read as a small stream file.
 */
#include "history/history.h"

#include "ctf/stream.h"
#include "history/past.h"
#include "timeline/process.h"

enum {
    WINDOW = 64 << 10
};

struct history_source {
    struct lap_source source;
    struct lap_replay *replay;
    struct lap_problems *problems;
    struct ctf_stream_file file;
    struct lap_source *piece;
};

static int next_event(struct lap_source *source, const struct lap_event **out,
                      struct lap_error *err)
{
    struct history_source *self = LAP_CONTAINER(source, struct history_source, source);

    for (;;) {
        int status = self->piece ? self->piece->next(self->piece, out, err) : 0;
        size_t size;

        if (status != 0)
            return status;
        lap_source_close(LAP_TAKE(self->piece));
        status = lap_replay_next(self->replay, &self->file.file.data, &size, err);
        if (status <= 0)
            return status;
        self->file.file.size = size;
        status = lap_ctf_stream_open(&self->file, WINDOW, self->problems, &self->piece, err);
        if (status < 0)
            return status;
    }
}

static void close_source(struct lap_source *source)
{
    struct history_source *self = LAP_CONTAINER(source, struct history_source, source);

    lap_source_close(self->piece);
    lap_replay_close(self->replay);
    free(self);
}

static int add_source(struct lap_past *past, struct ctf_trace *trace, size_t ring,
                      enum lap_side side, lap_source_list *sources, struct lap_error *err)
{
    struct history_source *self = malloc(sizeof *self);

    if (!self)
        return lap_fail_memory(err);
    *self = (struct history_source){{next_event, close_source},
                                    .problems = past->problems,
                                    .file = {trace, {past->segments.items->file.label}}};

    int status = lap_source_list_add(sources, &self->source, err);
    return status < 0 ? status : lap_replay_open(past, ring, side, &self->replay, err);
}

/* The thread's history is now complete from further back, and has its rare events since then. */
static int extend_ring(struct lap_ctf_set *set, const struct lap_past *past, size_t index,
                       struct lap_error *err)
{
    const struct lap_past_ring *ring = &past->rings.items[index];
    struct lap_process *process = lap_ctf_set_last(set)->process;

    for (size_t i = process->completes.count; i-- > 0;) {
        if (process->completes.items[i].tid != ring->cut->tid ||
            (uint64_t)process->completes.items[i].from_ns != ring->cut->first_ns)
            continue;
        process->completes.items[i].from_ns = (int64_t)ring->oldest.start.clock_ns;
        if (ring->oldest.sequence == 1)
            process->completes.items[i] = process->completes.items[--process->completes.count];
    }
    return ring->cut->rare[0]
               ? lap_ctf_set_shorten(set, ring->cut->rare, lap_past_rare_until(past, index), err)
               : 0;
}

int lap_history_join(struct lap_ctf_set *set, const struct lap_ctf_file *files, size_t count,
                     struct lap_history_choice choice, struct lap_problems *problems,
                     struct lap_past **out, struct lap_error *err)
{
    LAP_AUTO_FREE struct lap_segment_file *listed = calloc(count + 1, sizeof *listed);
    struct lap_process *process = lap_ctf_set_last(set)->process;

    if (!listed)
        return lap_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        listed[i] =
            (struct lap_segment_file){files[i].label, files[i].path, files[i].data, files[i].size};

    int status = lap_past_open(listed, count, problems, out, err);
    if (status < 0)
        return status;

    struct lap_past *past = *out;
    process->history_from_ns = (int64_t)LAP_MIN(past->first_ns, LAP_LATEST_TIME_NS);
    process->history_until_ns = (int64_t)LAP_MIN(past->last_ns, LAP_LATEST_TIME_NS);
    for (size_t i = 0; status == 0 && i < past->rings.count; i++) {
        struct lap_past_ring *ring = &past->rings.items[i];

        ring->has[LAP_SIDE_PAST] &= !choice.without_past;
        ring->has[LAP_SIDE_AFTER] &= !choice.without_after;
        if (ring->has[LAP_SIDE_PAST] && ring->cut)
            status = extend_ring(set, past, i, err);
    }
    return status;
}

int lap_history_sources(struct lap_ctf_set *set, const struct lap_ctf_file *files, size_t count,
                        struct lap_history_choice choice, struct lap_problems *problems,
                        lap_source_list *sources, struct lap_past **out, struct lap_error *err)
{
    int status = lap_history_join(set, files, count, choice, problems, out, err);

    for (size_t ring = 0; status == 0 && ring < (*out)->rings.count; ring++)
        for (enum lap_side side = 0; status == 0 && side < LAP_SIDES; side++)
            if ((*out)->rings.items[ring].has[side])
                status = add_source(*out, lap_ctf_set_last(set), ring, side, sources, err);
    return status;
}

void lap_history_skip_before(struct lap_past *past, int64_t time_ns)
{
    /* The time of a block and those of its events come from different readings of the clock. */
    const int64_t margin_ns = 1000000;

    past->since_ns = time_ns > margin_ns ? (uint64_t)(time_ns - margin_ns) : 0;
}
