#include "supervise/group.h"

#include "arena/folders.h"
#include "base/scope.h"
#include "os/files.h"
#include "os/line.h"

#include <errno.h>
#include <sys/file.h>

enum {
    LONGEST_NAME = 64
};

int lap_group_join(struct lap_group *group, const char *name, const struct lap_inbox *inbox,
                   struct lap_error *err)
{
    const char *given = getenv("LASTLAP_ARENA_DIR");
    char arenas[LAP_MAX_PATH], path[LAP_MAX_PATH + 2 * LONGEST_NAME];

    *group = (struct lap_group){.folder = -1};
    if (!name || !*name)
        return 0;
    if (strchr(name, '/') || strlen(name) > LONGEST_NAME)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "--together: a name has at most %d characters, and no '/'", LONGEST_NAME);
    lap_default_arena_dir(geteuid(), arenas);
    LAP_FORMAT(path, "%s/.together-%s", given && *given ? given : arenas, name);
    LAP_FORMAT(group->link, "%016lx", lap_random());

    int folder = lap_folder_open(path);
    if (folder < 0)
        return lap_fail_in(err, path,
                           lap_fail(err, LAP_SYSTEM, LAP_NO_OFFSET,
                                    "--together cannot meet here: %s", lap_folder_error(-folder)));
    group->folder = folder;
    if (symlinkat(inbox->address.sun_path, folder, group->link) < 0)
        return lap_fail_errno(err, path, "--together cannot meet here");
    return 0;
}

void lap_group_leave(struct lap_group *group)
{
    if (group->folder >= 0)
        unlinkat(group->folder, group->link, 0);
    lap_close_at_exit(&group->folder);
}

bool lap_group_lock(const struct lap_group *group)
{
    return group->folder < 0 || flock(group->folder, LOCK_EX | LOCK_NB) == 0;
}

void lap_group_unlock(const struct lap_group *group)
{
    if (group->folder >= 0)
        flock(group->folder, LOCK_UN);
}

void lap_group_tell(const struct lap_group *group, const struct lap_notice *notice, int enclosed)
{
    struct lap_listing listing = {.fd = group->folder};

    if (group->folder < 0)
        return;
    lseek(group->folder, 0, SEEK_SET);
    for (const char *name; (name = lap_listing_next(&listing));) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};

        if (strcmp(name, group->link) == 0 ||
            readlinkat(group->folder, name, address.sun_path, sizeof address.sun_path - 1) <= 0)
            continue;

        LAP_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        /* A supervisor that was killed has left its link. */
        if (!lap_notice_send(fd, &address, notice, sizeof notice->content - 1, enclosed) &&
            errno == ECONNREFUSED)
            unlinkat(group->folder, name, 0);
    }
}
