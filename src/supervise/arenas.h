/*
 * Arena files, seen from outside. One may belong to another user, who can change it or its folder
 * at any moment: so no link is followed, only regular files are opened, and they are read with
 * pread().
 */
#ifndef LAP_SUPERVISE_ARENAS_H
#define LAP_SUPERVISE_ARENAS_H

#include "arena/layout.h"
#include "base/error.h"
#include "base/scope.h"

#include <sys/stat.h>

struct lap_arena_file {
    int fd, folder;
    struct stat status;
    bool whole; /* The identity is valid. Otherwise it is zeroed. */
    struct lap_identity identity;
    char path[];
};

int lap_arena_file_open(const char *path, struct lap_arena_file **out, struct lap_error *err);
void lap_arena_file_close(struct lap_arena_file *file);
LAP_DEFINE_AUTO(struct lap_arena_file, lap_arena_file_close)

/* Whether its process has ended. */
bool lap_arena_file_is_orphan(const struct lap_arena_file *file);

/* Whether its process left nothing to recover: it dumped its own crash, or ended in order. */
bool lap_arena_file_is_spent(const struct lap_arena_file *file);

/* Takes an orphan for the caller alone. False if it has an owner, or someone else has taken it. */
bool lap_arena_file_claim(const struct lap_arena_file *file);
int lap_arena_file_remove(const struct lap_arena_file *file, struct lap_error *err);

/* Turns the name under which an arena is mapped into its file's. False if it is no arena's. */
bool lap_arena_path_of_mapping(const char *mapped, char path[LAP_MAX_PATH]);

/* May take the file, with LAP_TAKE. A result other than 0 ends the visits, and is passed on. */
typedef int lap_arena_visitor(struct lap_arena_file **file, void *context);

/*
 * Visits the arenas in a folder. NULL stands for LASTLAP_ARENA_DIR, or else the default folder, and
 * for root every user's. What cannot be opened is a warning, and a missing folder is empty.
 */
int lap_arenas_visit(const char *folder, struct lap_problems *problems, lap_arena_visitor *visit,
                     void *context);

#endif
