/* Small files and folders, read without the heap. Async-signal-safe. */
#ifndef LAP_OS_FILES_H
#define LAP_OS_FILES_H

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Reads the start of a file as a string, without its last newline. If it cannot, the result is
 * false and the string empty. It follows no link in the path's last part, and waits for no FIFO.
 */
bool lap_read_text(int folder, const char *path, char *buffer, size_t size);

/* The same for a descriptor, which it closes. It may be the -1 of an open() that failed. */
bool lap_read_text_and_close(int fd, char *buffer, size_t size);

/* A folder that is being listed. Start with fd set and the rest zeroed. With -1 it is empty. */
struct lap_listing {
    int fd;
    size_t size, position;
    _Alignas(8) char buffer[1024];
};

/* The next name other than "." and ".."; NULL at the end. */
const char *lap_listing_next(struct lap_listing *listing);

/* The next name that is a number, as processes and threads are in /proc; 0 at the end. */
int32_t lap_listing_next_id(struct lap_listing *listing);

#endif
