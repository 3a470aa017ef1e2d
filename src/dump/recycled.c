/*
 * Marks the references that a provably later LAP_FRESH reference overlaps.
 *
 * The fresh ones are sorted by address and read as a balanced tree, whose middle item is the root.
 * Each node knows the highest end and the latest time below it, so a search skips what lies wholly
 * before the reference in space or in time.
 */
#include "base/macros.h"
#include "dump/state.h"

/* No buffer is this long: the length is bad, and must not void every other reference. */
#define IMPLAUSIBLE_LENGTH (UINT64_C(1) << 30)

struct node {
    const struct lap_ref *ref;
    uint64_t start, end;
    uint64_t highest_end, latest_ns;
};

static uint64_t end_of(const struct lap_ref *ref)
{
    uint64_t length = ref->flags & LAP_REF_IS_STRING ? 1 : ref->length;

    return ref->address + LAP_MIN(length, UINT64_MAX - ref->address);
}

static void summarise(struct node *nodes, size_t count)
{
    struct node *root = &nodes[count / 2];
    struct node *halves[] = {nodes, root + 1};
    size_t sizes[] = {count / 2, count - count / 2 - 1};

    root->highest_end = root->end;
    root->latest_ns = root->ref->earliest_ns;
    for (size_t i = 0; i < 2; i++) {
        if (!sizes[i])
            continue;
        summarise(halves[i], sizes[i]);
        root->highest_end = LAP_MAX(root->highest_end, halves[i][sizes[i] / 2].highest_end);
        root->latest_ns = LAP_MAX(root->latest_ns, halves[i][sizes[i] / 2].latest_ns);
    }
}

static bool is_later(const struct lap_ref *fresh, const struct lap_ref *ref)
{
    if (fresh->history == ref->history)
        return fresh->record > ref->record;
    return fresh->earliest_ns > ref->latest_ns;
}

static bool is_overtaken(const struct node *nodes, size_t count, const struct lap_ref *ref,
                         uint64_t end)
{
    while (count) {
        const struct node *root = &nodes[count / 2];

        if (root->highest_end <= ref->address || root->latest_ns < ref->earliest_ns)
            return false;
        if (root->start < end && ((root->end > ref->address && is_later(root->ref, ref)) ||
                                  is_overtaken(root + 1, count - count / 2 - 1, ref, end)))
            return true;
        count /= 2;
    }
    return false;
}

static bool is_fresh(const struct lap_ref *ref)
{
    return (ref->flags & LAP_FRESH) && ref->address && ref->length &&
           ref->length < IMPLAUSIBLE_LENGTH;
}

/* Leaves out each that a later one at the same address covers: in a buffer pool, nearly all. */
static size_t gather_fresh(const struct lap_dump *dump, const struct lap_sort_item *order,
                           struct node *nodes)
{
    size_t count = 0;

    for (size_t i = 0; i < dump->refs.count; i++) {
        struct lap_ref *ref = &dump->refs.items[order[i].value];
        const struct node *last = count ? &nodes[count - 1] : NULL;
        bool covered = last && last->start == ref->address && last->end >= end_of(ref) &&
                       is_later(last->ref, ref);

        ref->is_evidence = !covered && is_fresh(ref);
        if (ref->is_evidence)
            nodes[count++] = (struct node){ref, ref->address, end_of(ref)};
        if (covered && end_of(ref) > ref->address)
            ref->state = LAP_STATE_RECYCLED;
    }
    return count;
}

static void mark(const struct lap_dump *dump, const struct lap_sort_item *order, struct node *nodes)
{
    size_t count = gather_fresh(dump, order, nodes);

    summarise(nodes, count);
    /* In the order of addresses, one search follows the path that the last left in the cache. */
    for (size_t i = 0; i < dump->refs.count; i++) {
        struct lap_ref *ref = &dump->refs.items[order[i].value];

        if (ref->state != LAP_STATE_RECYCLED && end_of(ref) > ref->address &&
            is_overtaken(nodes, count, ref, end_of(ref)))
            ref->state = LAP_STATE_RECYCLED;
    }
}

bool lap_references_mark_recycled(struct lap_dump *dump)
{
    size_t total = dump->refs.count, fresh = 0;

    for (size_t i = 0; i < total; i++)
        fresh += is_fresh(&dump->refs.items[i]);
    if (!fresh)
        return false;

    struct lap_scratch temporary = lap_scratch_borrow(&dump->scratch);
    struct lap_sort_item *order = LAP_SCRATCH_NEW(&temporary, struct lap_sort_item, total);
    struct node *nodes = LAP_SCRATCH_NEW(&temporary, struct node, fresh);

    for (size_t i = 0; order && i < total; i++)
        order[i] = (struct lap_sort_item){dump->refs.items[i].address, i};
    if (order && nodes && lap_sort(&temporary, order, total))
        mark(dump, order, nodes);
    lap_scratch_return(&dump->scratch, &temporary);
    return true;
}
