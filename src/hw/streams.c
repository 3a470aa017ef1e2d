#include "hw/streams.h"

#include "base/search.h"
#include "hw/perf/format.h"

#define MAX_OVERLAP_TRIALS 16

size_t lap_pt_find_psb(const uint8_t *data, size_t size, size_t from)
{
    static const char psb[] = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82";
    const uint8_t *found =
        from < size ? memmem(data + from, size - from, psb, LAP_PT_PSB_SIZE) : NULL;

    if (!found)
        return size;

    /* The packet before may end in the same two bytes, but none after can start with them. */
    size_t at = (size_t)(found - data);
    while (size - at >= LAP_PT_PSB_SIZE + 2 && memcmp(data + at + LAP_PT_PSB_SIZE, psb, 2) == 0)
        at += 2;
    return at;
}

/* Two snapshots of one ring share bytes if it did not wrap between them. Offsets do not tell. */
static void drop_overlap(struct lap_pt_piece *before, struct lap_pt_piece *piece)
{
    size_t start = lap_pt_find_psb(piece->data, piece->size, 0), end = before->size;
    unsigned trials = 0;

    while (end && before->size - end < LAP_PERF_MAX_PADDING && !before->data[end - 1])
        end--;
    for (size_t at = 0; (at = lap_pt_find_psb(before->data, end, at)) < end;
         at += LAP_PT_PSB_SIZE) {
        size_t shared = end - at;

        if (shared > piece->size - start ||
            memcmp(before->data + at, piece->data + start, LAP_MIN(shared, 256)) != 0)
            continue;
        if (memcmp(before->data + at, piece->data + start, shared) == 0) {
            before->size = end;
            piece->data += start + shared;
            piece->size -= start + shared;
            piece->continues = true;
            return;
        }
        if (++trials == MAX_OVERLAP_TRIALS)
            return;
    }
}

static void join(const struct lap_hw_recording *recording, struct lap_pt_piece *before,
                 struct lap_pt_piece *piece)
{
    const struct lap_hw_fragment *earlier = before->fragment, *later = piece->fragment;
    uint64_t excess = earlier->offset + earlier->size - later->offset;

    if (recording->snapshot && earlier->buffer != later->buffer) {
        struct lap_pt_piece whole = {.data = earlier->data, .size = earlier->size};

        drop_overlap(&whole, piece);
        before->size -= LAP_MIN(before->size, earlier->size - whole.size);
    } else if (!(earlier->flags & LAP_AUX_TRUNCATED)) {
        /* A buffer is padded to eight bytes; without a record, the next one's offset tells. */
        bool padded = !earlier->aux && excess <= LAP_MIN(LAP_PERF_MAX_PADDING, before->size);

        before->size -= padded ? excess : 0;
        piece->continues = padded || excess == 0;
    }
}

static uint64_t owner_of(const struct lap_pt_piece *piece)
{
    return lap_hw_owner(piece->fragment->buffer->cpu, piece->fragment->buffer->tid);
}

static int compare_pieces(const void *left, const void *right)
{
    const struct lap_pt_piece *a = left, *b = right;

    return owner_of(a) != owner_of(b) ? LAP_HW_ORDER(owner_of(a), owner_of(b))
                                      : LAP_HW_ORDER(a->fragment, b->fragment);
}

/* Of pointers into the recording's list, so that equal times keep their order. */
static int compare_switches(const void *left, const void *right)
{
    const struct lap_hw_switch *a = *(void *const *)left, *b = *(void *const *)right;

    return a->cpu != b->cpu     ? LAP_HW_ORDER(a->cpu, b->cpu)
           : a->time != b->time ? LAP_HW_ORDER(a->time, b->time)
                                : LAP_HW_ORDER(a, b);
}

static bool sort_switches(const struct lap_hw_recording *recording, struct lap_pt_streams *streams)
{
    size_t count = recording->switches.count;
    LAP_AUTO_FREE const void **order = calloc(count + 1, sizeof *order);

    if (!order || !LAP_VEC_RESERVE(&streams->switches, count + 1))
        return false;
    for (size_t i = 0; i < count; i++)
        order[i] = &recording->switches.items[i];
    qsort(order, count, sizeof *order, compare_switches);
    for (size_t i = 0; i < count; i++)
        streams->switches.items[streams->switches.count++] =
            *(const struct lap_hw_switch *)order[i];
    return true;
}

/*
 * The kernel writes that a thread has left before it stops that thread's trace. The AUX record
 * tells when it did stop, and the time between is still the thread's.
 */
static void delay_departures(struct lap_pt_streams *streams)
{
    struct lap_hw_switch *all = streams->switches.items;

    LAP_VEC_FOR (fragment, &streams->fragments) {
        const struct lap_hw_aux *aux = fragment->aux;

        if (!lap_hw_fragment_follows_task(fragment))
            continue;

        size_t past = LAP_PARTITION(i, streams->switches.count,
                                    all[i].cpu < aux->cpu ||
                                        (all[i].cpu == aux->cpu && all[i].time <= aux->time));
        if (past && all[past - 1].cpu == aux->cpu && all[past - 1].kind == LAP_SWITCH_OUT &&
            all[past - 1].tid == aux->tid)
            all[past - 1].time = aux->time;
    }
}

/*
 * The kernel starts a thread's trace before it writes that the thread has come in. Where the thread
 * that left names the one that then does come in, the time between belongs to the latter.
 */
static void close_handovers(struct lap_pt_streams *streams)
{
    for (size_t i = 1; i < streams->switches.count; i++) {
        struct lap_hw_switch *in = &streams->switches.items[i], *out = in - 1;

        if (in->kind == LAP_SWITCH_IN && out->kind == LAP_SWITCH_OUT && in->cpu == out->cpu &&
            out->next_tid && out->next_tid == in->tid)
            in->time = out->time;
    }
}

static void hand_out_switches(struct lap_pt_streams *streams)
{
    const struct lap_hw_switch *next = streams->switches.items,
                               *end = next + streams->switches.count;

    LAP_VEC_FOR (stream, &streams->list) {
        if (stream->cpu == LAP_UNKNOWN)
            continue;
        while (next < end && next->cpu < stream->cpu)
            next++;
        for (stream->switches = next; next < end && next->cpu == stream->cpu; next++)
            stream->switch_count++;
    }
}

int lap_pt_streams_make(const struct lap_hw_recording *recording, struct lap_problems *problems,
                        struct lap_pt_streams *out, struct lap_error *err)
{
    int status = lap_hw_split(recording, problems, &out->fragments, err);

    if (status < 0)
        return status;
    LAP_VEC_FOR (fragment, &out->fragments)
        if (!LAP_VEC_PUSH(&out->pieces,
                          (struct lap_pt_piece){fragment, fragment->data, fragment->size}))
            return lap_fail_memory(err);
    LAP_VEC_SORT(&out->pieces, compare_pieces);
    LAP_VEC_FOR (piece, &out->pieces) {
        const struct lap_hw_buffer *buffer = piece->fragment->buffer;
        struct lap_pt_stream stream = {
            buffer->cpu, buffer->cpu == LAP_UNKNOWN ? buffer->tid : LAP_UNKNOWN, piece};

        if (out->list.count && owner_of(piece - 1) == owner_of(piece))
            join(recording, piece - 1, piece);
        else if (!LAP_VEC_PUSH(&out->list, stream))
            return lap_fail_memory(err);
        out->list.items[out->list.count - 1].piece_count++;
    }
    if (!sort_switches(recording, out))
        return lap_fail_memory(err);
    delay_departures(out);
    close_handovers(out);
    hand_out_switches(out);
    return 0;
}

void lap_pt_streams_free(struct lap_pt_streams *streams)
{
    LAP_VEC_FREE(&streams->list);
    LAP_VEC_FREE(&streams->fragments);
    LAP_VEC_FREE(&streams->pieces);
    LAP_VEC_FREE(&streams->switches);
}

void lap_pt_stream_write_trace(const struct lap_pt_stream *stream, struct lap_out *out)
{
    /* Padding completes a packet that was cut, and an overflow tells LLDB that trace is missing. */
    static const uint8_t gap[] = {[14] = 2, 0xf3};
    bool synchronised = false;

    for (size_t i = 0; i < stream->piece_count; i++) {
        const struct lap_pt_piece *piece = &stream->pieces[i];
        size_t start = 0;

        if (synchronised && !piece->continues) {
            lap_out_bytes(out, gap, sizeof gap);
            synchronised = false;
        }
        if (!synchronised)
            start = lap_pt_find_psb(piece->data, piece->size, 0);
        synchronised |= start < piece->size;
        lap_out_bytes(out, piece->data + start, piece->size - start);
    }
}

static void write_switch(const struct lap_hw_switch *change, struct lap_out *out)
{
    struct {
        struct perf_event_header header;
        int32_t other_pid, other_tid, pid, tid;
        uint64_t time;
    } record = {
        .header = {PERF_RECORD_SWITCH_CPU_WIDE,
                   change->kind == LAP_SWITCH_OUT ? PERF_RECORD_MISC_SWITCH_OUT : 0, sizeof record},
        .pid = change->pid,
        .tid = change->tid,
        .time = change->time,
    };

    lap_out_bytes(out, &record, sizeof record);
}

void lap_pt_stream_write_switches(const struct lap_pt_stream *stream, struct lap_out *out)
{
    struct lap_hw_switch last = {.kind = LAP_SWITCH_LOST};

    for (size_t i = 0; i < stream->switch_count; i++) {
        struct lap_hw_switch change = stream->switches[i];

        if (change.kind == LAP_SWITCH_LOST || (change.kind == last.kind && change.tid == last.tid))
            continue;
        /* LLDB refuses a trace in which two records of a CPU have the same time. */
        if (last.kind != LAP_SWITCH_LOST)
            change.time = LAP_MAX(change.time, last.time + 1);
        write_switch(&change, out);
        last = change;
    }
}
