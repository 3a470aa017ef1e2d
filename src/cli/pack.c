#include "analysis/resolve.h"
#include "base/destination.h"
#include "build_features.h"
#include "cli/cli.h"
#include "format/files.h"
#include "open/open.h"
#include "pack/encrypt.h"
#include "pack/scrub.h"
#include "pack/write.h"

#include <stdio.h>

struct settings {
    const char *output;
    bool scrub;
    struct lap_arguments recipients;
    struct lap_symbol_settings symbols;
};

#if LAP_HAVE_PACK

#define MAX_FRAMES 1024

/* A guess may be wrong, and a "frame" outside all code may be any eight bytes of the stack. */
static int take_backtrace(struct lap_symbols *symbols, const struct lap_process *process,
                          const struct lap_thread *thread, struct lap_pool *pool,
                          struct lap_scrub_backtrace *out, struct lap_error *err)
{
    struct lap_unwound unwound = {0};
    int status = lap_resolve_stack(symbols, process, thread, MAX_FRAMES, &unwound, err);
    uint64_t *frames = LAP_POOL_NEW(pool, uint64_t, unwound.frames.count + 1);

    *out = (struct lap_scrub_backtrace){thread->tid, frames};
    LAP_VEC_FOR (frame, &unwound.frames) {
        if (!frames || frame->trust == LAP_FRAME_SCANNED ||
            (out->depth && !lap_process_module_at(process, frame->pc, LAP_AT_DUMP)))
            break;
        frames[out->depth++] = frame->pc + !frame->after_call;
    }
    out->cut = out->depth < unwound.frames.count || unwound.end != LAP_STACK_COMPLETE;
    LAP_VEC_FREE(&unwound.frames);
    return frames ? status : lap_fail_memory(err);
}

/* The process may be NULL. */
static int scrub_dump(struct lap_symbols *symbols, const struct lap_process *process,
                      struct lap_unpacked *files, struct lap_error *err)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    struct lap_scrub_options options = {.problems = &lap_cli_problems};
    int status = 0;

    if (process) {
        struct lap_scrub_backtrace *backtraces =
            LAP_POOL_NEW(&pool, struct lap_scrub_backtrace, process->threads.count + 1);

        if (!backtraces)
            return lap_fail_memory(err);
        for (size_t i = 0; i < process->threads.count && status >= 0; i++)
            status = take_backtrace(symbols, process, &process->threads.items[i], &pool,
                                    &backtraces[i], err);
        options = (struct lap_scrub_options){process->arch, backtraces, process->threads.count,
                                             &lap_cli_problems};
    }
    return status < 0 ? status : lap_pack_scrub(files, &options, err);
}

/* Moves the files whose names begin with `old`, and gives them `new` in its place. */
static bool move_files(struct lap_unpacked *from, const char *old, struct lap_unpacked *to,
                       const char *new)
{
    size_t kept = 0;
    bool whole = true;

    LAP_VEC_FOR (file, &from->files) {
        struct lap_packed_file moved = *file;
        bool matches = strncmp(file->name, old, strlen(old)) == 0;

        if (matches && asprintf(&moved.name, "%s%s", new, file->name + strlen(old)) >= 0) {
            if (LAP_VEC_PUSH(&to->files, moved)) {
                free(file->name);
                continue;
            }
            free(moved.name);
        }
        whole &= !matches;
        from->files.items[kept++] = *file;
    }
    from->files.count = kept;
    return whole;
}

/* A peer's files that are not moved out here are unknown to the first dump's scrubber, and dropped.
 */
static int scrub_peer(struct lap_symbols *symbols, const struct lap_trace *peer,
                      struct lap_unpacked *files, struct lap_unpacked *done, struct lap_error *err)
{
    LAP_AUTO(lap_pack_close) struct lap_unpacked *own = calloc(1, sizeof *own);
    char prefix[512];

    snprintf(prefix, sizeof prefix, LAP_PEERS_FOLDER "/%s/", basename(peer->path));
    if (!own || !move_files(files, prefix, own, ""))
        return lap_fail_memory(err);

    int status = own->files.count ? scrub_dump(symbols, peer->process, own, err) : 0;
    return status == 0 && !move_files(own, "", done, prefix) ? lap_fail_memory(err) : status;
}

static int scrub(const struct settings *settings, const char *path, struct lap_unpacked *files,
                 struct lap_error *err)
{
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    LAP_AUTO(lap_pack_close) struct lap_unpacked *peers = calloc(1, sizeof *peers);
    struct lap_open_options options = {.process_only = true, .dump_only = true};
    int status = peers ? lap_symbols_open(&paths, &symbols, err) : lap_fail_memory(err);

    /* In a pack, the peers lie beyond where the first dump's process ends. */
    LAP_VEC_FOR (file, &files->files)
        options.process_only &= !lap_pack_peer_prefix(file->name);
    if (status == 0)
        status = lap_timeline_open(&path, 1, &options, &timeline, err);
    if (status < 0)
        return status;

    const struct lap_trace *first = timeline.traces.count ? timeline.traces.items[0] : NULL;
    LAP_VEC_FOR (trace, &timeline.traces)
        if (status == 0 && lap_trace_is_peer_of(*trace, first))
            status = scrub_peer(symbols, *trace, files, peers, err);
    if (status == 0)
        status = scrub_dump(symbols, first ? first->process : NULL, files, err);
    return status == 0 && !move_files(peers, "", files, "") ? lap_fail_memory(err) : status;
}

static int write_pack(const struct lap_unpacked *files, const char *name, const char *output,
                      const struct lap_arguments *recipients, struct lap_error *err)
{
    LAP_SCOPED(lap_destination_close) struct lap_destination file = {0};
    LAP_SCOPED(lap_encryption_close) struct lap_encryption encryption = {0};
    struct lap_out *out = recipients->count ? &encryption.out : &file.out;
    int status = lap_destination_open(&file, output, err);

    if (status == 0 && recipients->count)
        status = lap_encryption_open(&encryption, recipients->items, recipients->count, file.out.fd,
                                     err);
    if (status == 0)
        status = lap_pack_write(files, name, out, &lap_cli_problems, err);
    if (status == 0 && recipients->count)
        status = lap_encryption_finish(&encryption, err);
    if (status == 0)
        status = lap_destination_publish(&file, err);
    if (status == 0 && file.hidden) {
        lap_out_text_string(lap_cli_output(), output);
        lap_out_char(lap_cli_output(), '\n');
    }
    return status;
}

static int run(const void *data, const struct lap_arguments *operands)
{
    const struct settings *settings = data;
    const char *path = operands->items[0];
    LAP_AUTO(lap_pack_close) struct lap_unpacked *files = NULL;
    LAP_AUTO_FREE char *name = NULL;
    char usual[4096];
    struct lap_error err;
    int status = lap_pack_collect(path, &lap_cli_problems, &files, &name, &err);

    if (status < 0)
        return lap_cli_finish(status, &err);

    /* The two kinds have different names, so that one is never sent in place of the other. */
    snprintf(usual, sizeof usual, "%s%s.tar.zst%s", name, settings->scrub ? "-scrubbed" : "",
             settings->recipients.count ? ".age" : "");

    const char *output = settings->output ? settings->output : usual;
    if (lap_destination_harms(output, path))
        return lap_cli_usage("writing %s would spoil the input; choose another place with -o",
                             output);
    if (settings->scrub)
        status = scrub(settings, path, files, &err);
    if (status == 0)
        status = write_pack(files, name, output, &settings->recipients, &err);
    return lap_cli_finish(status, &err);
}

#else

static int run(const void *data, const struct lap_arguments *operands)
{
    struct lap_error err;

    (void)data, (void)operands;
    return lap_cli_finish(lap_fail_no_packs(&err), &err);
}

#endif

static const struct lap_option options[] = {
    {"output", 'o', LAP_OPTION_STRING, offsetof(struct settings, output), "FILE",
     "write to FILE, or with - to standard output"},
    {"scrub", 0, LAP_OPTION_FLAG, offsetof(struct settings, scrub), NULL,
     "leave out all memory contents"},
    {"encrypt", 0, LAP_OPTION_LIST, offsetof(struct settings, recipients), "RECIPIENT",
     "encrypt with age, to a public key or a file of them"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_pack = {
    .name = "pack",
    .operands = "PATH",
    .summary = "make one file of a dump, to send or keep",
    .description =
        "Writes the dump at PATH as DUMP.tar.zst in the current folder, and prints that name.\n"
        "Every command reads a pack as it reads a dump.\n"
        "\n"
        "--scrub writes DUMP-scrubbed.tar.zst, without stacks, referenced memory, kept heads,\n"
        "LAP_BYTES, data registers, kernel events or hardware trace. Backtraces, and the numbers "
        "and\n"
        "strings that the program traced, remain. PATH may itself be a pack.\n"
        "\n"
        "--encrypt adds .age to the name. Decrypt the pack with `age -d` to read it.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
