/* Finds the dumps and packs under a path, without opening them. */
#ifndef LAP_VIEWS_REPORT_FLEET_H
#define LAP_VIEWS_REPORT_FLEET_H

#include "base/error.h"
#include "base/map.h"

/* Embed it to add state. Start with `seen` zeroed, and free that afterwards. */
struct lap_fleet_walk {
    /* A negative result ends the walk. */
    int (*visit)(struct lap_fleet_walk *self, const char *path, int64_t modified_ns,
                 struct lap_error *err);
    struct lap_problems *problems; /* Gets the folders that cannot be read. May be NULL. */
    struct lap_map seen;           /* So that links and repeated paths count nothing twice. */
};

/*
 * Visits a file as it is. In a folder, at any depth, it visits the folders that hold a dump's files
 * and the files that are named or start as a pack is. Hidden entries, such as dumps that are still
 * being written, are passed over.
 */
int lap_fleet_walk(struct lap_fleet_walk *walk, const char *path, struct lap_error *err);

/* The dump or pack under a folder that was written last, to be freed; NULL if there is none. */
int lap_fleet_newest(const char *folder, char **out, struct lap_error *err);

#endif
