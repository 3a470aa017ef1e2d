#include "views/print/progress.h"

#include "base/macros.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

enum {
    QUIET_NS = 500000000,
    INTERVAL_NS = 100000000,
};

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

struct lap_progress lap_progress_start(int fd)
{
    const char *terminal = getenv("TERM");
    bool can_redraw = fd >= 0 && isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);

    return (struct lap_progress){.fd = can_redraw ? fd : -1, .next_ns = now_ns() + QUIET_NS};
}

void lap_progress_show(struct lap_progress *progress, const struct lap_source *source,
                       uint64_t events)
{
    if (progress->fd < 0 || now_ns() < progress->next_ns)
        return;

    double done = (double)source->bytes_read / (double)LAP_MAX(source->bytes_total, 1);
    dprintf(progress->fd, "\rlastlap: read %d%%, %" PRIu64 " events\033[K",
            (int)(100 * LAP_MIN(done, 1)), events);
    progress->next_ns = now_ns() + INTERVAL_NS;
    progress->shown = true;
}

void lap_progress_clear(struct lap_progress *progress)
{
    if (progress->shown)
        dprintf(progress->fd, "\r\033[K");
    progress->shown = false;
}
