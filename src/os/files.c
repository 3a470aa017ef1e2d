#include "os/files.h"

#include "base/parse.h"

#include <dirent.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool lap_read_text(int folder, const char *path, char *buffer, size_t size)
{
    int fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);

    return lap_read_text_and_close(fd, buffer, size);
}

bool lap_read_text_and_close(int fd, char *buffer, size_t size)
{
    size_t used = 0;
    ssize_t count = 0;

    buffer[0] = '\0';
    if (fd < 0)
        return false;
    while (used + 1 < size && (count = read(fd, buffer + used, size - 1 - used)) > 0)
        used += (size_t)count;
    close(fd);
    buffer[used - (used && buffer[used - 1] == '\n')] = '\0';
    return used || count == 0;
}

const char *lap_listing_next(struct lap_listing *listing)
{
    for (;;) {
        if (listing->position >= listing->size) {
            long size =
                syscall(SYS_getdents64, listing->fd, listing->buffer, sizeof listing->buffer);

            if (size <= 0)
                return NULL;
            listing->size = (size_t)size;
            listing->position = 0;
        }

        const char *entry = listing->buffer + listing->position;
        const char *name = entry + offsetof(struct dirent, d_name);
        unsigned short length;
        memcpy(&length, entry + offsetof(struct dirent, d_reclen), sizeof length);
        listing->position += length;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            return name;
    }
}

int32_t lap_listing_next_id(struct lap_listing *listing)
{
    uint64_t id;

    for (const char *name; (name = lap_listing_next(listing));)
        if (lap_parse_uint(lap_text_of(name), &id))
            return (int32_t)id;
    return 0;
}
