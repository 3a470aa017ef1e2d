/* Where a dump that is made from outside goes, and within which limits. */
#ifndef LAP_SUPERVISE_WRITING_H
#define LAP_SUPERVISE_WRITING_H

#include "base/error.h"
#include "dump/dump.h"

#include <sys/types.h>

/* What is zero is left to the program's own settings, if those can be trusted. */
struct lap_dump_settings {
    const char *folder;
    const char *refs;
    uint64_t ref_budget, quota;
    struct lap_problems *problems;
    bool no_sync;
    void (*on_copied)(void *context); /* See struct lap_dump_request. */
    void *context;
};

/* Fills in what is still zero from LASTLAP_DIR and the like. A bad value there is a warning. */
void lap_dump_settings_complete(struct lap_dump_settings *settings);

/* Whether it recorded in our pid namespace. Pids and paths from another mean something else. */
bool lap_is_neighbour(const struct lap_identity *identity);

/*
 * Completes a request and writes the dump. `owner` is the user who can write to the arena that
 * request->identity came from: another user's arena chooses neither the folder nor the limits.
 */
int lap_write_dump(struct lap_dump_request *request, uid_t owner,
                   const struct lap_dump_settings *settings, struct lap_dump_result *result,
                   struct lap_error *err);

/* With all that is in it. Only for a folder that this process has made. */
void lap_folder_remove(const char *path);

#endif
