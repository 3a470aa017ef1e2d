/*
 * The recorder's mappings, and its share of what the process may lock into memory.
 *
 * mlockall() counts every mapping against RLIMIT_MEMLOCK, and the program must not fail for ours.
 * So where that limit binds, ours are locked only up to an eighth of it. Async-signal-safe.
 */
#ifndef LAP_RECORD_FOOTPRINT_H
#define LAP_RECORD_FOOTPRINT_H

#include <stddef.h>
#include <stdint.h>

/* Before the first mapping: finds out whether the program has already locked its memory. */
void lap_footprint_prepare(void);

/* As mmap() at no particular address, but NULL on failure. Anonymous if `fd` is negative. */
void *lap_map(size_t size, int protection, int flags, int fd, uint64_t offset);
void *lap_map_private(size_t size); /* Zeroed and writable, or NULL. */
void *lap_map_scratch(size_t size); /* The same for a dump: see lap_scratch_place(). */
void lap_unmap(void *memory, size_t size);

/* Counts a mapping that was made some other way, in place of any that began there. */
void lap_footprint_add(void *memory, size_t size);

/* In place of mlockall(). */
int lap_footprint_lock_all(int flags);

/* For a process that is dying: lets the dump have memory that the limits would have denied it. */
void lap_footprint_lift_limits(void);

#endif
