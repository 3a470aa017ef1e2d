/*
 * The merge by time: a binary heap that holds each source's next event.
 *
 * The event at the top is the one last handed out, so its source moves on only at the next call.
 */
#include "timeline/source.h"

#include "base/inlining.h"
#include "base/macros.h"

struct pending {
    int64_t time;
    size_t index; /* Of the source; it breaks ties. */
    const struct lap_event *event;
};

struct merge {
    struct lap_source source;
    lap_source_list inputs;
    struct pending *heap;
    size_t count;
    size_t started; /* How many inputs have been asked for their first event. */
    size_t until_progress;
    bool handed_out;
};

LAP_ALWAYS_INLINE bool is_before(const struct pending *a, const struct pending *b)
{
    return a->time < b->time || (a->time == b->time && a->index < b->index);
}

LAP_ALWAYS_INLINE void sift_down(struct merge *merge, size_t at, struct pending moving)
{
    struct pending *heap = merge->heap;

    for (size_t child; (child = 2 * at + 1) < merge->count; at = child) {
        if (child + 1 < merge->count)
            child += is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* An event without a time keeps the place of the one before it. */
LAP_ALWAYS_INLINE int pull(struct merge *merge, struct pending *pending, struct lap_error *err)
{
    struct lap_source *input = merge->inputs.items[pending->index];
    int status = input->next(input, &pending->event, err);

    if (LAP_LIKELY(status > 0 && pending->event->has_time))
        pending->time = lap_event_order(pending->event);
    return status;
}

static int hand_out(struct merge *merge, int status, const struct lap_event **out)
{
    merge->handed_out = status >= 0 && merge->count > 0;
    if (!merge->handed_out)
        return LAP_MIN(status, 0);
    *out = merge->heap[0].event;
    return 1;
}

LAP_OUT_OF_LINE int start(struct merge *merge, const struct lap_event **out, struct lap_error *err)
{
    while (merge->started < merge->inputs.count) {
        struct pending first = {.time = INT64_MIN, .index = merge->started++};
        int status = pull(merge, &first, err);

        if (status < 0)
            return status;
        if (status > 0)
            merge->heap[merge->count++] = first;
    }
    for (size_t at = merge->count / 2; at-- > 0;)
        sift_down(merge, at, merge->heap[at]);
    return hand_out(merge, 0, out);
}

LAP_OUT_OF_LINE int drop_top(struct merge *merge, int status, const struct lap_event **out)
{
    merge->count--;
    sift_down(merge, 0, merge->heap[merge->count]);
    return hand_out(merge, status, out);
}

/* Seldom enough to cost nothing, however many inputs there are. */
LAP_OUT_OF_LINE void add_up_progress(struct merge *merge)
{
    merge->source.bytes_read = 0;
    LAP_VEC_FOR (input, &merge->inputs)
        merge->source.bytes_read += (*input)->bytes_read;
    merge->until_progress = 4096 + merge->inputs.count;
}

static int merge_next(struct lap_source *self, const struct lap_event **out, struct lap_error *err)
{
    struct merge *merge = LAP_CONTAINER(self, struct merge, source);
    struct pending *heap = merge->heap;

    if (LAP_UNLIKELY(!merge->handed_out))
        return start(merge, out, err);
    if (LAP_UNLIKELY(merge->until_progress-- == 0))
        add_up_progress(merge);

    int status = pull(merge, heap, err);
    if (LAP_UNLIKELY(status <= 0))
        return drop_top(merge, status, out);
    sift_down(merge, 0, *heap);
    *out = heap->event;
    return 1;
}

static void merge_close(struct lap_source *self)
{
    struct merge *merge = LAP_CONTAINER(self, struct merge, source);

    lap_source_list_close(&merge->inputs);
    free(merge->heap);
    free(merge);
}

int lap_merge_open(lap_source_list *list, struct lap_source **out, struct lap_error *err)
{
    if (list->count == 1) {
        *out = list->items[0];
        LAP_VEC_FREE(list);
        return 0;
    }

    LAP_AUTO_FREE struct merge *merge = calloc(1, sizeof *merge);
    LAP_AUTO_FREE struct pending *heap = calloc(list->count + 1, sizeof *heap);
    if (!merge || !heap) {
        lap_source_list_close(list);
        return lap_fail_memory(err);
    }
    merge->source = (struct lap_source){.next = merge_next, .close = merge_close};
    merge->heap = LAP_TAKE(heap);
    merge->inputs = *list;
    *list = (lap_source_list){0};
    LAP_VEC_FOR (input, &merge->inputs) {
        merge->source.bytes_read += (*input)->bytes_read;
        merge->source.bytes_total += (*input)->bytes_total;
    }
    *out = &LAP_TAKE(merge)->source;
    return 0;
}
