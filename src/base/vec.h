/* Growable arrays. A zeroed one is empty. Growing moves the items. */
#ifndef LAP_BASE_VEC_H
#define LAP_BASE_VEC_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define LAP_VEC(type)                                                                              \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

/* Returns the array, moved or not. On failure *capacity stays below `wanted`. */
void *lap_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define LAP_VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->items))

/* Makes room for `wanted` items in all. False when out of memory. */
#define LAP_VEC_RESERVE(vec, wanted)                                                               \
    ({                                                                                             \
        size_t wanted_ = (wanted);                                                                 \
        if (wanted_ > (vec)->capacity)                                                             \
            (vec)->items =                                                                         \
                lap_vec_grow((vec)->items, &(vec)->capacity, wanted_, LAP_VEC_ITEM_SIZE(vec));     \
        wanted_ <= (vec)->capacity && ((vec)->items || !wanted_);                                  \
    })

/* Appends a value. False when out of memory. */
#define LAP_VEC_PUSH(vec, ...)                                                                     \
    (LAP_VEC_RESERVE(vec, (vec)->count + 1)                                                        \
         ? ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true)                      \
         : false)

#define LAP_VEC_FOR(item, vec)                                                                     \
    for (__typeof__ (&*(vec)->items)(item) = (vec)->items;                                         \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define LAP_VEC_SORT(vec, compare)                                                                 \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, LAP_VEC_ITEM_SIZE(vec), compare)         \
                      : (void)0)

#define LAP_VEC_FREE(vec)                                                                          \
    (free((vec)->items), (void)((vec)->items = NULL), (void)((vec)->count = (vec)->capacity = 0))

/* Ids of CPUs, processes or threads. */
typedef LAP_VEC(int32_t) lap_id_list;

static inline bool lap_id_list_has(const lap_id_list *list, int32_t id)
{
    LAP_VEC_FOR (item, list)
        if (*item == id)
            return true;
    return false;
}

#endif
