#include "arena/folders.h"

#include "os/line.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void lap_default_dump_dir(char path[LAP_MAX_PATH])
{
    static const struct {
        const char *variable, *separators, *below;
    } places[] = {
        {"STATE_DIRECTORY", ":", "lastlap"}, /* systemd may list several. */
        {"XDG_STATE_HOME", "", "lastlap"},
        {"HOME", "", ".local/state/lastlap"},
    };

    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *value = secure_getenv(places[i].variable);

        if (value && value[0] == '/') {
            lap_format(path, LAP_MAX_PATH, "%.*s/%s", (int)strcspn(value, places[i].separators),
                       value, places[i].below);
            return;
        }
    }
    lap_format(path, LAP_MAX_PATH, "/var/tmp/lastlap-%u", geteuid());
}

void lap_default_arena_dir(uid_t uid, char path[LAP_MAX_PATH])
{
    lap_format(path, LAP_MAX_PATH, "/dev/shm/lastlap-%u", uid);
}

/* Returns the errno of the first folder that is missing and could not be made. */
static int make_folders(char *path)
{
    int cause = 0;

    for (char *end = path + 1;; end++) {
        char kept = *end;

        if (kept && kept != '/')
            continue;
        *end = '\0';
        if (mkdir(path, 0700) < 0 && errno != EEXIST && !cause)
            cause = errno;
        *end = kept;
        if (!kept)
            return cause ? cause : ENOENT;
    }
}

int lap_folder_open(const char *path)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    char copy[LAP_MAX_PATH];
    size_t length = LAP_FORMAT(copy, "%s", path);
    struct stat status;

    if (!length || path[length])
        return length ? -ENAMETOOLONG : -ENOENT;
    /* A trailing slash would have the kernel follow a link after all. */
    while (length > 1 && copy[length - 1] == '/')
        copy[--length] = '\0';

    int fd = open(copy, flags);
    if (fd < 0 && errno == ENOENT) {
        int cause = make_folders(copy);

        fd = open(copy, flags);
        if (fd < 0 && errno == ENOENT)
            errno = cause;
    }
    if (fd < 0) {
        int cause = errno;

        return lstat(copy, &status) == 0 && S_ISLNK(status.st_mode) ? -ELOOP : -cause;
    }
    if (fstat(fd, &status) == 0 &&
        (status.st_uid == geteuid() || status.st_uid == 0 || (status.st_mode & S_ISVTX)))
        return fd;
    close(fd);
    return -EPERM;
}

const char *lap_folder_error(int error)
{
    if (error == ELOOP)
        return "it is a symbolic link; name the folder itself";
    return error == EPERM ? "it belongs to another user" : lap_strerror(error);
}

uint64_t lap_random(void)
{
    struct timespec now;
    uint64_t bits;

    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) == sizeof bits)
        return bits;
    /* Early in boot there is no entropy; O_EXCL catches the rare clash. */
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((uint64_t)now.tv_nsec << 32 ^ (uintptr_t)&now ^ (uint64_t)getpid()) *
           0x9e3779b97f4a7c15U;
}
