/*
 * Lists the references that may get memory, and when each was made. It goes through the chunks of
 * all histories from the newest back.
 *
 * The list is bounded. When it is full, the recycled references make room: in a program that takes
 * its buffers from a pool, nearly all. When that frees too little, or time is short, the listing
 * ends, and older references are omitted as being beyond the budget.
 */
#include "dump/walk.h"

enum {
    LEAST_CAPACITY = 256 << 10,
    RING_BYTES_PER_ENTRY = 4096, /* Larger rings get a longer list. */
    MOST_COMPACTIONS = 16,
    URGENT_BYTES = 1 << 20, /* Of the failing thread's records, which go before all others. */
    CHECKING_FACTOR = 4,    /* Budgets' worth of recycled buffers that may turn out to be intact. */
};

#define URGENT_KEY (UINT64_C(1) << 63)

struct listing {
    struct lap_dump *dump;
    /* Every chunk, oldest first. The key is its end, and the value its history << 32 | its index.
     */
    struct lap_sort_item *order;
    size_t count, unlisted;
    size_t capacity;
    bool any_fresh;
};

static struct lap_chunk *chunk_of(const struct lap_dump *dump, struct lap_sort_item item)
{
    return &dump->histories.items[item.value >> 32].chunks.items[(uint32_t)item.value];
}

/* Returns false when out of memory. */
static bool add_field(struct lap_dump *dump, const struct lap_walk *walk,
                      const struct lap_step_field *field, bool is_typed)
{
    size_t head_used = 0;

    for (size_t i = 0; i < lap_field_piece_count(field); i++) {
        struct lap_ref *ref = LAP_LIST_ADD(&dump->scratch, &dump->refs);

        if (!ref)
            return false;
        *ref = lap_field_piece(dump, field, i);
        ref->earliest_ns = walk->earliest_ns;
        ref->record = lap_walk_record(walk);
        ref->history = (uint16_t)(walk->history - dump->histories.items);
        ref->state = LAP_STATE_UNVERIFIED;
        ref->urgent = walk->chunk->tid == dump->request->causes[0].tid;
        ref->is_typed = is_typed;
        ref->provable = ref->flags & LAP_CHECK;

        size_t head_size = LAP_MIN(field->size - head_used, ref->length);
        if (!ref->provable && (ref->flags & LAP_KEEP_HEAD) && head_size == ref->length) {
            ref->checksum = lap_ref_checksum(dump, field->data + head_used, head_size);
            ref->provable = true;
        }
        head_used += head_size;
    }
    return true;
}

/* Ends the intervals of the references from *open on. */
static void close_intervals(struct lap_dump *dump, size_t *open, uint64_t time_ns)
{
    for (; *open < dump->refs.count; ++*open)
        dump->refs.items[*open].latest_ns = time_ns;
}

static bool add_records(struct lap_dump *dump, const struct lap_history *history, size_t index)
{
    struct lap_walk walk = lap_walk_over(dump, history, index, index + 1);
    size_t open = dump->refs.count;
    uint64_t readings = 0, end_ns = UINT64_MAX;
    struct lap_step step;

    walk.stray_extras = true;
    for (enum lap_step_kind kind; (kind = lap_walk_next(&walk, &step));) {
        if (kind >= LAP_STEP_DAMAGE)
            continue;
        if (walk.readings != readings)
            close_intervals(dump, &open, walk.earliest_ns);
        readings = walk.readings;
        for (size_t i = 0; step.class->has_refs && i < step.class->schema.count; i++)
            if (lap_field_is_ref(step.fields[i].type) &&
                !add_field(dump, &walk, &step.fields[i],
                           step.class->schema.fields[i].c_type.size > 0))
                return false;
        if (kind == LAP_STEP_EVENT && step.class->schema.kind != LAP_KIND_BURST_)
            close_intervals(dump, &open, walk.earliest_ns);
        if (open == dump->refs.count) {
            lap_walk_plain_events(&walk, NULL);
            readings = walk.readings;
        }
    }
    if (open < dump->refs.count && index + 1 < history->chunks.count) {
        struct lap_instant next = history->chunks.items[index + 1].start;
        struct lap_ramp ramp = lap_timebase_at(dump, next);

        end_ns = lap_timebase_time(dump, &ramp, next.counter);
    }
    close_intervals(dump, &open, LAP_MAX(end_ns, walk.earliest_ns));
    return true;
}

static bool list_chunk(struct lap_dump *dump, struct lap_sort_item item)
{
    struct lap_chunk *chunk = chunk_of(dump, item);
    size_t first = dump->refs.count;

    if (!add_records(dump, &dump->histories.items[item.value >> 32], (uint32_t)item.value)) {
        dump->refs.count = first;
        return false;
    }
    for (size_t low = first, high = dump->refs.count; low + 1 < high; low++, high--) {
        struct lap_ref older = dump->refs.items[low];

        dump->refs.items[low] = dump->refs.items[high - 1];
        dump->refs.items[high - 1] = older;
    }
    chunk->first_ref = (uint32_t)first;
    chunk->ref_count = (uint32_t)(dump->refs.count - first);
    chunk->listed = true;
    return true;
}

/* Finds the recycled references, and takes out those that have no further use. */
static void compact(struct listing *listing)
{
    struct lap_dump *dump = listing->dump;
    uint64_t checking_left = dump->ref_budget * CHECKING_FACTOR;
    size_t kept = 0, checks_left = listing->capacity / 4;

    if (!lap_references_mark_recycled(dump))
        return;
    listing->any_fresh = true;
    for (size_t i = listing->count; i-- > listing->unlisted;) {
        struct lap_chunk *chunk = chunk_of(dump, listing->order[i]);
        size_t first = kept;

        for (size_t n = 0; n < chunk->ref_count; n++) {
            struct lap_ref *ref = &dump->refs.items[chunk->first_ref + n];

            if (ref->state == LAP_STATE_RECYCLED && ref->provable) {
                ref->provable = checks_left && ref->length <= checking_left;
                checking_left -= ref->provable ? ref->length : 0;
                checks_left -= ref->provable;
            }
            if (ref->state != LAP_STATE_RECYCLED || ref->provable || ref->is_evidence)
                dump->refs.items[kept++] = *ref;
        }
        chunk->first_ref = (uint32_t)first;
        chunk->ref_count = (uint32_t)(kept - first);
    }
    dump->refs.count = kept;
}

/* A chunk that was not listed may have recycled what is older than its end, so that is omitted. */
static void omit_doubtful(const struct listing *listing)
{
    uint64_t horizon_ns = listing->order[listing->unlisted - 1].key & ~URGENT_KEY;

    for (size_t i = 0; i < listing->dump->refs.count; i++) {
        struct lap_ref *ref = &listing->dump->refs.items[i];

        if (ref->latest_ns < horizon_ns && ref->state != LAP_STATE_RECYCLED && !ref->urgent)
            ref->state = LAP_STATE_OMITTED;
    }
}

static bool order_chunks(struct listing *listing)
{
    struct lap_dump *dump = listing->dump;
    size_t total = 0;

    for (size_t i = 0; i < dump->histories.count; i++)
        total += dump->histories.items[i].chunks.count;
    listing->order = LAP_SCRATCH_NEW(&dump->scratch, struct lap_sort_item, total);
    for (size_t h = 0; listing->order && h < dump->histories.count; h++) {
        const struct lap_history *history = &dump->histories.items[h];
        size_t count = history->chunks.count;
        uint64_t end_ns = 0;

        for (size_t i = 0; i < count; i++) {
            uint64_t next_ns =
                i + 1 < count ? history->chunks.items[i + 1].start.clock_ns : UINT64_MAX;
            bool urgent = (count - i - 1) * history->chunks.items[0].size < URGENT_BYTES &&
                          lap_history_is_urgent(dump, history);

            end_ns = LAP_MIN(LAP_MAX(end_ns, next_ns), LAP_LATEST_TIME_NS);
            listing->order[listing->count++] =
                (struct lap_sort_item){end_ns | (urgent ? URGENT_KEY : 0), h << 32 | i};
            listing->capacity += history->chunks.items[i].size / RING_BYTES_PER_ENTRY;
        }
    }
    listing->unlisted = listing->count;
    return listing->order && lap_sort(&dump->scratch, listing->order, listing->count);
}

static bool are_wanted(const struct lap_dump *dump)
{
    bool any = false;

    for (size_t i = 0; i < dump->used.count; i++)
        any |= dump->used.items[i]->has_refs;
    return any && !dump->withhold_memory && (dump->request->memory || dump->request->memory_denied);
}

void lap_references_list(struct lap_dump *dump)
{
    struct listing listing = {dump, .capacity = LEAST_CAPACITY};
    uint64_t time_for_writing = lap_dump_time_left(dump) / 4 * 3;
    int compactions = 0;

    if (!are_wanted(dump) || !order_chunks(&listing))
        return;
    while (listing.unlisted && lap_dump_time_left(dump) > time_for_writing &&
           list_chunk(dump, listing.order[listing.unlisted - 1])) {
        listing.unlisted--;
        if (dump->refs.count < listing.capacity)
            continue;
        if (++compactions > MOST_COMPACTIONS)
            break;
        compact(&listing);
        if (dump->refs.count > listing.capacity / 4 * 3)
            break;
    }
    compact(&listing);
    if (listing.unlisted && listing.any_fresh)
        omit_doubtful(&listing);
}
