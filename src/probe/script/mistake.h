/* Mistakes in a probe: where they are, and which names may have been meant. */
#ifndef LAP_PROBE_SCRIPT_MISTAKE_H
#define LAP_PROBE_SCRIPT_MISTAKE_H

#include "probe/script/script.h"

void lap_mistake_set(struct lap_error *err, struct lap_position position, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fills *err with "ORIGIN:LINE:COLUMN: message", and gives the status. */
#define lap_mistake(err, position, ...)                                                            \
    (lap_mistake_set(err, position, __VA_ARGS__), LAP_BAD_ARGUMENT)

enum {
    LAP_NEAREST_NAMES = 3,
    LAP_NEAREST_LENGTH = 96, /* Longer names are compared and shown by their start. */
};

/* Start with `wanted` set and the rest zeroed. */
struct lap_nearest {
    const char *wanted;
    size_t count;
    struct lap_near_name {
        unsigned distance;
        char name[LAP_NEAREST_LENGTH];
    } names[LAP_NEAREST_NAMES];
    char hint[LAP_NEAREST_NAMES * (LAP_NEAREST_LENGTH + 2) + 16];
};

/* Keeps a copy of the name if it is among the nearest so far. NULL is ignored. */
void lap_nearest_offer(struct lap_nearest *nearest, const char *name);

/* Whether the nearest name is so near that the wanted one is probably a slip of the fingers. */
bool lap_nearest_is_typo(const struct lap_nearest *nearest);

/* "; nearest: a, b, c", or "" if no name was offered. */
const char *lap_nearest_hint(struct lap_nearest *nearest);

#endif
