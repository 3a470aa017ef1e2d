/* From the place that a probe names to the addresses in one module. */
#ifndef LAP_PROBE_COMPILE_PLACES_H
#define LAP_PROBE_COMPILE_PLACES_H

#include "probe/compile/module.h"
#include "probe/script/mistake.h"

struct lap_point {
    enum lap_place_kind kind;
    uint64_t address; /* For a return, that of the function. */
    const char *name; /* Of the function, line, marker or event. */

    /* The function whose variables are meant, and the one that it was inlined into, or the same. */
    Dwarf_Die function, outer; /* Zeroed if they have yet to be looked up. */
    bool is_inlined;
    bool is_after_prologue; /* An entry that was moved there. */

    const struct lap_module_marker *marker;
    uint64_t site; /* A tracepoint's struct lap_site_. The address is where its call returns to. */
};

/* A zeroed one is empty. */
struct lap_points {
    struct lap_point *items;
    size_t count, capacity;
    size_t inlined_returns; /* Inlined copies that matched, and that have no return to probe. */
    bool is_indirect;       /* A function matched whose code the loader chooses (an IFUNC). */
};

/*
 * Appends the places in the order of their addresses. Without `thorough`, only the names in the
 * module's own file are searched, and not its debug file. Names that do not match are offered to
 * `nearest`, unless that is NULL. False when out of memory.
 */
bool lap_places_find(struct lap_probe_module *module, const struct lap_probe *probe, bool thorough,
                     struct lap_points *out, struct lap_nearest *nearest);
void lap_points_free(struct lap_points *points);

/* The parts of that, in lines.c and tracepoints.c. */
bool lap_lines_find(struct lap_probe_module *module, const struct lap_probe *probe,
                    struct lap_points *out, struct lap_nearest *nearest);
bool lap_tracepoints_find(struct lap_probe_module *module, const struct lap_probe *probe,
                          struct lap_points *out, struct lap_nearest *nearest);

/* The scope from which names are looked up at a point; its count is 0 without DWARF. */
void lap_point_scope(struct lap_probe_module *module, const struct lap_point *point,
                     struct lap_scope *out);

#endif
