#include "arena/schema.h"
#include "arena/switches.h"
#include "cli/processes.h"

#include <pwd.h>
#include <time.h>

struct settings {
    bool json, pids;
};

struct row {
    struct lap_arena_file *file;
    pid_t pid;
    bool alive;
};

typedef LAP_VEC(struct row) row_list;

static int add_row(struct lap_arena_file **file, void *context)
{
    struct row row = {*file, (*file)->identity.pid, !lap_arena_file_is_orphan(*file)};
    pid_t here = row.alive ? lap_live_pid_of(*file) : 0;

    if (!row.alive && lap_arena_file_is_spent(*file))
        return 0;
    row.pid = here ? here : row.pid;
    if (!LAP_VEC_PUSH((row_list *)context, row))
        return LAP_NO_MEMORY;
    /* There may be more arenas than we may have descriptors. */
    close(lap_take_fd(&row.file->fd));
    close(lap_take_fd(&row.file->folder));
    *file = NULL;
    return 0;
}

static int compare_pids(const void *a, const void *b)
{
    const struct row *first = a, *second = b;

    return (first->pid > second->pid) - (first->pid < second->pid);
}

static void print_json(struct lap_out *out, const struct row *row)
{
    const struct lap_arena_file *file = row->file;

    lap_out_format(
        out, "{\"pid\":%d,\"uid\":%u,\"state\":\"%s\",\"bytes\":%lld,\"program\":", row->pid,
        file->status.st_uid, row->alive ? "running" : "dead", file->status.st_blocks * 512LL);
    lap_out_json_string(out, file->whole ? file->identity.program : NULL);
    lap_out_string(out, ",\"arena\":");
    lap_out_json_string(out, file->path);
    lap_out_string(out, "}\n");
}

static void print_text(struct lap_out *out, const struct row *row)
{
    const struct lap_arena_file *file = row->file;
    const struct passwd *user = getpwuid(file->status.st_uid);
    time_t start =
        (time_t)((file->identity.start.clock_ns + (uint64_t)file->identity.wall_offset_ns) /
                 1000000000);
    char uid[16], started[32];
    struct tm parts;

    LAP_FORMAT(uid, "%u", file->status.st_uid);
    start = file->whole ? start : file->status.st_mtime;
    if (!localtime_r(&start, &parts) || !strftime(started, sizeof started, "%F %T", &parts))
        LAP_FORMAT(started, "?");
    lap_out_format(out, "%8d  %-10s %-8s %7.1fM  %-20s ", row->pid, user ? user->pw_name : uid,
                   row->alive ? "running" : "dead", (double)file->status.st_blocks / 2048, started);
    lap_out_text_string(out, file->whole ? file->identity.program : NULL);
    lap_out_char(out, '\n');
}

static int list_processes(const struct settings *settings)
{
    struct lap_out *out = lap_cli_output();
    row_list rows = {0};
    struct lap_error err;
    int status =
        lap_arenas_visit(NULL, &lap_cli_problems, add_row, &rows) < 0 ? lap_fail_memory(&err) : 0;

    LAP_VEC_SORT(&rows, compare_pids);
    if (!settings->json && !settings->pids)
        lap_out_format(out, "%8s  %-10s %-8s %8s  %-20s %s\n", "PID", "USER", "STATE", "MEMORY",
                       "STARTED", "PROGRAM");
    LAP_VEC_FOR (row, &rows) {
        if (!settings->pids)
            (settings->json ? print_json : print_text)(out, row);
        else if (row->alive)
            lap_out_format(out, "%d\n", row->pid);
        lap_arena_file_close(row->file);
    }
    LAP_VEC_FREE(&rows);
    return lap_cli_finish(status, &err);
}

static void print_event(struct lap_out *out, bool json, const char *name, bool on)
{
    if (json) {
        lap_out_format(out, "{\"on\":%s,\"name\":", on ? "true" : "false");
        lap_out_json_string(out, name);
        lap_out_string(out, "}\n");
    } else {
        lap_out_string(out, on ? "on   " : "off  ");
        lap_out_text_string(out, name);
        lap_out_char(out, '\n');
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int list_events(const struct settings *settings, const char *pid)
{
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    struct lap_tables tables = {0};
    LAP_AUTO_FREE const char **names = calloc(LAP_MAX_SCHEMAS, sizeof *names);
    struct lap_schema schema;
    size_t count = 0;
    int status = lap_cli_open_process(pid, &live);

    if (status != 0)
        return status;

    struct lap_arena *arena = LAP_SCRATCH_NEW(&live->scratch, struct lap_arena, 1);
    if (!arena || !names ||
        !lap_arena_copy_table(&live->arena, LAP_TABLE_INDEX, &live->scratch, &tables) ||
        !lap_arena_copy_table(&live->arena, LAP_TABLE_SCHEMAS, &live->scratch, &tables)) {
        lap_cli_say("cannot read the arena of process %s", pid);
        return LAP_EXIT_FAILED;
    }
    lap_arena_copy_head(&live->arena, arena);
    for (uint32_t id = LAP_FIRST_SCHEMA; id < LAP_MAX_SCHEMAS; id++)
        if (lap_schema_get(&tables, id, &schema) && schema.kind != LAP_KIND_EXTRA_)
            names[count++] = schema.name.start;
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        if (!i || strcmp(names[i], names[i - 1]) != 0)
            print_event(lap_cli_output(), settings->json, names[i],
                        lap_globs_select(lap_switches_get(arena), names[i]));
    return lap_cli_finish(0, NULL);
}

static int run(const void *settings, const struct lap_arguments *operands)
{
    return operands->count ? list_events(settings, operands->items[0]) : list_processes(settings);
}

static const struct lap_option options[] = {
    {"json", 0, LAP_OPTION_FLAG, offsetof(struct settings, json), NULL, "write one object a line"},
    {"pids", 'q', LAP_OPTION_FLAG, offsetof(struct settings, pids), NULL,
     "write only the pids of those that run"},
    {0},
};

const struct lap_command lap_command_ps = {
    .name = "ps",
    .operands = "[PID]",
    .summary = "list the processes that record, or one's events",
    .description =
        "Lists the processes that are recording, and the dead ones that 'lastlap recover'\n"
        "can dump. Root sees every user's, unless LASTLAP_ARENA_DIR names a folder.\n\n"
        "With PID it lists the events that the process has reached, and which are on.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .max_operands = 1,
    .run = run,
};
