/*
 * All the process memory that a dump captured, by address: its stacks, regions and the bytes behind
 * its references. Kept heads are left out, since they are not what the memory held at the dump.
 *
 * Add, seal, then read. Where captures overlap, the one added last wins. A zeroed one is empty.
 */
#ifndef LAP_TIMELINE_MEMORY_H
#define LAP_TIMELINE_MEMORY_H

#include "timeline/process.h"

struct lap_saved_memory {
    /* Once sealed: ascending, and no two overlap or touch. */
    LAP_VEC(struct lap_saved_memory_piece) pieces;
    struct lap_pool pool;
};

/* These copy the bytes. What would pass the end of the address space is dropped. */
int lap_saved_memory_add(struct lap_saved_memory *memory, uint64_t address, const void *bytes,
                         size_t size, struct lap_error *err);
int lap_saved_memory_add_references(struct lap_saved_memory *memory, const struct lap_event *event,
                                    struct lap_error *err);
int lap_saved_memory_add_process(struct lap_saved_memory *memory, const struct lap_process *process,
                                 struct lap_error *err);

/* More may be added afterwards, if it is sealed again. */
int lap_saved_memory_seal(struct lap_saved_memory *memory, struct lap_error *err);

/* Reads the source to its end, adds the process's references and then the rest, and seals. */
int lap_saved_memory_gather(struct lap_saved_memory *memory, struct lap_source *source,
                            const struct lap_process *process, struct lap_error *err);

/* The first piece that ends after `address`, which may start after it too; NULL if none does. */
const struct lap_saved_memory_piece *lap_saved_memory_next(const struct lap_saved_memory *memory,
                                                           uint64_t address);

/* Copies as many bytes from `address` on as were captured without a gap, and returns how many. */
size_t lap_saved_memory_read(const struct lap_saved_memory *memory, uint64_t address, void *out,
                             size_t size);

void lap_saved_memory_free(struct lap_saved_memory *memory);

#endif
