#include "kernel/mixer.h"

#include "base/inlining.h"

/* Interrupts can put records between an event and its stack. The search gives up after these. */
#define MAX_STACK_DISTANCE 64

void lap_cpu_stream_lose(struct lap_cpu_stream *stream, uint64_t count, const char *reason)
{
    bool known = count && (!stream->loss.reason || stream->loss.count);

    stream->loss.count = known ? stream->loss.count + count : 0;
    stream->loss.reason = reason;
    stream->loss.is_wrap = false;
}

bool lap_cpu_stream_load(struct lap_cpu_stream *stream, const struct lap_page_layout *layout,
                         const uint8_t *bytes, size_t size, struct lap_page *page)
{
    if (!LAP_VEC_RESERVE(&stream->records, stream->records.count + lap_page_capacity(size)))
        return false;
    *page = lap_page_parse(layout, bytes, size, stream->records.items + stream->records.count);
    if (page->missed) {
        bool is_first =
            stream->last_ns == INT64_MIN && !stream->records.count && !stream->loss.reason;

        lap_cpu_stream_lose(stream, page->lost, "overwritten");
        stream->loss.is_wrap = is_first;
    }
    stream->records.count += page->count;
    return true;
}

/* 1 if the stream has a record or a loss to give, and then *time is that of it. */
static int find_head(struct lap_cpu_stream *stream, int64_t *time, struct lap_error *err)
{
    int status = 1;

    while (status > 0 && stream->position == stream->records.count) {
        stream->position = stream->records.count = stream->before_loss = 0;
        status = stream->fetch(stream, err);
    }
    if (status < 0)
        return status;
    if (stream->loss.reason && stream->position >= stream->before_loss) {
        *time = stream->last_ns;
        return 1;
    }
    if (status > 0)
        *time = stream->records.items[stream->position].time;
    return status;
}

/* Equal times are given in the order of the CPUs. */
static inline bool is_before(struct lap_queued_stream a, struct lap_queued_stream b)
{
    return a.time != b.time ? a.time < b.time
                            : a.stream->origin.cpu->number < b.stream->origin.cpu->number;
}

static inline void sift_down(struct lap_mixer *mixer, struct lap_queued_stream moving)
{
    struct lap_queued_stream *heap = mixer->heap.items;
    size_t at = 0;

    for (size_t child = 1; child < mixer->heap.count; child = 2 * at + 1) {
        child += child + 1 < mixer->heap.count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], moving))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = moving;
}

/* Moves on from the event given last, whose bytes had to stay in place until now. */
LAP_ALWAYS_INLINE int settle(struct lap_mixer *mixer, struct lap_error *err)
{
    struct lap_queued_stream top = mixer->heap.items[0];
    struct lap_cpu_stream *stream = top.stream;
    int status = 1;

    mixer->top_is_stale = false;
    if (LAP_LIKELY(stream->position < stream->records.count && !stream->loss.reason))
        top.time = stream->records.items[stream->position].time;
    else
        status = find_head(stream, &top.time, err);
    if (LAP_UNLIKELY(status <= 0)) {
        stream->queued = false;
        top = mixer->heap.items[--mixer->heap.count];
    }
    sift_down(mixer, top);
    return status;
}

int lap_mixer_poll(struct lap_mixer *mixer, struct lap_cpu_stream *stream, struct lap_error *err)
{
    struct lap_queued_stream entry = {.stream = stream};
    int status = mixer->top_is_stale ? settle(mixer, err) : 0;

    if (status < 0 || stream->queued || (status = find_head(stream, &entry.time, err)) <= 0)
        return LAP_MIN(status, 0);
    if (!LAP_VEC_PUSH(&mixer->heap, entry))
        return lap_fail_memory(err);
    stream->queued = true;

    struct lap_queued_stream *heap = mixer->heap.items;
    size_t at = mixer->heap.count - 1;
    for (; at && is_before(entry, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
    return 0;
}

/* Fetches another page, and keeps the records that have yet to be given out. */
static int look_further(struct lap_cpu_stream *stream, struct lap_error *err)
{
    struct lap_ftrace_record *records = stream->records.items;
    size_t count = stream->records.count - stream->position, size = 0;

    memmove(records, records + stream->position, count * sizeof *records);
    stream->position = 0;
    stream->records.count = stream->before_loss = count;
    for (size_t i = 0; i < count; i++)
        size += records[i].size;

    uint8_t *carried = malloc(size + 1);
    if (!carried)
        return lap_fail_memory(err);
    for (size_t i = 0, used = 0; i < count; used += records[i++].size)
        records[i].data = memcpy(carried + used, records[i].data, records[i].size);
    free(stream->carried);
    stream->carried = carried;
    return stream->fetch(stream, err);
}

/* Takes out of the stream the stack of its next record: 1 if there is one. */
static int take_stack(const struct lap_mixer *mixer, struct lap_cpu_stream *stream,
                      struct lap_ftrace_record *stack, struct lap_error *err)
{
    enum lap_record_context context = lap_record_context(&stream->records.items[stream->position]);

    for (size_t distance = 1; distance <= MAX_STACK_DISTANCE; distance++) {
        while (stream->position + distance == stream->records.count) {
            int status = stream->loss.reason ? 0 : look_further(stream, err);

            if (status <= 0)
                return status;
        }
        if (stream->loss.reason && stream->position + distance >= stream->before_loss)
            return 0;

        struct lap_ftrace_record *first = &stream->records.items[stream->position];
        if (lap_record_context(first + distance) > context)
            continue;
        if (lap_record_id(first + distance, mixer->decoder.layout.big_endian) != mixer->stack_id)
            return 0;
        *stack = first[distance];
        memmove(first + 1, first, distance * sizeof *first);
        stream->position++;
        return 1;
    }
    return 0;
}

static void give_loss(struct lap_mixer *mixer, struct lap_cpu_stream *stream)
{
    struct lap_kernel_loss *loss = &stream->loss;
    bool goes_on = stream->position < stream->records.count;

    loss->from_ns = LAP_MAX(stream->last_ns, mixer->floor_ns);
    loss->until_ns = goes_on ? stream->records.items[stream->position].time : mixer->horizon_ns;
    /* Only a dump's buffers are known to be meant to wrap. */
    loss->is_wrap &= mixer->decoder.trace.dump != NULL;
    lap_decoder_lose(&mixer->decoder, loss, &stream->origin);
    *loss = (struct lap_kernel_loss){0};
}

/* 1 if the stream's next record made an event, 0 if it made none, or a lap_status. */
static inline int give_record(struct lap_mixer *mixer, struct lap_cpu_stream *stream,
                              struct lap_error *err)
{
    struct lap_ftrace_record stack;
    int has_stack = 0;

    if (LAP_UNLIKELY(mixer->stack_id >= 0) &&
        (has_stack = take_stack(mixer, stream, &stack, err)) < 0)
        return has_stack;

    struct lap_ftrace_record *record = &stream->records.items[stream->position++];
    if (mixer->never_back)
        mixer->floor_ns = record->time = LAP_MAX(record->time, mixer->floor_ns);
    stream->last_ns = record->time;
    return lap_decoder_decode(&mixer->decoder, record, &stream->origin, has_stack ? &stack : NULL);
}

int lap_mixer_next(struct lap_mixer *mixer, const struct lap_event **out, struct lap_error *err)
{
    int status = 0;

    *out = &mixer->decoder.event;
    while (status == 0) {
        if (mixer->top_is_stale && (status = settle(mixer, err)) < 0)
            return status;
        if (!mixer->heap.count || mixer->heap.items[0].time > mixer->horizon_ns)
            return 0;

        struct lap_cpu_stream *stream = mixer->heap.items[0].stream;
        mixer->top_is_stale = true;
        if (LAP_UNLIKELY(stream->loss.reason) && stream->position >= stream->before_loss) {
            give_loss(mixer, stream);
            return 1;
        }
        status = give_record(mixer, stream, err);
    }
    return status;
}

static int compare_queued(const void *left, const void *right)
{
    const struct lap_queued_stream *a = left, *b = right;

    return is_before(*b, *a) - is_before(*a, *b);
}

void lap_mixer_preview(struct lap_mixer *mixer)
{
    int64_t first_ns = INT64_MAX;

    LAP_VEC_SORT(&mixer->heap, compare_queued); /* Which is still a heap. */
    LAP_VEC_FOR (entry, &mixer->heap) {
        const struct lap_cpu_stream *stream = entry->stream;

        if (stream->records.count)
            first_ns = LAP_MIN(first_ns, stream->records.items[0].time);
        lap_decoder_preview(&mixer->decoder, stream->records.items, stream->records.count);
    }
    mixer->floor_ns = first_ns == INT64_MAX ? 0 : first_ns;
}

int lap_cpu_stream_init(struct lap_cpu_stream *stream, struct lap_mixer *mixer, int32_t cpu,
                        struct lap_error *err)
{
    if (cpu < 0 || cpu >= LAP_MAX_CPUS)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET, "CPU %u is beyond the limit of %d CPUs",
                        (unsigned)cpu, LAP_MAX_CPUS);
    stream->origin =
        (struct lap_origin){lap_model_cpu(&mixer->decoder.model, cpu), .numa_node = LAP_UNKNOWN};
    stream->last_ns = INT64_MIN;
    return stream->origin.cpu ? 0 : lap_fail_memory(err);
}

void lap_cpu_stream_free(struct lap_cpu_stream *stream)
{
    LAP_VEC_FREE(&stream->records);
    free(stream->carried);
}

void lap_mixer_init(struct lap_mixer *mixer)
{
    *mixer = (struct lap_mixer){.horizon_ns = INT64_MAX, .stack_id = -1};
    lap_decoder_init(&mixer->decoder);
}

void lap_mixer_free(struct lap_mixer *mixer)
{
    LAP_VEC_FREE(&mixer->heap);
    lap_decoder_free(&mixer->decoder);
}
