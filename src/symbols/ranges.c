#include "symbols/ranges.h"

#include "base/macros.h"
#include "base/search.h"

bool lap_ranges_add(lap_ranges *ranges, uint64_t start, uint64_t end, size_t item, unsigned rank)
{
    if (start >= end || item > UINT32_MAX)
        return true;
    return LAP_VEC_PUSH(ranges, (struct lap_address_range){start, end, 0, (uint32_t)item, rank});
}

static int compare(const void *left, const void *right)
{
    const struct lap_address_range *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->item < b->item) - (a->item > b->item);
}

void lap_ranges_sort(lap_ranges *ranges)
{
    uint64_t reach = 0;

    LAP_VEC_SORT(ranges, compare);
    LAP_VEC_FOR (range, ranges)
        range->reach = reach = LAP_MAX(reach, range->end);
}

const struct lap_address_range *lap_ranges_find(const lap_ranges *ranges, uint64_t address)
{
    size_t low = LAP_PARTITION(i, ranges->count, ranges->items[i].start <= address);

    for (; low > 0 && ranges->items[low - 1].reach > address; low--)
        if (ranges->items[low - 1].end > address)
            return &ranges->items[low - 1];
    return NULL;
}
