/* Feeds the pages of a trace.dat to the mixer, a chunk at a time, so that memory stays flat. */
#include "kernel/dat.h"

#include "base/search.h"
#include "kernel/container.h"
#include "kernel/mixer.h"
#include "kernel/samples.h"

/* trace-cmd compresses ten pages at a time. */
#define MAX_CHUNK_SIZE (1 << 28)

/* Of the buffers of all CPUs together: unpacked chunks and lists of records. */
#define MAX_BUFFERED (1ULL << 30)

#define RELEASE_STEP (1 << 20)
#define MAX_REPORTS 100

struct part_stream {
    struct lap_cpu_stream stream;
    struct dat *dat;
    const struct lap_dat_part *part;
    struct lap_cursor rest;  /* Of the part, in the file. */
    struct lap_cursor pages; /* Of the chunk; of the whole part if that is not compressed. */
    uint32_t chunks_left;
    LAP_VEC(uint8_t) chunk;
    size_t released;
    bool cut;     /* The file ends before the part does. */
    bool damaged; /* The page before was, so events are missing. */
};

struct dat {
    struct lap_source source;
    struct lap_mixer mixer;
    struct lap_dat_container container;
    struct lap_task_oracle oracle;
    struct part_stream *streams;
    uint64_t buffered;
    unsigned reports;
};

static void report(struct part_stream *stream, uint64_t offset, const char *fault)
{
    const struct lap_decoder *decoder = &stream->dat->mixer.decoder;
    unsigned count = ++stream->dat->reports;

    if (count <= MAX_REPORTS)
        lap_problem(decoder->problems, LAP_DAMAGE, decoder->trace.path, offset, "CPU %d: %s%s",
                    stream->part->cpu, fault,
                    count == MAX_REPORTS ? " (further damage is not listed)" : "");
    stream->damaged = true;
}

static int charge(struct dat *dat, uint64_t size, uint64_t offset, struct lap_error *err)
{
    if ((dat->buffered += size) <= MAX_BUFFERED)
        return 0;
    return lap_fail(err, LAP_OVER_LIMIT, offset, "its pages need more than %llu MiB at once",
                    MAX_BUFFERED >> 20);
}

static void note_progress(struct part_stream *stream, size_t position, size_t amount)
{
    stream->dat->source.bytes_read += amount;
    if (position - stream->released >= RELEASE_STEP) {
        lap_file_release(&stream->dat->container.file, stream->part->offset + stream->released,
                         position - stream->released);
        stream->released = position;
    }
}

/* 1 if it has moved on, though perhaps to no pages; 0 at the end. */
static int next_chunk(struct part_stream *stream, struct lap_error *err)
{
    size_t start = stream->rest.position;
    uint64_t offset = stream->part->offset + start;

    if (!stream->chunks_left)
        return 0;
    stream->chunks_left--;

    uint32_t packed_size = lap_cursor_u32(&stream->rest), size = lap_cursor_u32(&stream->rest);
    const uint8_t *packed = lap_cursor_take(&stream->rest, packed_size);
    if (!packed || size > MAX_CHUNK_SIZE) {
        if (!stream->cut)
            report(stream, offset, "a chunk has an impossible size");
        stream->chunks_left = 0;
        return 0;
    }
    note_progress(stream, start, packed_size);
    if (size > stream->chunk.capacity) {
        if (charge(stream->dat, size - stream->chunk.capacity, offset, err) < 0)
            return LAP_OVER_LIMIT;
        if (!LAP_VEC_RESERVE(&stream->chunk, size))
            return lap_fail_memory(err);
    }
    if (size &&
        stream->dat->container.compression->unpack(packed, packed_size, stream->chunk.items, size))
        stream->pages = lap_cursor_over(stream->chunk.items, size);
    else if (size)
        report(stream, offset, "a chunk cannot be unpacked");
    return 1;
}

static void convert_times(const struct lap_dat_container *container, struct lap_cpu_stream *stream)
{
    LAP_VEC_FOR (record, &stream->records) {
        uint64_t time = (uint64_t)record->time;

        if (container->multiplier)
            time = (uint64_t)((unsigned __int128)time * container->multiplier >> container->shift);
        record->time = (int64_t)(time + container->offset_ns);
    }
}

static int load_page(struct part_stream *stream, struct lap_error *err)
{
    const struct lap_dat_container *container = &stream->dat->container;
    size_t start = stream->pages.position;
    size_t size = LAP_MIN(lap_cursor_left(&stream->pages), stream->part->page_size);
    const uint8_t *bytes = lap_cursor_take(&stream->pages, size);
    struct lap_page page;

    if (!lap_cpu_stream_load(&stream->stream, &container->decoder->layout, bytes, size, &page))
        return lap_fail_memory(err);
    if (container->multiplier || container->offset_ns)
        convert_times(container, &stream->stream);
    if (!stream->part->compressed)
        note_progress(stream, start, size);
    if (page.fault && !(stream->cut && size < stream->part->page_size))
        report(stream,
               stream->part->offset +
                   (stream->part->compressed ? stream->rest.position : start + page.fault_offset),
               page.fault);
    return 1;
}

static int fetch(struct lap_cpu_stream *self, struct lap_error *err)
{
    struct part_stream *stream = LAP_CONTAINER(self, struct part_stream, stream);
    int status = 1;

    while (status > 0 && !lap_cursor_left(&stream->pages))
        status = next_chunk(stream, err);
    if (status == 0 && stream->cut) {
        report(stream, stream->dat->container.file.size, "the file ends before its events do");
        stream->cut = false;
    }
    if (stream->damaged)
        lap_cpu_stream_lose(self, 0, "damaged");
    stream->damaged = false;
    return status > 0 ? load_page(stream, err) : status;
}

static int open_part(struct dat *dat, const struct lap_dat_part *part, struct part_stream *stream,
                     struct lap_error *err)
{
    const struct lap_file *file = &dat->container.file;
    struct lap_cursor whole = {file->data, file->size, .big_endian = dat->container.big_endian};
    int status = lap_cpu_stream_init(&stream->stream, &dat->mixer, part->cpu, err);

    if (status < 0)
        return status;
    stream->stream.fetch = fetch;
    stream->stream.origin.instance = part->instance;
    stream->dat = dat;
    stream->part = part;
    lap_cursor_seek(&whole, part->offset);
    if (part->compressed) {
        /* Releases of trace-cmd differ on whether the size includes the count. */
        stream->rest = lap_cursor_slice(&whole, LAP_MIN(part->size, lap_cursor_left(&whole)));
        stream->cut = stream->rest.size < part->size;
        stream->rest.size += LAP_MIN(4, lap_cursor_left(&whole));
        stream->chunks_left = lap_cursor_u32(&stream->rest);
    } else {
        stream->pages = lap_cursor_slice(&whole, LAP_MIN(part->size, lap_cursor_left(&whole)));
        stream->cut = stream->pages.size < part->size;
    }

    /* Parts that overlap would let a small file give events without end. */
    dat->source.bytes_total += stream->rest.size + stream->pages.size;
    if (dat->source.bytes_total > 2 * file->size)
        return lap_fail(err, LAP_BAD_DATA, part->offset, "the buffers of its CPUs overlap");
    status = charge(dat, lap_page_capacity(part->page_size) * sizeof(struct lap_ftrace_record),
                    part->offset, err);
    return status < 0 ? status : lap_mixer_poll(&dat->mixer, &stream->stream, err);
}

static int compare_facts(const void *left, const void *right)
{
    const struct lap_task_fact *a = left, *b = right;

    if (a->tid != b->tid)
        return a->tid < b->tid ? -1 : 1;
    return (a->until_ns > b->until_ns) - (a->until_ns < b->until_ns);
}

/* Gives the tid's first fact that has not ended, or else only the name that the file saved. */
static void ask(struct lap_task_oracle *self, int64_t time_ns, struct lap_task_fact *fact)
{
    struct lap_dat_container *container = &LAP_CONTAINER(self, struct dat, oracle)->container;
    struct lap_task_fact wanted = {.tid = fact->tid, .until_ns = time_ns};
    size_t low = LAP_PARTITION(i, container->facts.count,
                               compare_facts(&container->facts.items[i], &wanted) < 0);

    if (low < container->facts.count && container->facts.items[low].tid == fact->tid) {
        *fact = container->facts.items[low];
        return;
    }

    struct lap_text name = lap_names_find(&container->saved_names, (uint32_t)fact->tid);
    if (name.size && !lap_text_is(name, "<...>"))
        memcpy(fact->comm, name.start, LAP_MIN(name.size, sizeof fact->comm));
}

static int next(struct lap_source *self, const struct lap_event **out, struct lap_error *err)
{
    struct dat *dat = LAP_CONTAINER(self, struct dat, source);

    return lap_fail_in(err, dat->mixer.decoder.trace.path, lap_mixer_next(&dat->mixer, out, err));
}

static void close_dat(struct lap_source *self)
{
    struct dat *dat = LAP_CONTAINER(self, struct dat, source);

    for (size_t i = 0; dat->streams && i < dat->container.parts.count; i++) {
        lap_cpu_stream_free(&dat->streams[i].stream);
        LAP_VEC_FREE(&dat->streams[i].chunk);
    }
    free(dat->streams);
    lap_mixer_free(&dat->mixer);
    lap_dat_container_free(&dat->container);
    free(dat);
}

static int describe_trace(struct dat *dat, const struct lap_trace *dump, struct lap_error *err)
{
    const struct lap_dat_container *container = &dat->container;
    struct lap_decoder *decoder = &dat->mixer.decoder;
    struct lap_trace *trace = &decoder->trace;

    /* In a dump, as in its rings, a loss is one of the recorder's events. */
    decoder->loss_class.inferred = !dump;
    trace->dump = dump;
    trace->has_wall_time = dump ? dump->has_wall_time : container->has_date;
    trace->wall_offset_ns = dump ? dump->wall_offset_ns : (int64_t)container->date_ns;
    if (dump && dump->clock_id &&
        !(trace->clock_id = lap_pool_string(&decoder->pool, dump->clock_id)))
        return lap_fail_memory(err);
    if (container->has_text && !container->parts.count)
        return lap_fail(
            err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
            "it holds a latency tracer's text and no events; trace-cmd report shows it");
    if (container->has_text)
        lap_problem(decoder->problems, LAP_WARNING, trace->path, LAP_NO_OFFSET,
                    "a latency tracer's text is left out; trace-cmd report shows it");
    if (container->is_guest)
        lap_problem(decoder->problems, LAP_WARNING, trace->path, LAP_NO_OFFSET,
                    "times are the guest's own, and are not shifted to its host's");
    return 0;
}

static int start(struct dat *dat, const char *path, const struct lap_trace *dump,
                 struct lap_error *err)
{
    struct lap_dat_container *container = &dat->container;
    struct lap_decoder *decoder = container->decoder = &dat->mixer.decoder;
    int status;

    if (!(decoder->trace.path = lap_pool_string(&decoder->pool, path)))
        return lap_fail_memory(err);
    if ((status = lap_file_map(path, &container->file, err)) < 0 ||
        (status = lap_dat_container_read(container, err)) < 0 ||
        (status = describe_trace(dat, dump, err)) < 0)
        return status;
    LAP_VEC_SORT(&container->facts, compare_facts);
    decoder->model.tasks.oracle = &dat->oracle;
    if (container->lacks_cpus)
        lap_tasks_lose(&decoder->model.tasks, INT64_MAX);

    if (!(dat->streams = calloc(container->parts.count + 1, sizeof *dat->streams)))
        return lap_fail_memory(err);
    for (size_t i = 0; i < container->parts.count && status == 0; i++)
        status = open_part(dat, &container->parts.items[i], &dat->streams[i], err);
    if (status == 0)
        lap_mixer_preview(&dat->mixer);
    return status;
}

int lap_dat_open(const char *path, const struct lap_trace *dump, struct lap_problems *problems,
                 struct lap_source **out, const struct lap_trace **trace, struct lap_error *err)
{
    struct dat *dat = calloc(1, sizeof *dat);
    struct lap_error unwanted; /* The parser reads back its own messages. */

    if (!dat)
        return lap_fail_memory(err);
    dat->source = (struct lap_source){next, close_dat};
    dat->oracle.ask = ask;
    lap_mixer_init(&dat->mixer);
    dat->mixer.decoder.problems = problems;

    int status = start(dat, path, dump, err ? err : &unwanted);
    struct lap_source *source = &dat->source;
    if (status == 0 && dat->container.samples.size)
        status = lap_samples_add(dat->container.samples, dat->container.offset_ns,
                                 &dat->mixer.decoder, &source, err);
    if (status < 0) {
        lap_source_close(source);
        return lap_fail_in(err, path, status);
    }
    *out = source;
    *trace = &dat->mixer.decoder.trace;
    return 0;
}
