#include "supervise/writing.h"

#include "arena/folders.h"
#include "base/macros.h"
#include "base/parse.h"
#include "os/procfs.h"

#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_THREADS = 4 /* They compete with the program, unless it is held. */
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static void complete_size(struct lap_problems *problems, const char *name, uint64_t *size)
{
    const char *value = variable(name);

    if (!*size && value && !lap_parse_size(lap_text_of(value), size))
        lap_problem(problems, LAP_WARNING, NULL, LAP_NO_OFFSET, "%s: '%s' is not a size such as 4M",
                    name, value);
}

void lap_dump_settings_complete(struct lap_dump_settings *settings)
{
    settings->folder = settings->folder ? settings->folder : variable("LASTLAP_DIR");
    settings->refs = settings->refs ? settings->refs : variable("LASTLAP_REFS");
    complete_size(settings->problems, "LASTLAP_REF_BUDGET", &settings->ref_budget);
    complete_size(settings->problems, "LASTLAP_QUOTA", &settings->quota);
    settings->no_sync = lap_text_is(lap_text_trim(lap_text_of(variable("LASTLAP_SYNC"))), "0");
}

bool lap_is_neighbour(const struct lap_identity *identity)
{
    return identity->pid_namespace && identity->pid_namespace == lap_procfs_pid_namespace(AT_FDCWD);
}

static void run_on_threads(void *(*work)(void *), void *argument, size_t count)
{
    pthread_t others[MOST_THREADS - 1];
    size_t started = 0;
    cpu_set_t cpus;

    count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? LAP_MIN(count, (size_t)CPU_COUNT(&cpus))
                                                          : count;
    while (started + 1 < LAP_MIN(count, MOST_THREADS) &&
           pthread_create(&others[started], NULL, work, argument) == 0)
        started++;
    work(argument);
    while (started)
        pthread_join(others[--started], NULL);
}

int lap_write_dump(struct lap_dump_request *request, uid_t owner,
                   const struct lap_dump_settings *settings, struct lap_dump_result *result,
                   struct lap_error *err)
{
    const struct lap_identity *identity = request->identity;
    bool trusted =
        identity && owner == geteuid() && lap_is_neighbour(identity) && identity->dump_dir[0];
    char default_folder[LAP_MAX_PATH];

    lap_default_dump_dir(default_folder);
    request->folder = settings->folder ? settings->folder
                      : trusted        ? identity->dump_dir
                                       : default_folder;
    request->refs = settings->refs;
    request->on_threads = run_on_threads;
    request->on_copied = settings->on_copied;
    request->context = settings->context;
    request->ref_budget = settings->ref_budget;
    request->quota = settings->quota;
    request->annotations = getenv("LASTLAP_SUPERVISOR") ? getenv("LASTLAP_ANNOTATE") : NULL;
    request->no_sync = settings->no_sync;
    if (!request->ref_budget && owner != geteuid())
        request->ref_budget = LAP_DEFAULT_REF_BUDGET;
    if (!request->quota)
        request->quota = trusted && strcmp(request->folder, identity->dump_dir) == 0
                             ? identity->quota
                             : LAP_DEFAULT_QUOTA;

    int status = lap_dump_write(request, result);
    if (status == -EPROTO)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "a later lastlap made the arena");
    if (status < 0)
        return lap_fail_in(err, result->path,
                           lap_fail(err, LAP_SYSTEM, LAP_NO_OFFSET, "cannot write a dump here: %s",
                                    lap_folder_error(-status)));
    if (result->incomplete)
        lap_problem(settings->problems, LAP_DAMAGE, result->path, LAP_NO_OFFSET,
                    "the dump is incomplete: %s", strerror(result->incomplete));
    if (result->damaged)
        lap_problem(settings->problems, LAP_DAMAGE, result->path, LAP_NO_OFFSET,
                    "part of the arena was overwritten; the dump has what was left");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void lap_folder_remove(const char *path)
{
    nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
