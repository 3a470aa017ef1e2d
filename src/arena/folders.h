/* The folders that hold arenas and dumps. All but the defaults is async-signal-safe. */
#ifndef LAP_ARENA_FOLDERS_H
#define LAP_ARENA_FOLDERS_H

#include "arena/layout.h"

#include <sys/types.h>

/* Where dumps and arenas go if LASTLAP_DIR and LASTLAP_ARENA_DIR do not say. */
void lap_default_dump_dir(char path[LAP_MAX_PATH]);
void lap_default_arena_dir(uid_t uid, char path[LAP_MAX_PATH]);

/*
 * Opens a folder, making it and its parents with mode 0700. Its last part must not be a link
 * (-ELOOP), and it must not belong to a user other than us or root (-EPERM) unless it is sticky.
 * Returns a descriptor or -errno.
 */
int lap_folder_open(const char *path);

/* What an error of lap_folder_open() means. */
const char *lap_folder_error(int error);

/* 64 bits for a name that no other process picks. */
uint64_t lap_random(void);

/*
 * Whether no process owns the open arena. If so, the caller holds its lock until it closes the
 * descriptor, and no one else will recover or remove it meanwhile.
 */
bool lap_arena_claim_orphan(int fd);

/* Removes the oldest orphans in a folder of arenas, while they are too many or too large. */
enum {
    LAP_MAX_ORPHANS = 32,
    LAP_MAX_ORPHAN_BYTES = 512 << 20
};
void lap_arena_cap_orphans(int folder);

#endif
