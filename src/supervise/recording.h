/* `run --record`: which calls of libc the command is to record. */
#ifndef LAP_SUPERVISE_RECORDING_H
#define LAP_SUPERVISE_RECORDING_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one records nothing. */
struct lap_recording {
    bool io, tls, heap, locks;
    bool has_head;
    uint64_t head; /* Bytes that are kept of each read and write. */
};

/* Adds a list such as "io=1K,heap". Fails with LAP_BAD_ARGUMENT, and names the word. */
int lap_recording_add(struct lap_recording *recording, const char *list, struct lap_error *err);

/* Prepares the environment, and warns of what cannot be recorded in that command. */
int lap_recording_preload(const struct lap_recording *recording, const char *command,
                          struct lap_problems *problems, struct lap_error *err);

/* Whether the environment has any of the libraries, from this run or from one around it. */
bool lap_recording_is_preloaded(void);

#endif
