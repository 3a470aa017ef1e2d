/* Address ranges, which may overlap, sorted once and then searched. A zeroed set is empty. */
#ifndef LAP_SYMBOLS_RANGES_H
#define LAP_SYMBOLS_RANGES_H

#include "base/vec.h"

#include <stdint.h>

struct lap_address_range {
    uint64_t start, end;
    uint64_t reach; /* The highest end so far in sorted order, which bounds a search. */
    uint32_t item;  /* The caller's index. */
    uint32_t rank;  /* Among ranges with one start, the highest is found. */
};

typedef LAP_VEC(struct lap_address_range) lap_ranges;

/* False when out of memory. */
bool lap_ranges_add(lap_ranges *ranges, uint64_t start, uint64_t end, size_t item, unsigned rank);
void lap_ranges_sort(lap_ranges *ranges);

/* Of the ranges that hold the address, the one that starts last; NULL if none does. */
const struct lap_address_range *lap_ranges_find(const lap_ranges *ranges, uint64_t address);

#endif
