#include "open/opener.h"

#include "format/files.h"
#include "history/history.h"
#include "hw/hw.h"
#include "kernel/converted.h"
#include "kernel/dat.h"
#include "pack/pack.h"
#include "timeline/renumber.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

const char *const lap_dump_recordings[] = {LAP_KERNEL_FOLDER "/" LAP_KERNEL_FILE, LAP_HW_DUMP_FILE,
                                           NULL};

static void report(struct lap_opener *opener, enum lap_severity severity,
                   const struct lap_error *fault)
{
    if (opener->options.problems)
        opener->options.problems->report(opener->options.problems, severity, fault);
}

void lap_opener_note(struct lap_opener *opener, int status, const struct lap_error *fault)
{
    if (status >= 0)
        return;
    if (opener->first_fault.status)
        report(opener, LAP_DAMAGE, fault);
    else
        opener->first_fault = *fault;
}

size_t lap_opener_peek(const char *path, void *start, size_t size)
{
    LAP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : pread(fd, start, size, 0);

    return got < 0 ? 0 : (size_t)got;
}

const struct lap_trace *lap_opener_add_ctf(struct lap_opener *opener,
                                           const struct lap_ctf_folder *folder)
{
    lap_trace_list *traces = &opener->timeline->traces;
    struct lap_error fault;
    int status = lap_ctf_set_add(opener->timeline->ctf, folder, traces, &fault);

    lap_opener_note(opener, status, &fault);
    if (status < 0 || opener->options.process_only || opener->options.dump_only)
        return NULL;

    const struct lap_trace *trace = traces->items[traces->count - 1];
    return trace->process ? trace : NULL;
}

void lap_opener_add_history(struct lap_opener *opener, const struct lap_ctf_file *files,
                            size_t count, const struct lap_trace *dump)
{
    struct lap_timeline *timeline = opener->timeline;
    struct lap_history_choice choice = {opener->options.without_past,
                                        opener->options.without_after};
    struct lap_long_history history = {NULL, dump};
    struct lap_error fault;

    if (!count)
        return;
    if (!LAP_VEC_RESERVE(&timeline->histories, timeline->histories.count + 1)) {
        lap_opener_note(opener, lap_fail_memory(&fault), &fault);
        return;
    }
    lap_opener_note(opener,
                    lap_history_sources(timeline->ctf, files, count, choice,
                                        opener->options.problems, &opener->sources, &history.past,
                                        &fault),
                    &fault);
    if (history.past)
        timeline->histories.items[timeline->histories.count++] = history;
}

static int open_kernel(struct lap_opener *opener, const char *path, const struct lap_trace *dump,
                       const struct lap_trace **trace, struct lap_error *err)
{
    struct lap_source *source;
    int status = lap_dat_open(path, dump, opener->options.problems, &source, trace, err);

    return status < 0 ? status : lap_source_list_add(&opener->sources, source, err);
}

bool lap_opener_add_recording(struct lap_opener *opener, const char *path, const char *label,
                              const struct lap_trace *dump)
{
    struct lap_hw_source_options hardware = {opener->options.problems, opener->options.symbol_paths,
                                             dump, label};
    const struct lap_trace *trace = NULL;
    struct lap_error fault;
    char start[sizeof LAP_DAT_MAGIC];
    int status;

    if (lap_dat_detect(start, lap_opener_peek(path, start, sizeof start)))
        status = open_kernel(opener, path, dump, &trace, &fault);
    else if (lap_hw_detect(path))
        status = lap_hw_sources_open(path, &hardware, &opener->sources, &trace, &fault);
    else if (dump)
        status = lap_fail(&fault, LAP_BAD_DATA, 0, "this is no kernel or hardware trace");
    else
        return false;

    if (status == 0 && !LAP_VEC_PUSH(&opener->timeline->traces, trace))
        status = lap_fail_memory(&fault);
    if (status < 0 && strcmp(fault.path, path) == 0)
        fault.path[0] = '\0';
    if (lap_fail_in(&fault, label, status) == LAP_UNSUPPORTED && dump)
        report(opener, LAP_WARNING, &fault);
    else
        lap_opener_note(opener, status, &fault);
    return true;
}

static bool is_ctf_stream(const char *path)
{
    uint32_t magic = 0;

    lap_opener_peek(path, &magic, sizeof magic);
    return magic == LAP_CTF_MAGIC || magic == __builtin_bswap32(LAP_CTF_MAGIC);
}

static bool is_encrypted(const char *path)
{
    char start[20] = "";

    lap_opener_peek(path, start, sizeof start - 1);
    return strcmp(start, "age-encryption.org/") == 0 || strcmp(start, "-----BEGIN AGE ENCR") == 0;
}

/* A trace's `metadata` stands for the trace, and any other of its files for that one stream. */
static bool add_part_of_trace(struct lap_opener *opener, const char *path)
{
    LAP_AUTO_FREE char *copy = strdup(path);
    const char *folder = copy ? dirname(copy) : NULL, *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    LAP_AUTO_FREE char *metadata = folder ? lap_path_join(folder, LAP_METADATA_FILE) : NULL;
    bool is_metadata = strcmp(name, LAP_METADATA_FILE) == 0;

    if (!metadata || access(metadata, F_OK) != 0 || !(is_metadata || is_ctf_stream(path)))
        return false;
    lap_opener_add_folder(opener, folder, is_metadata ? NULL : name);
    return true;
}

static int add_file(struct lap_opener *opener, const char *path, const struct stat *status,
                    struct lap_error *err)
{
    if (!S_ISREG(status->st_mode))
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "this is no file or folder; save the trace to one first");
    if (access(path, R_OK) != 0)
        return lap_fail_errno(err, path, "cannot open");
    if (lap_opener_add_recording(opener, path, path, NULL) || lap_opener_add_pack(opener, path) ||
        add_part_of_trace(opener, path))
        return 0;
    if (is_encrypted(path))
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "this file is encrypted; decrypt it first, with `age -d -i KEY`");
    if (is_ctf_stream(path))
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "this CTF stream has no `metadata` file beside it");
    return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                    "%s: expected a dump, a pack, a CTF trace, a trace.dat or a perf.data",
                    status->st_size ? "this is no trace" : "the file is empty");
}

static int add_path(struct lap_opener *opener, const char *path, struct lap_error *err)
{
    const lap_trace_list *traces = &opener->timeline->traces;
    size_t before = traces->count;
    struct stat status;

    opener->first_fault.status = 0;
    lap_map_free(&opener->visited);
    if (stat(path, &status) < 0)
        return lap_fail_errno(err, path, "cannot open");
    if (!S_ISDIR(status.st_mode)) {
        int result = add_file(opener, path, &status, err);

        if (result < 0)
            return result;
    } else {
        lap_opener_add_folder(opener, path, NULL);
        if (traces->count == before && !lap_opener_add_recording(opener, path, path, NULL))
            lap_opener_add_loose_files(opener, path);
    }

    if (traces->count > before && opener->first_fault.status != LAP_NO_MEMORY) {
        if (opener->first_fault.status)
            report(opener, LAP_DAMAGE, &opener->first_fault);
        return 0;
    }
    if (!opener->first_fault.status)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "there is no trace in it: no dump, and no CTF `metadata` file");
    if (err)
        *err = opener->first_fault;
    return opener->first_fault.status;
}

static bool has_kernel_ctf(const struct lap_timeline *timeline)
{
    LAP_VEC_FOR (trace, &timeline->traces)
        if ((*trace)->is_kernel_ctf)
            return true;
    return false;
}

int lap_timeline_open(const char *const *paths, size_t count,
                      const struct lap_open_options *options, struct lap_timeline *out,
                      struct lap_error *err)
{
    struct lap_opener opener = {.timeline = out};

    if (options)
        opener.options = *options;
    *out = (struct lap_timeline){0};

    int status =
        lap_ctf_set_open(opener.options.problems, opener.options.process_only, &out->ctf, err);
    for (size_t i = 0; status == 0 && i < count; i++)
        status = lap_fail_in(err, paths[i], add_path(&opener, paths[i], err));
    if (status == 0)
        status = lap_ctf_set_sources(out->ctf, &opener.sources, err);
    if (status == 0) {
        lap_opener_relate_clocks(&opener);
        status = lap_merge_open(&opener.sources, &out->source, err);
    }
    if (status == 0 && has_kernel_ctf(out))
        status = lap_kernel_follow_ctf(&out->source, err);
    if (status == 0)
        status = lap_renumber_dumps(&out->traces, &out->source, err);
    lap_source_list_close(&opener.sources);
    lap_map_free(&opener.visited);
    if (status < 0)
        lap_timeline_close(out);
    return status;
}

void lap_timeline_skip_before(struct lap_timeline *timeline, int64_t time_ns, bool on_trace_clock)
{
    LAP_VEC_FOR (history, &timeline->histories) {
        __int128 own_ns = time_ns;

        if (!on_trace_clock)
            own_ns -=
                (__int128)history->dump->wall_offset_ns + LAP_MAX(history->dump->order_shift_ns, 0);
        lap_history_skip_before(history->past, (int64_t)LAP_MIN(LAP_MAX(own_ns, 0), INT64_MAX));
    }
}

void lap_timeline_close(struct lap_timeline *timeline)
{
    lap_source_close(timeline->source);
    LAP_VEC_FOR (history, &timeline->histories)
        lap_past_close(history->past);
    LAP_VEC_FREE(&timeline->histories);
    lap_ctf_set_close(timeline->ctf);
    lap_pack_close(timeline->unpacked);
    LAP_VEC_FREE(&timeline->traces);
    *timeline = (struct lap_timeline){0};
}
