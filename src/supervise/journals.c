#include "supervise/journals.h"

#include "arena/clock.h"
#include "arena/folders.h"
#include "base/file.h"
#include "base/macros.h"
#include "dump/junction.h"
#include "history/rebuild.h"
#include "os/files.h"
#include "supervise/arenas.h"

void lap_journals_add_to_dump(const struct lap_identity *identity, const char *dump, bool ended,
                              const struct lap_dump_settings *settings)
{
    char standard[LAP_MAX_PATH];
    const char *folders[] = {identity->dump_dir, settings->folder, standard};
    struct lap_error err;
    struct stat status;

    lap_default_dump_dir(standard);
    for (size_t i = 0; (identity->flags & LAP_IS_DRAINED) && i < LAP_COUNT(folders); i++) {
        LAP_AUTO_FREE char *path = folders[i] ? lap_journal_path(folders[i], identity) : NULL;

        /* The arena names the folder, so it must not lead to another user's files. */
        if (!path || lstat(path, &status) < 0 || !S_ISDIR(status.st_mode) ||
            (status.st_uid != geteuid() && status.st_uid != identity->uid))
            continue;
        if (lap_journal_attach(path, dump, (struct lap_attachment){true, false, !settings->no_sync},
                               &err) < 0) {
            lap_problem(settings->problems, LAP_WARNING, err.path, LAP_NO_OFFSET, "%s",
                        err.message);
            return;
        }

        LAP_AUTO_CLOSE int claim = ended ? lap_journal_claim(path) : -1;
        if (claim >= 0)
            lap_journal_remove(path);
        return;
    }
}

static bool is_from_this_boot(const struct lap_identity *identity)
{
    struct lap_identity here = {0};

    lap_identity_set_machine(&here);
    return strcmp(identity->boot_id, here.boot_id) == 0;
}

/* An arena on a disk outlives a reset too, but only with what had happened to be written back. */
static void remove_stale_arena(const struct lap_identity *identity)
{
    LAP_AUTO(lap_arena_file_close) struct lap_arena_file *file = NULL;

    if (lap_arena_file_open(identity->path, &file, NULL) == 0 &&
        (!file->whole || strcmp(file->identity.boot_id, identity->boot_id) == 0) &&
        lap_arena_file_claim(file))
        lap_arena_file_remove(file, NULL);
}

static int write_dump(const char *path, const struct lap_rebuilt *rebuilt, bool was_reset,
                      const struct lap_dump_settings *settings, struct lap_dump_result *result,
                      struct lap_error *err)
{
    struct lap_file_memory arena = lap_file_memory(rebuilt->arena);
    struct lap_dump_cause reset = {"reset", "", -1};
    struct lap_dump_cause left = {"snapshot",
                                  "the history that a supervisor had kept until it was killed", -1};
    struct lap_dump_request request = {
        .arena_file = &arena.memory,
        .identity = &rebuilt->identity,
        .causes = was_reset ? &reset : &left,
        .cause_count = 1,
        .time_ns = rebuilt->whole_until_ns,
        .time_is_exact = true,
    };
    int status = lap_write_dump(&request, geteuid(), settings, result, err);

    return status < 0
               ? status
               : lap_journal_attach(path, result->path,
                                    (struct lap_attachment){true, false, !settings->no_sync}, err);
}

/* Returns 1 if it made a dump, 0 if there was nothing to do, or a lap_status. */
static int recover_journal(const char *path, const struct lap_dump_settings *settings, uint64_t pid,
                           bool keep, struct lap_dump_result *result, struct lap_error *err)
{
    LAP_AUTO_CLOSE int claim = lap_journal_claim(path);
    struct lap_rebuilt rebuilt;

    if (claim < 0 || (pid && strtoull(basename(path), NULL, 10) != pid))
        return 0;

    int status = lap_journal_identify(path, &rebuilt.identity, err);
    bool was_reset = status > 0 && !is_from_this_boot(&rebuilt.identity);
    /* Its arena has more, and takes the history along when it is dumped. */
    if (status > 0 && !was_reset && access(rebuilt.identity.path, F_OK) == 0)
        return 0;
    if (status > 0)
        status = lap_journal_rebuild(path, &rebuilt, err);
    if (status == 0 && !keep)
        lap_journal_remove(path);
    if (status <= 0)
        return status;

    status = write_dump(path, &rebuilt, was_reset, settings, result, err);
    close(rebuilt.arena);
    if (status == 0 && !keep && !result->incomplete) {
        remove_stale_arena(&rebuilt.identity);
        lap_journal_remove(path);
    }
    return status < 0 ? status : 1;
}

void lap_journals_recover(const struct lap_dump_settings *settings, uint64_t pid, bool keep,
                          lap_journal_reporter *report, void *context)
{
    struct lap_dump_settings here = *settings;
    char standard[LAP_MAX_PATH];

    lap_default_dump_dir(standard);
    here.folder = here.folder ? here.folder : standard;

    LAP_AUTO_FREE char *folder = lap_path_join(here.folder, LAP_JOURNALS_FOLDER);
    LAP_AUTO_CLOSE int fd =
        folder ? open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    struct lap_listing listing = {.fd = fd};

    for (const char *name; (name = lap_listing_next(&listing));) {
        LAP_AUTO_FREE char *path = lap_path_join(folder, name);
        struct lap_dump_result result;
        struct lap_error err;
        int status =
            path ? recover_journal(path, &here, pid, keep, &result, &err) : lap_fail_memory(&err);

        if (status != 0)
            report(context, status > 0 ? &result : NULL, &err);
    }
}
