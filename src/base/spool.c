#include "base/spool.h"

#include "base/file.h"
#include "base/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Not /tmp, which is often held in memory. */
static const char *folder(void)
{
    const char *given = getenv("TMPDIR");

    return given && *given ? given : "/var/tmp";
}

int lap_spool_open(struct lap_out *spool, struct lap_error *err)
{
    LAP_AUTO_FREE char *path = lap_path_join(folder(), "lastlap-XXXXXX");
    LAP_AUTO_CLOSE int fd = path ? mkostemp(path, O_CLOEXEC) : -1;

    if (fd < 0 || unlink(path) < 0)
        return lap_fail_errno(err, folder(), "cannot make a temporary file (TMPDIR sets where)");

    int status = lap_out_open(spool, fd, err);
    if (status == 0)
        lap_take_fd(&fd);
    return status;
}

int lap_spool_copy(struct lap_out *spool, struct lap_out *out, struct lap_error *err)
{
    ssize_t got = -1;

    errno = lap_out_flush(spool);
    if (!errno)
        for (off_t at = 0; (got = pread(spool->fd, spool->data, spool->capacity, at)) > 0;
             at += got)
            lap_out_bytes(out, spool->data, (size_t)got);
    return got < 0
               ? lap_fail_errno(err, folder(), "cannot use a temporary file (TMPDIR sets where)")
               : 0;
}

void lap_spool_close(struct lap_out *spool)
{
    if (spool->data)
        close(spool->fd);
    lap_out_close(spool);
}
