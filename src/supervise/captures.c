#include "supervise/captures.h"

#include "base/scope.h"
#include "os/line.h"
#include "supervise/writing.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void drop(struct lap_captures *all, size_t index, const struct lap_error *err)
{
    lap_problem(all->problems, LAP_WARNING, err->path, LAP_NO_OFFSET, "going on without --%s: %s",
                all->items[index]->folder, err->message);
    all->items[index]->close(all->items[index]);
    all->items[index] = NULL;
}

bool lap_captures_any(const struct lap_captures *all)
{
    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        if (all->items[i])
            return true;
    return false;
}

void lap_captures_attach(struct lap_captures *all, pid_t child)
{
    struct lap_error err;

    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        if (all->items[i] && all->items[i]->attach(all->items[i], child, &err) < 0)
            drop(all, i, &err);
}

void lap_captures_service(struct lap_captures *all, size_t index)
{
    struct lap_error err;

    if (all->items[index] && all->items[index]->service(all->items[index], &err) < 0)
        drop(all, index, &err);
}

void lap_captures_meet(struct lap_captures *all, pid_t pid)
{
    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        if (all->items[i] && all->items[i]->meet)
            all->items[i]->meet(all->items[i], pid);
}

void lap_captures_pause(struct lap_captures *all)
{
    if (all->pauses++)
        return;
    /* The last first: hardware trace is overwritten within microseconds. */
    for (size_t i = LAP_MAX_CAPTURES; i-- > 0;)
        if (all->items[i])
            all->items[i]->pause(all->items[i]);
}

void lap_captures_resume(struct lap_captures *all)
{
    if (--all->pauses)
        return;
    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        if (all->items[i])
            all->items[i]->resume(all->items[i]);
}

static void sync_folder(const char *path)
{
    LAP_AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder >= 0)
        lap_dump_sync(folder);
}

static int save(struct lap_capture *capture, pid_t pid, const char *dump, bool durable,
                struct lap_error *err)
{
    char hidden[LAP_MAX_PATH + 160], published[sizeof hidden];

    LAP_FORMAT(hidden, "%s/.%s", dump, capture->folder);
    LAP_FORMAT(published, "%s/%s", dump, capture->folder);
    if (mkdir(hidden, 0700) < 0)
        return lap_fail_errno(err, hidden, "cannot make the folder");

    int status = capture->save(capture, pid, hidden, err);
    if (status == 0 && durable)
        sync_folder(hidden);
    /* It stays empty if there was no trace of that process. */
    if (status == 0 && rmdir(hidden) < 0 && rename(hidden, published) < 0)
        status = lap_fail_errno(err, published, "cannot publish the folder");
    if (status < 0)
        lap_folder_remove(hidden);
    else if (durable)
        sync_folder(dump);
    return status;
}

void lap_captures_save(struct lap_captures *all, pid_t pid, const char *dump, bool durable)
{
    struct lap_error err;

    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        if (all->items[i] && save(all->items[i], pid, dump, durable, &err) < 0)
            lap_problem(all->problems, LAP_WARNING, err.path, LAP_NO_OFFSET,
                        "the dump lacks its %s trace: %s", all->items[i]->folder, err.message);
}

void lap_captures_close(struct lap_captures *all)
{
    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        if (all->items[i])
            all->items[i]->close(all->items[i]);
}
