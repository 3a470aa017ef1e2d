#include "base/file.h"

#include "base/macros.h"
#include "base/parse.h"
#include "base/scope.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

int lap_file_map(const char *path, struct lap_file *out, struct lap_error *err)
{
    LAP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return lap_file_map_fd(fd, path, out, err);
}

int lap_file_map_fd(int fd, const char *path, struct lap_file *out, struct lap_error *err)
{
    struct stat status;

    *out = (struct lap_file){0};
    if (fd < 0 || fstat(fd, &status) < 0)
        return lap_fail_errno(err, path, "cannot open");
    if (!S_ISREG(status.st_mode))
        return lap_fail_in(err, path,
                           lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "not a regular file"));
    if (status.st_size == 0)
        return 0;

    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return lap_fail_errno(err, path, "cannot map");
    *out = (struct lap_file){data, (size_t)status.st_size};
    return 0;
}

void lap_file_release(const struct lap_file *file, size_t offset, size_t size)
{
    size_t page = (size_t)getpagesize();

    if (offset >= file->size)
        return;

    size_t start = offset / page * page;
    size_t end = (offset + LAP_MIN(size, file->size - offset)) / page * page;
    if (end > start)
        madvise((void *)(file->data + start), end - start, MADV_DONTNEED);
}

void lap_file_unmap(struct lap_file *file)
{
    if (file->data)
        munmap((void *)file->data, file->size);
    *file = (struct lap_file){0};
}

char *lap_path_join(const char *folder, const char *name)
{
    size_t length = strlen(folder);
    const char *slash = length == 0 || folder[length - 1] == '/' ? "" : "/";
    char *path;

    return asprintf(&path, "%s%s%s", folder, slash, name) < 0 ? NULL : path;
}

bool lap_program_find(const char *command, char path[PATH_MAX])
{
    struct lap_text folders = lap_text_of(getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin");
    struct stat status;

    if (strchr(command, '/'))
        return realpath(command, path) != NULL;
    while (folders.size) {
        struct lap_text folder = lap_text_split(&folders, ":");
        char tried[PATH_MAX];

        snprintf(tried, sizeof tried, "%.*s%s%s", (int)folder.size, folder.start,
                 folder.size ? "/" : "", command);
        if (access(tried, X_OK) == 0 && stat(tried, &status) == 0 && S_ISREG(status.st_mode))
            return realpath(tried, path) != NULL;
    }
    return false;
}
