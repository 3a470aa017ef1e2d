/* Input files, mapped whole. */
#ifndef LAP_BASE_FILE_H
#define LAP_BASE_FILE_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>

struct lap_file {
    const uint8_t *data; /* NULL for an empty file. */
    size_t size;
};

/* Maps a regular file read-only and holds no descriptor. It never blocks on a FIFO. */
int lap_file_map(const char *path, struct lap_file *out, struct lap_error *err);

/* The same for a file that is open. `path` is for messages. */
int lap_file_map_fd(int fd, const char *path, struct lap_file *out, struct lap_error *err);

/* Gives back the pages of a range that has been read, so that resident memory stays flat. */
void lap_file_release(const struct lap_file *file, size_t offset, size_t size);

/* Accepts a zeroed struct. */
void lap_file_unmap(struct lap_file *file);

/* "folder/name", to be freed; NULL when out of memory. */
char *lap_path_join(const char *folder, const char *name);

/* The file that execvp() would run, by its real path. False if there is none. */
bool lap_program_find(const char *command, char path[PATH_MAX]);

#endif
