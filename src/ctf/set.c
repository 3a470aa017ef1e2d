/* The traces of one timeline, and which of their files continue each other. */
#include "ctf/ctf.h"

#include "base/file.h"
#include "ctf/stream.h"
#include "format/files.h"
#include "timeline/process.h"

#include <stdio.h>

enum {
    WINDOW_BUDGET = 16 << 20, /* For all streams together. */
    LARGEST_WINDOW = 128 << 10,
    SMALLEST_WINDOW = 512,
};

struct lap_ctf_set {
    struct lap_problems *problems;
    bool process_only;
    LAP_VEC(struct ctf_trace *) traces;
    LAP_VEC(struct ctf_stream_file) files;
};

/* A file's first packet, which says what stream the file is a part of. */
struct part {
    struct {
        uint8_t uuid[16];
        uint64_t class_id, stream_id;
    } stream;
    uint64_t sequence;
    struct ctf_stream_file *file;
};

int lap_ctf_set_open(struct lap_problems *problems, bool process_only, struct lap_ctf_set **out,
                     struct lap_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return lap_fail_memory(err);
    **out = (struct lap_ctf_set){.problems = problems, .process_only = process_only};
    return 0;
}

static void free_trace(struct ctf_trace *trace)
{
    lap_ctf_trace_close(trace);
    free(trace);
}
LAP_DEFINE_AUTO(struct ctf_trace, free_trace)

void lap_ctf_set_close(struct lap_ctf_set *set)
{
    if (!set)
        return;
    LAP_VEC_FOR (trace, &set->traces)
        free_trace(*trace);
    LAP_VEC_FREE(&set->traces);
    LAP_VEC_FREE(&set->files);
    free(set);
}

static const char *name_of(const struct lap_ctf_file *file)
{
    const char *slash = strrchr(file->label, '/');

    return slash ? slash + 1 : file->label;
}

static bool is_wanted(const struct lap_ctf_set *set, const struct ctf_trace *trace,
                      const struct lap_ctf_file *file)
{
    const char *name = name_of(file);
    struct ctf_window window = {.file = file};

    if (name[0] == '.' || file->size == 0)
        return false;
    if (!trace->metadata.is_dump || strcmp(name, LAP_PROCESS_FILE) == 0)
        return true;
    /* Later versions, and people, may put other files in a dump. */
    return !set->process_only &&
           (lap_dump_file_is_ctf(name) || lap_ctf_packet_may_start(trace, &window, 0, NULL) == 1);
}

/* Its damage is reported when the stream is read again, for its events. */
static int read_process(struct ctf_trace *trace, const struct lap_ctf_folder *folder,
                        struct lap_error *err)
{
    struct ctf_stream_file file = {.trace = trace, .file.label = folder->label};
    LAP_AUTO(lap_source_close) struct lap_source *source = NULL;

    for (size_t i = 0; i < folder->stream_count; i++)
        if (strcmp(name_of(&folder->streams[i]), LAP_PROCESS_FILE) == 0)
            file.file = folder->streams[i];

    int status = lap_ctf_stream_open(&file, LARGEST_WINDOW, NULL, &source, err);
    if (status == 0)
        status = lap_process_read(source, &trace->process, err);
    LAP_VEC_FOR (timing, &trace->timings) {
        (*timing)->trace.process = trace->process;
        (*timing)->trace.dump = &trace->timings.items[0]->trace;
    }
    return status;
}

/* A dump lists the streams that it was written with. */
static int report_missing(const struct lap_ctf_set *set, const struct ctf_trace *trace,
                          const struct lap_ctf_folder *folder, struct lap_error *err)
{
    LAP_SCOPED(lap_map_free) struct lap_map present = {0};
    char key[32];

    for (size_t i = 0; i < folder->stream_count; i++)
        if (folder->streams[i].size &&
            !lap_map_put(&present, lap_ctf_name_key(name_of(&folder->streams[i])), &present))
            return lap_fail_memory(err);
    for (size_t i = 0;; i++) {
        snprintf(key, sizeof key, LAP_ENV_STREAM "%zu", i);

        const char *name = lap_ctf_env_text(&trace->metadata, key);
        if (!name)
            return 0;
        if (lap_map_get(&present, lap_ctf_name_key(name)) ||
            (set->process_only && !lap_dump_file_describes_process(name)))
            continue;

        LAP_AUTO_FREE char *path = lap_path_join(folder->label, name);
        lap_problem(set->problems, LAP_DAMAGE, path, LAP_NO_OFFSET,
                    "the dump was written with this stream, but it is missing or empty");
    }
}

static bool add_file(struct lap_ctf_set *set, struct ctf_trace *trace, struct lap_ctf_file file)
{
    struct lap_pool *pool = &trace->metadata.pool;

    file.label = lap_pool_string(pool, file.label);
    if (file.path && !(file.path = lap_pool_string(pool, file.path)))
        return false;
    return file.label && LAP_VEC_PUSH(&set->files, (struct ctf_stream_file){trace, file});
}

int lap_ctf_set_add(struct lap_ctf_set *set, const struct lap_ctf_folder *folder,
                    lap_trace_list *traces, struct lap_error *err)
{
    LAP_AUTO(free_trace) struct ctf_trace *opened = calloc(1, sizeof *opened);
    int status =
        opened ? lap_ctf_trace_open(opened, folder, set->problems, err) : lap_fail_memory(err);

    if (status == 0 && opened->metadata.is_dump)
        status = read_process(opened, folder, err);
    if (status == 0 && opened->metadata.is_dump)
        status = report_missing(set, opened, folder, err);
    if (status < 0)
        return lap_fail_in(err, folder->label, status);
    if (!LAP_VEC_PUSH(&set->traces, opened))
        return lap_fail_memory(err);

    struct ctf_trace *trace = LAP_TAKE(opened);
    for (size_t i = 0; i < folder->stream_count; i++)
        if (is_wanted(set, trace, &folder->streams[i]) && !add_file(set, trace, folder->streams[i]))
            return lap_fail_memory(err);
    LAP_VEC_FOR (timing, &trace->timings)
        if (!LAP_VEC_PUSH(traces, &(*timing)->trace))
            return lap_fail_memory(err);
    return 0;
}

struct ctf_trace *lap_ctf_set_last(const struct lap_ctf_set *set)
{
    return set->traces.items[set->traces.count - 1];
}

static struct ctf_stream_file *find_stream(const struct lap_ctf_set *set, const char *name)
{
    LAP_VEC_FOR (file, &set->files)
        if (file->trace == lap_ctf_set_last(set) && strcmp(name_of(&file->file), name) == 0)
            return file;
    return NULL;
}

const struct lap_ctf_file *lap_ctf_set_stream(const struct lap_ctf_set *set, const char *name)
{
    const struct ctf_stream_file *file = find_stream(set, name);

    return file ? &file->file : NULL;
}

int lap_ctf_set_shorten(struct lap_ctf_set *set, const char *name, int64_t until_ns,
                        struct lap_error *err)
{
    struct ctf_stream_file *file = find_stream(set, name);
    LAP_AUTO(lap_source_close) struct lap_source *source = NULL;
    const struct lap_event *event;
    struct lap_dump_packet packet;
    uint64_t start = 0, end = sizeof packet; /* Of the last packet that stays, even if empty. */
    int status = file ? lap_ctf_stream_open(file, LARGEST_WINDOW, NULL, &source, err) : 0;

    if (!file || status < 0)
        return status;

    const struct ctf_stream *stream = LAP_CONTAINER(source, struct ctf_stream, source);
    while ((status = source->next(source, &event, err)) > 0 && event->time_ns < until_ns) {
        start = stream->packet.offset;
        end = start + stream->position / 8;
    }
    if (status <= 0)
        return status;

    uint8_t *copy = LAP_POOL_NEW(&file->trace->metadata.pool, uint8_t, end);
    status = copy ? lap_ctf_window_copy(&stream->window, 0, copy, end, err) : lap_fail_memory(err);
    if (status < 0)
        return status;
    memcpy(&packet, copy + start, sizeof packet);
    packet.content_bits = packet.packet_bits = 8 * (end - start);
    memcpy(copy + start, &packet, sizeof packet);
    file->file = (struct lap_ctf_file){file->file.label, NULL, copy, end};
    return 0;
}

static bool read_part(struct ctf_stream_file *file, struct part *part)
{
    LAP_SCOPED(lap_ctf_packet_free) struct ctf_packet packet = {0};
    const struct ctf_trace *trace = file->trace;
    struct ctf_window window = {.file = &file->file};

    if (!trace->metadata.has_uuid || !(trace->layout.packet_header.roles & CTF_ROLE(STREAM_ID)) ||
        lap_ctf_packet_read(&packet, trace, &window, 0, NULL) < 0 ||
        !(packet.roles & CTF_ROLE(SEQUENCE)))
        return false;
    *part = (struct part){{{0}, packet.class->id, packet.stream_id}, packet.sequence, file};
    memcpy(part->stream.uuid, trace->metadata.uuid, sizeof part->stream.uuid);
    return true;
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    int order = memcmp(&a->stream, &b->stream, sizeof a->stream);

    if (order == 0)
        order = (a->sequence > b->sequence) - (a->sequence < b->sequence);
    return order ? order : (a->file > b->file) - (a->file < b->file);
}

/* Unknown if the file is damaged. */
static struct ctf_counters last_counters(const struct ctf_stream_file *file)
{
    LAP_SCOPED(lap_ctf_packet_free) struct ctf_packet packet = {0};
    struct ctf_window window = {.file = &file->file};

    for (uint64_t offset = 0; offset < file->file.size; offset += packet.size)
        if (lap_ctf_packet_read(&packet, file->trace, &window, offset, NULL) < 0)
            return (struct ctf_counters){0};
    return (struct ctf_counters){true, packet.sequence, packet.discarded};
}

/* A tracer that rotates its files may lose packets and events between two of them. */
static int link_parts(struct lap_ctf_set *set, struct lap_error *err)
{
    LAP_AUTO_FREE struct part *parts = calloc(set->files.count + 1, sizeof *parts);
    size_t count = 0;

    if (!parts)
        return lap_fail_memory(err);
    LAP_VEC_FOR (file, &set->files)
        count += read_part(file, &parts[count]);
    qsort(parts, count, sizeof *parts, compare_parts);
    for (size_t i = 1; i < count; i++) {
        const struct part *before = &parts[i - 1], *part = &parts[i];

        if (memcmp(&before->stream, &part->stream, sizeof part->stream) != 0 ||
            before->sequence == part->sequence)
            continue;

        struct ctf_counters last = last_counters(before->file);
        if (last.sequence < part->sequence)
            part->file->before = last;
    }
    return 0;
}

int lap_ctf_set_sources(struct lap_ctf_set *set, lap_source_list *sources, struct lap_error *err)
{
    size_t share = WINDOW_BUDGET / LAP_MAX(set->files.count, 1);
    size_t window = LAP_MAX(SMALLEST_WINDOW, LAP_MIN(share, LARGEST_WINDOW));
    int status = link_parts(set, err);

    for (size_t i = 0; status == 0 && i < set->files.count; i++) {
        struct lap_source *source;

        status = lap_ctf_stream_open(&set->files.items[i], window, set->problems, &source, err);
        if (status == 0)
            status = lap_source_list_add(sources, source, err);
    }
    return status;
}
