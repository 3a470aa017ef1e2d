/*
 * Which events are on. The arena holds a list of globs and, derived from it, a word for each
 * schema:
 *
 *     LAP_WORD_INLINE_ | id << 16 | generation << 2 | LAP_WORD_ON,  or 0 while the event is off
 *
 * The generation changes whenever the event is turned on, which tells an extra that its thread may
 * have passed the event unrecorded. Async-signal-safe.
 */
#ifndef LAP_ARENA_SWITCHES_H
#define LAP_ARENA_SWITCHES_H

#include "arena/tables.h"
#include "base/parse.h"

#define LAP_WORD_ON 2U

static inline uint32_t lap_word_id(uint32_t word)
{
    return (word >> 16) % LAP_MAX_SCHEMAS;
}

/* Brings one word up to date, and returns it. `name` is its schema's. */
uint32_t lap_switch_update(const struct lap_tables *tables, uint32_t id, const char *name);

/* Makes the schema's call sites call the library for every event, from now on. */
void lap_switch_out_of_line(const struct lap_tables *tables, uint32_t id);

/*
 * Replaces the globs, or adds some that turn events on or off, for the call sites that register
 * later. One caller at a time. Adding returns 0 or -ENOSPC.
 */
void lap_switches_set(struct lap_arena *arena, struct lap_text globs);
int lap_switches_add(struct lap_arena *arena, struct lap_text globs, bool on);

/* Applies the globs to the known schemas. Returns how many of those `counted` selects. */
int lap_switches_apply(const struct lap_tables *tables, struct lap_text counted);

/* The present globs, in place. */
struct lap_text lap_switches_get(const struct lap_arena *arena);

#endif
