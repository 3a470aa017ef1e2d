/*
 * An output file that appears whole or not at all, and that only its owner can read. An earlier
 * file of that name stays until then. "-", devices and pipes are written directly.
 */
#ifndef LAP_BASE_DESTINATION_H
#define LAP_BASE_DESTINATION_H

#include "base/out.h"

struct lap_destination {
    struct lap_out out;
    const char *path; /* Borrowed. */
    char *hidden;     /* Its name before it is published; NULL if it is written directly. */
    bool named;       /* Whether the hidden name exists. */
};

int lap_destination_open(struct lap_destination *file, const char *path, struct lap_error *err);

/* Flushes, and gives the file its name. A pipe that was closed early is no failure. */
int lap_destination_publish(struct lap_destination *file, struct lap_error *err);

/* Discards what was not published. Accepts a zeroed struct. */
void lap_destination_close(struct lap_destination *file);

/* Whether writing to `path` would replace `input`, or add a file to it if it is a trace. */
bool lap_destination_harms(const char *path, const char *input);

#endif
