/*
 * A record belongs to the first buffer of its CPU or thread that holds its whole range, and buffers
 * may overlap in any way. So the records are visited by their start. The buffers that start no
 * later are by then in a Fenwick tree, ordered by their end, which gives the first that ends no
 * earlier.
 */
#include "hw/fragments.h"

#include "base/macros.h"
#include "base/search.h"
#include "hw/perf/format.h"

#include <inttypes.h>

#define NO_BUFFER SIZE_MAX
#define MAX_WARNINGS 10

/* A place in one owner's AUX stream. With the owner compared first, no range covers another's. */
struct place {
    uint64_t owner, offset;
    size_t index; /* Of the buffer or record. */
};

typedef LAP_VEC(struct place) places;

struct matcher {
    const struct lap_hw_recording *recording;
    places starts, ends, records;
    LAP_VEC(uint64_t) limits; /* For each buffer, its end less its padding. */
    size_t *tree;   /* Over `ends`, backwards; each node has the least buffer index below it. */
    size_t *chosen; /* For each record. */
};

static void matcher_free(struct matcher *matcher)
{
    LAP_VEC_FREE(&matcher->starts);
    LAP_VEC_FREE(&matcher->ends);
    LAP_VEC_FREE(&matcher->records);
    LAP_VEC_FREE(&matcher->limits);
    free(matcher->tree);
    free(matcher->chosen);
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;

    return a->owner != b->owner     ? LAP_HW_ORDER(a->owner, b->owner)
           : a->offset != b->offset ? LAP_HW_ORDER(a->offset, b->offset)
                                    : LAP_HW_ORDER(a->index, b->index);
}

static uint64_t add_capped(uint64_t a, uint64_t b)
{
    return a + LAP_MIN(b, UINT64_MAX - a);
}

/* As its record declared it: in a file that is cut short, the fragments are cut later. */
static uint64_t buffer_end(const struct lap_hw_buffer *buffer)
{
    return add_capped(buffer->offset, buffer->size + buffer->missing);
}

static uint64_t record_start(const struct lap_hw_aux *aux)
{
    return aux->flags & LAP_AUX_OVERWRITE ? aux->offset - LAP_MIN(aux->size, aux->offset)
                                          : aux->offset;
}

static uint64_t record_end(const struct lap_hw_aux *aux)
{
    return aux->flags & LAP_AUX_OVERWRITE ? aux->offset : add_capped(aux->offset, aux->size);
}

/* How many places come before the given one. */
static size_t rank(const places *sorted, struct place place)
{
    return LAP_PARTITION(i, sorted->count, compare_places(&sorted->items[i], &place) < 0);
}

static size_t *no_buffers(size_t count)
{
    size_t *indexes = reallocarray(NULL, count + 1, sizeof *indexes);

    return indexes ? memset(indexes, 0xff, (count + 1) * sizeof *indexes) : NULL;
}

/* perf pads a buffer with zeros, which must not be taken for the first bytes of the next one. */
static uint64_t unpadded_end(const struct matcher *matcher, const struct place *start)
{
    static const uint8_t padding[LAP_PERF_MAX_PADDING];
    const struct lap_hw_buffer *buffer = &matcher->recording->buffers.items[start->index];
    const struct place *next = start + 1;
    uint64_t end = buffer_end(buffer);

    if (matcher->recording->snapshot || buffer->missing ||
        next == matcher->starts.items + matcher->starts.count || next->owner != start->owner)
        return end;

    uint64_t excess = end - next->offset;
    return excess < buffer->size && excess <= sizeof padding &&
                   memcmp(buffer->data + buffer->size - excess, padding, excess) == 0
               ? next->offset
               : end;
}

static bool list_places(struct matcher *matcher)
{
    const struct lap_hw_recording *recording = matcher->recording;
    bool enough = LAP_VEC_RESERVE(&matcher->limits, recording->buffers.count);

    for (size_t i = 0; i < recording->buffers.count && enough; i++) {
        const struct lap_hw_buffer *buffer = &recording->buffers.items[i];
        uint64_t owner = lap_hw_owner(buffer->cpu, buffer->tid);

        enough = LAP_VEC_PUSH(&matcher->starts, (struct place){owner, buffer->offset, i});
    }
    LAP_VEC_SORT(&matcher->starts, compare_places);
    LAP_VEC_FOR (start, &matcher->starts) {
        struct place end = {start->owner, unpadded_end(matcher, start), start->index};

        matcher->limits.items[end.index] = end.offset;
        enough = enough && LAP_VEC_PUSH(&matcher->ends, end);
    }
    for (size_t i = 0; i < recording->aux.count && enough; i++) {
        const struct lap_hw_aux *aux = &recording->aux.items[i];
        struct place of_thread = {lap_hw_owner(LAP_UNKNOWN, aux->tid), record_start(aux), i};
        struct place of_cpu = {lap_hw_owner(aux->cpu, aux->tid), record_start(aux), i};

        if (aux->size)
            enough = LAP_VEC_PUSH(&matcher->records, of_thread) &&
                     LAP_VEC_PUSH(&matcher->records, of_cpu);
    }
    LAP_VEC_SORT(&matcher->ends, compare_places);
    LAP_VEC_SORT(&matcher->records, compare_places);
    matcher->tree = no_buffers(recording->buffers.count);
    matcher->chosen = no_buffers(recording->aux.count);
    return enough && matcher->tree && matcher->chosen;
}

static void admit(struct matcher *matcher, struct place buffer)
{
    size_t count = matcher->ends.count;

    buffer.offset = matcher->limits.items[buffer.index];
    for (size_t node = count - rank(&matcher->ends, buffer); node <= count; node += node & -node)
        matcher->tree[node] = LAP_MIN(matcher->tree[node], buffer.index);
}

static void choose(struct matcher *matcher, struct place record)
{
    const struct lap_hw_aux *aux = &matcher->recording->aux.items[record.index];
    size_t first = rank(&matcher->ends, (struct place){record.owner, record_end(aux), 0});
    size_t *chosen = &matcher->chosen[record.index];
    bool before_zero = aux->flags & LAP_AUX_OVERWRITE && aux->size > aux->offset;

    for (size_t node = before_zero ? 0 : matcher->ends.count - first; node; node -= node & -node)
        *chosen = LAP_MIN(*chosen, matcher->tree[node]);

    /* A snapshot's record may count more than its buffer kept, and then only the ends agree. */
    if (aux->flags & LAP_AUX_OVERWRITE && first < matcher->ends.count) {
        const struct place *end = &matcher->ends.items[first];

        if (end->owner == record.owner && end->offset == aux->offset)
            *chosen = LAP_MIN(*chosen, end->index);
    }
}

static void match(struct matcher *matcher)
{
    size_t admitted = 0;

    LAP_VEC_FOR (record, &matcher->records) {
        size_t started =
            rank(&matcher->starts, (struct place){record->owner, record->offset, NO_BUFFER});

        while (admitted < started)
            admit(matcher, matcher->starts.items[admitted++]);
        choose(matcher, *record);
    }
}

static struct lap_hw_fragment cut(const struct lap_hw_buffer *buffer, const struct lap_hw_aux *aux)
{
    uint64_t start = LAP_MAX(record_start(aux), buffer->offset) - buffer->offset;
    uint64_t end = record_end(aux) - buffer->offset;
    uint64_t flags = aux->flags | (end > buffer->size ? LAP_AUX_TRUNCATED : 0);

    start = LAP_MIN(start, buffer->size);
    end = LAP_MIN(end, buffer->size);
    return (struct lap_hw_fragment){
        buffer, aux, buffer->data + start, end - start, buffer->offset + start, flags,
    };
}

/* Whether there are frames is a property of the sink, so any record tells for all. */
static uint64_t format_flags(const struct lap_hw_recording *recording)
{
    return recording->aux.count ? recording->aux.items[0].flags & LAP_AUX_RAW : 0;
}

static bool add_whole(const struct lap_hw_recording *recording, const struct lap_hw_buffer *buffer,
                      lap_hw_fragments *out)
{
    struct lap_hw_fragment whole = {
        buffer, NULL, buffer->data, buffer->size, buffer->offset, format_flags(recording),
    };

    return !buffer->size || LAP_VEC_PUSH(out, whole);
}

static int compare_fragments(const void *left, const void *right)
{
    const struct lap_hw_fragment *a = left, *b = right;

    return a->buffer != b->buffer   ? LAP_HW_ORDER(a->buffer, b->buffer)
           : a->offset != b->offset ? LAP_HW_ORDER(a->offset, b->offset)
                                    : LAP_HW_ORDER(a->aux, b->aux);
}

static void warn_of_strays(const struct matcher *matcher, struct lap_problems *problems)
{
    const struct lap_hw_recording *recording = matcher->recording;
    size_t strays = 0;

    for (size_t i = 0; i < recording->aux.count; i++) {
        const struct lap_hw_aux *aux = &recording->aux.items[i];

        if (aux->size && matcher->chosen[i] == NO_BUFFER && strays++ < MAX_WARNINGS)
            lap_problem(problems, LAP_WARNING, recording->path, aux->file_offset,
                        "the data of this AUX record is missing: no buffer holds 0x%" PRIx64
                        " bytes at offset 0x%" PRIx64 " of cpu %d or thread %d",
                        aux->size, record_start(aux), aux->cpu, aux->tid);
    }
    if (strays > MAX_WARNINGS)
        lap_problem(problems, LAP_WARNING, recording->path, LAP_NO_OFFSET,
                    "the data of %zu more AUX records is missing", strays - MAX_WARNINGS);
}

int lap_hw_split(const struct lap_hw_recording *recording, struct lap_problems *problems,
                 lap_hw_fragments *out, struct lap_error *err)
{
    LAP_SCOPED(matcher_free) struct matcher matcher = {recording};
    LAP_AUTO_FREE bool *described = calloc(recording->buffers.count + 1, sizeof *described);

    if (!described || !list_places(&matcher))
        return lap_fail_memory(err);
    match(&matcher);
    warn_of_strays(&matcher, problems);
    for (size_t i = 0; i < recording->aux.count; i++) {
        size_t chosen = matcher.chosen[i];

        if (chosen == NO_BUFFER || !recording->buffers.items[chosen].size)
            continue;
        described[chosen] = true;

        struct lap_hw_fragment fragment =
            cut(&recording->buffers.items[chosen], &recording->aux.items[i]);
        if (fragment.size && !LAP_VEC_PUSH(out, fragment))
            return lap_fail_memory(err);
    }
    for (size_t i = 0; i < recording->buffers.count; i++)
        if (!described[i] && !add_whole(recording, &recording->buffers.items[i], out))
            return lap_fail_memory(err);
    LAP_VEC_SORT(out, compare_fragments);
    return 0;
}

int lap_hw_leave_whole(const struct lap_hw_recording *recording, lap_hw_fragments *out,
                       struct lap_error *err)
{
    LAP_VEC_FOR (buffer, &recording->buffers)
        if (!add_whole(recording, buffer, out))
            return lap_fail_memory(err);
    return 0;
}
