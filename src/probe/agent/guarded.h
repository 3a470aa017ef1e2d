/*
 * Loads that cannot fault. Each is listed in a table, and the recorder's signal handler moves a
 * thread that faults in one past it. Where a fault would not reach that handler, the kernel is
 * asked about each page first. All of this is safe in a bare hook.
 */
#ifndef LAP_PROBE_AGENT_GUARDED_H
#define LAP_PROBE_AGENT_GUARDED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Call it before the others. Async-signal-safe. */
void lap_guarded_init(void);

/* Loads 1 to 8 bytes. With `is_mapped` the caller knows the page to be there. */
bool lap_guarded_load(uint64_t address, unsigned size, bool is_mapped, uint64_t *out);

/* Copies *size bytes; a text ends early at its NUL, which is not copied. Sets *size. */
bool lap_guarded_copy(unsigned char *to, uint64_t address, size_t *size, bool is_text);

/* lap_checksum_() of memory that may be unreadable. Only for a sheltered caller. */
bool lap_guarded_checksum(uint64_t address, uint64_t size, uint32_t *out);

#endif
