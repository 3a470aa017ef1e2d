#include "ctf/window.h"

#include "ctf/decode.h"

#include <errno.h>
#include <fcntl.h>

static int read_file(const struct lap_ctf_file *file, uint64_t offset, uint8_t *out, size_t size,
                     struct lap_error *err)
{
    if (!size)
        return 0;
    if (!file->path) {
        memcpy(out, file->data + offset, size);
        return 0;
    }

    LAP_AUTO_CLOSE int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return lap_fail_errno(err, NULL, "cannot open");
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, out + done, size - done, (off_t)(offset + done));

        if (got == 0)
            return lap_fail(err, LAP_TRUNCATED, offset + done, "the file shrank while being read");
        if (got < 0 && errno != EINTR)
            return lap_fail_errno(err, NULL, "cannot read");
        done += (size_t)LAP_MAX(got, 0);
    }
    return 0;
}

static bool holds(const struct ctf_window *window, uint64_t offset, size_t size)
{
    return window->bytes && offset >= window->start &&
           offset + size <= window->start + window->size;
}

int lap_ctf_window_move(struct ctf_window *window, uint64_t offset, size_t size,
                        struct lap_error *err)
{
    uint64_t left = window->file->size - offset;

    size = LAP_MIN(size, left);
    if (holds(window, offset, size))
        return 0;
    if (size > window->capacity || !window->bytes) {
        lap_ctf_window_release(window);
        window->capacity = LAP_MIN(LAP_MAX(size, window->capacity), window->file->size);
        window->bytes = malloc(window->capacity + CTF_SLACK);
        if (!window->bytes)
            return lap_fail_memory(err);
    }
    size = LAP_MIN(window->capacity, left);
    memset(window->bytes + size, 0, CTF_SLACK);

    int status = read_file(window->file, offset, window->bytes, size, err);
    window->start = offset;
    window->size = status < 0 ? 0 : size;
    return status;
}

int lap_ctf_window_copy(const struct ctf_window *window, uint64_t offset, void *out, size_t size,
                        struct lap_error *err)
{
    if (!holds(window, offset, size))
        return read_file(window->file, offset, out, size, err);
    memcpy(out, window->bytes + (offset - window->start), size);
    return 0;
}

int lap_ctf_window_find(struct ctf_window *window, const void *bytes, size_t size, uint64_t *offset,
                        struct lap_error *err)
{
    while (*offset + size <= window->file->size) {
        int status = lap_ctf_window_move(window, *offset, size, err);

        if (status < 0)
            return status;

        const uint8_t *from = window->bytes + (*offset - window->start);
        size_t span = (size_t)(window->start + window->size - *offset);
        const uint8_t *found = memmem(from, span, bytes, size);
        *offset += found ? (size_t)(found - from) : span - (size - 1);
        if (found)
            return 0;
    }
    *offset = window->file->size;
    return 0;
}

void lap_ctf_window_release(struct ctf_window *window)
{
    free(window->bytes);
    window->bytes = NULL;
    window->size = 0;
}
