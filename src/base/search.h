/* Binary search, for when bsearch()'s exact match is not what is wanted. */
#ifndef LAP_BASE_SEARCH_H
#define LAP_BASE_SEARCH_H

#include <stddef.h>

/* The first `index` below `count` for which `before` is false; it is true for all earlier ones. */
#define LAP_PARTITION(index, count, before)                                                        \
    ({                                                                                             \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            size_t(index) = low_ + (high_ - low_) / 2;                                             \
            if (before)                                                                            \
                low_ = (index) + 1;                                                                \
            else                                                                                   \
                high_ = (index);                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

#endif
