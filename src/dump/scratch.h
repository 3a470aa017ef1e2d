/* Working memory for a dump, straight from the kernel: the heap may be corrupt or locked. */
#ifndef LAP_DUMP_SCRATCH_H
#define LAP_DUMP_SCRATCH_H

#include "arena/layout.h"

/* A zeroed one is empty. */
struct lap_scratch {
    struct lap_scratch_block *blocks;
    unsigned char *spare;
    size_t spare_size;
    bool exhausted; /* Some request has failed. */

    /* Zeroed memory that was set aside, for when the kernel gives no more. It may be empty. */
    struct lap_range reserve;
    size_t reserve_used;
};

/*
 * An address to suggest to mmap(), far below the libraries. Left to itself the kernel would reuse
 * the place of a buffer that the program has just unmapped, and the dump would show our bytes as
 * that buffer's.
 */
void *lap_scratch_place(size_t size);

/* Zeroed, or NULL. Pages cost nothing until they are touched. */
void *lap_scratch_alloc(struct lap_scratch *scratch, size_t size);

/* The same for a buffer of which little will be touched. */
void *lap_scratch_alloc_sparse(struct lap_scratch *scratch, size_t size);

/* Takes the page faults of new memory now. */
void lap_scratch_populate(void *bytes, size_t size);

/* Leaves it empty, and its reserve zeroed again. */
void lap_scratch_free(struct lap_scratch *scratch);

/* Memory for one step, which shares the lender's reserve: the lender must wait until it returns. */
struct lap_scratch lap_scratch_borrow(const struct lap_scratch *lender);
void lap_scratch_return(struct lap_scratch *lender, struct lap_scratch *borrower);

#define LAP_SCRATCH_NEW(scratch, type, count)                                                      \
    ((type *)lap_scratch_alloc(scratch, sizeof(type) * (count)))

/* A growable array in scratch memory. Growing moves the items. */
#define LAP_LIST(type)                                                                             \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count, capacity;                                                                    \
    }

void *lap_scratch_grow(struct lap_scratch *scratch, void *items, size_t *capacity,
                       size_t item_size);

/* The address of a new, zeroed last item; NULL when out of memory. */
#define LAP_LIST_ADD(scratch, list)                                                                \
    ({                                                                                             \
        if ((list)->count == (list)->capacity)                                                     \
            (list)->items = lap_scratch_grow(scratch, (list)->items, &(list)->capacity,            \
                                             sizeof(__typeof__(*(list)->items)));                  \
        (list)->count < (list)->capacity ? &(list)->items[(list)->count++] : NULL;                 \
    })

struct lap_sort_item {
    uint64_t key, value;
};

/* By rising key; stable, and in linear time. False when out of memory. */
bool lap_sort(struct lap_scratch *scratch, struct lap_sort_item *items, size_t count);

#endif
