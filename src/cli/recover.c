#include "supervise/recover.h"
#include "cli/processes.h"
#include "supervise/child.h"
#include "supervise/dying.h"
#include "supervise/journals.h"

#include <syslog.h>

struct settings {
    struct lap_dump_settings dump;
    const char *core, *dying, *on_dump;
    bool keep;
};

struct recovery {
    struct settings settings;
    uint64_t pid; /* 0: any. */
    size_t found;
    bool failed;
    struct lap_dump_hook *hook;
};

static void fail(struct recovery *recovery, const struct lap_error *err)
{
    lap_cli_fail(err);
    recovery->failed = true;
}

/* An arena stays until all of it is safely in a dump. */
static void finish(struct recovery *recovery, int status, const struct lap_arena_file *file,
                   const struct lap_dump_result *result, struct lap_error *err)
{
    bool is_written = status == 0;

    recovery->found++;
    if (status == 0 && file)
        lap_journals_add_to_dump(&file->identity, result->path,
                                 !recovery->settings.keep && !result->incomplete,
                                 &recovery->settings.dump);
    if (status == 0)
        lap_out_format(lap_cli_output(), "%s\n", result->path);
    if (status == 0 && file && !recovery->settings.keep && !result->incomplete)
        status = lap_arena_file_remove(file, err);
    if (status < 0)
        fail(recovery, err);
    if (is_written)
        lap_dump_hook_run(recovery->hook, result->path);
}

static void finish_journal(void *recovery, const struct lap_dump_result *result,
                           struct lap_error *err)
{
    finish(recovery, result ? 0 : -1, NULL, result, err);
}

static int recover_if_orphan(struct lap_arena_file **file, void *context)
{
    struct recovery *recovery = context;
    struct lap_dump_result result;
    struct lap_error err;

    if ((recovery->pid && recovery->pid != (uint64_t)(*file)->identity.pid) ||
        !lap_arena_file_claim(*file))
        return 0;
    if (!lap_arena_file_is_spent(*file))
        finish(
            recovery,
            lap_recover_arena(*file, LAP_STATUS_UNKNOWN, &recovery->settings.dump, &result, &err),
            *file, &result, &err);
    else if (!recovery->settings.keep)
        lap_arena_file_remove(*file, NULL);
    return 0;
}

static void recover_core(struct recovery *recovery)
{
    LAP_AUTO(lap_arena_file_close) struct lap_arena_file *file = NULL;
    struct lap_dump_result result;
    struct lap_error err;
    int status =
        lap_recover_core(recovery->settings.core, &recovery->settings.dump, &file, &result, &err);

    finish(recovery, status, file, &result, &err);
}

static void recover_dying(struct recovery *recovery)
{
    struct lap_dump_result result;
    struct lap_error err;
    uint64_t pid = 0;
    int status;

    /* The kernel starts its handler with standard input alone. */
    lap_reserve_standard_descriptors();
    if (lap_parse_uint(lap_text_of(recovery->settings.dying), &pid) && pid && pid <= INT32_MAX)
        status =
            lap_recover_dying((pid_t)pid, STDIN_FILENO, &recovery->settings.dump, &result, &err);
    else
        status = lap_fail(&err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "--dying: '%s' is not a pid",
                          recovery->settings.dying);
    /* The process is not gone until this is closed. */
    close(STDIN_FILENO);
    lap_reserve_standard_descriptors();
    /* Nobody reads that handler's standard error. */
    if (status < 0)
        syslog(LOG_ERR, "no dump of process %s: %s", recovery->settings.dying, err.message);
    if (status <= 0)
        finish(recovery, status, NULL, &result, &err);
}

/* Journals come first, since an arena that outlived a reset on a disk has less. */
static void recover_all(struct recovery *recovery)
{
    lap_journals_recover(&recovery->settings.dump, recovery->pid, recovery->settings.keep,
                         finish_journal, recovery);
    lap_arenas_visit(NULL, &lap_cli_problems, recover_if_orphan, recovery);
}

static void recover_named(struct recovery *recovery, const char *word)
{
    LAP_AUTO(lap_arena_file_close) struct lap_arena_file *file = NULL;
    size_t found = recovery->found;
    struct lap_error err;
    struct stat status;

    recovery->pid = 0;
    if (stat(word, &status) == 0 && S_ISDIR(status.st_mode)) {
        lap_arenas_visit(word, &lap_cli_problems, recover_if_orphan, recovery);
        return;
    }
    if (lap_parse_uint(lap_text_of(word), &recovery->pid) && recovery->pid) {
        recover_all(recovery);
    } else if (lap_arena_file_open(word, &file, &err) < 0) {
        fail(recovery, &err);
        return;
    } else if (file->whole || lap_glob_match(lap_text_of("*" LAP_ARENA_SUFFIX), word)) {
        recover_if_orphan(&file, recovery);
    }
    if (recovery->found == found) {
        lap_cli_say("%s: not the arena or the pid of a process that has ended; see 'lastlap ps'",
                    word);
        recovery->failed = true;
    }
}

static int run(const void *given, const struct lap_arguments *operands)
{
    struct recovery recovery = {.settings = *(const struct settings *)given};
    int status = lap_cli_complete_dump_settings(&recovery.settings.dump);

    if (status != 0)
        return status;

    struct lap_error err;
    if (lap_dump_hook_open(recovery.settings.on_dump, &lap_cli_problems, &recovery.hook, &err) < 0)
        return lap_cli_usage("%s", err.message);
    if (recovery.settings.dying)
        recover_dying(&recovery);
    else if (recovery.settings.core)
        recover_core(&recovery);
    else if (!operands->count)
        recover_all(&recovery);
    for (size_t i = 0; i < operands->count; i++)
        recover_named(&recovery, operands->items[i]);
    if (!recovery.found && !recovery.failed)
        lap_cli_say("nothing to recover");
    lap_dump_hook_close(recovery.hook);
    status = lap_cli_finish(0, NULL);
    return recovery.failed ? LAP_EXIT_FAILED : status;
}

static const struct lap_option options[] = {
    {"core", 0, LAP_OPTION_STRING, offsetof(struct settings, core), "FILE",
     "take the rings, references and stacks from this core"},
    {"dying", 0, LAP_OPTION_STRING, offsetof(struct settings, dying), "PID",
     "for kernel.core_pattern: dump the process whose core is on standard input"},
    {"on-dump", 0, LAP_OPTION_STRING, offsetof(struct settings, on_dump), "CMD",
     "run CMD with each dump's path as its last argument"},
    LAP_DUMP_OPTIONS(struct settings),
    {"keep", 0, LAP_OPTION_FLAG, offsetof(struct settings, keep), NULL,
     "leave the arenas in place"},
    {0},
};

const struct lap_command lap_command_recover = {
    .name = "recover",
    .operands = "[PID|ARENA|FOLDER]...",
    .summary = "dump processes that were killed",
    .description =
        "Dumps the arenas of processes that ended without a dump, as after SIGKILL or the\n"
        "OOM killer: all that 'lastlap ps' shows as dead, or those named. It prints each\n"
        "dump's path and removes the arena. Without a core the references are gone, but\n"
        "their kept heads remain. After a reset, it dumps what `run --history` had kept.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .max_operands = SIZE_MAX,
    .run = run,
};
