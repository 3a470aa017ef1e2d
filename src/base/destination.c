#include "base/destination.h"

#include "base/file.h"
#include "base/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

static char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? strndup(path, (size_t)(slash - path) + 1) : strdup("./");
}

/* /dev/stdout may lead to a regular file, but is not ours to replace. */
static bool is_stream(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 &&
           (!S_ISREG(status.st_mode) || strncmp(path, "/dev/std", 8) == 0 ||
            strncmp(path, "/dev/fd/", 8) == 0 || strncmp(path, "/proc/", 6) == 0);
}

/*
 * A file with no name leaves nothing behind if we are killed, but not every file system has them.
 */
static int create_hidden(struct lap_destination *file)
{
    LAP_AUTO_FREE char *folder = folder_of(file->path);
    uint64_t unique = (uint64_t)getpid();

    (void)!getrandom(&unique, sizeof unique, GRND_NONBLOCK);
    if (!folder || asprintf(&file->hidden, "%s.lastlap-%016" PRIx64, folder, unique) < 0) {
        file->hidden = NULL;
        return -1;
    }

    int fd = access("/proc/self/fd", X_OK) == 0
                 ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600)
                 : -1;
    if (fd < 0) {
        fd = open(file->hidden, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
        file->named = fd >= 0;
    }
    return fd;
}

int lap_destination_open(struct lap_destination *file, const char *path, struct lap_error *err)
{
    LAP_AUTO_CLOSE int fd = -1;

    *file = (struct lap_destination){.path = path};
    if (strcmp(path, "-") == 0)
        fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (is_stream(path))
        fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    else
        fd = create_hidden(file);
    if (fd < 0)
        return lap_fail_errno(err, path, "cannot create");

    int status = lap_out_open(&file->out, fd, err);
    if (status == 0)
        lap_take_fd(&fd);
    return status;
}

int lap_destination_publish(struct lap_destination *file, struct lap_error *err)
{
    char link[32];

    errno = lap_out_flush(&file->out);
    if (errno && errno != EPIPE)
        return lap_fail_errno(err, file->path, "cannot write");
    if (!file->hidden)
        return 0;

    snprintf(link, sizeof link, "/proc/self/fd/%d", file->out.fd);
    if (!file->named)
        file->named = linkat(AT_FDCWD, link, AT_FDCWD, file->hidden, AT_SYMLINK_FOLLOW) == 0;
    if (!file->named || rename(file->hidden, file->path) < 0)
        return lap_fail_errno(err, file->path, "cannot create");
    file->named = false;
    return 0;
}

void lap_destination_close(struct lap_destination *file)
{
    if (file->named)
        unlink(file->hidden);
    if (file->out.data)
        close(file->out.fd);
    lap_out_close(&file->out);
    free(file->hidden);
    *file = (struct lap_destination){0};
}

static bool same_file(const char *one, const char *other)
{
    struct stat a, b;

    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool lap_destination_harms(const char *path, const char *input)
{
    LAP_AUTO_FREE char *folder = folder_of(path);
    LAP_AUTO_FREE char *metadata = lap_path_join(input, "metadata");

    if (strcmp(path, "-") == 0)
        return false;
    /* CTF readers take every file beside `metadata` for a stream. */
    return same_file(path, input) ||
           (folder && metadata && same_file(folder, input) && access(metadata, F_OK) == 0);
}
