/*
 * The part of a stream file that is in memory.
 *
 * Reading, and not mapping, keeps resident memory flat however many files there are, and a file
 * that shrinks meanwhile is then an error and no SIGBUS. The file is open only during a read.
 */
#ifndef LAP_CTF_WINDOW_H
#define LAP_CTF_WINDOW_H

#include "ctf/ctf.h"

struct ctf_window {
    const struct lap_ctf_file *file;
    uint8_t *bytes;  /* CTF_SLACK readable bytes follow those in use. */
    size_t capacity; /* Chosen before the first move; it grows for a larger event. */
    uint64_t start;  /* In the file. */
    size_t size;
};

/* Makes the window hold `size` bytes from `offset`, or all that the file has from there. */
int lap_ctf_window_move(struct ctf_window *window, uint64_t offset, size_t size,
                        struct lap_error *err);

/* Copies bytes that lie within the file, and leaves the window where it is. */
int lap_ctf_window_copy(const struct ctf_window *window, uint64_t offset, void *out, size_t size,
                        struct lap_error *err);

/* The offset of the next such bytes from *offset on, or the file's size. Moves the window. */
int lap_ctf_window_find(struct ctf_window *window, const void *bytes, size_t size, uint64_t *offset,
                        struct lap_error *err);

/* Frees the bytes. The window can still be moved. */
void lap_ctf_window_release(struct ctf_window *window);

#endif
