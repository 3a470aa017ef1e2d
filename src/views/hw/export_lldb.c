/* An LLDB trace bundle. It has a copy of every binary, so it can move to another machine. */
#include "hw/bundle.h"
#include "hw/image.h"
#include "hw/plan.h"
#include "views/hw/export.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

struct writer {
    const char *folder;
    struct lap_hw_image *image;
    struct lap_hw_plan plan;
    struct lap_out json;
    struct lap_map copies; /* A file's name in the bundle, by its lap_binary. */
    struct lap_pool names;
    lap_hw_region_list regions;
    struct lap_error *err;
    int status; /* The first failure. */
    bool per_cpu;
};

/* A file that is being written. After a failure it is written nowhere. */
struct output {
    struct lap_out out;
    char *path;
};

static void writer_free(struct writer *writer)
{
    lap_hw_image_close(writer->image);
    lap_hw_plan_free(&writer->plan);
    lap_out_close(&writer->json);
    lap_map_free(&writer->copies);
    lap_pool_free(&writer->names);
    LAP_VEC_FREE(&writer->regions);
}

static bool begin_file(struct writer *writer, const char *name, struct output *file)
{
    if (writer->status < 0)
        return false;
    file->path = name ? lap_pool_format(&writer->names, "%s/%s", writer->folder, name) : NULL;
    if (!file->path) {
        writer->status = lap_fail_memory(writer->err);
        return false;
    }

    LAP_AUTO_CLOSE int fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    writer->status = fd < 0 ? lap_fail_errno(writer->err, file->path, "cannot create")
                            : lap_out_open(&file->out, fd, writer->err);
    return writer->status == 0 && lap_take_fd(&fd) >= 0;
}

static void end_file(struct writer *writer, struct output *file)
{
    int error = lap_out_flush(&file->out);

    if (close(file->out.fd) < 0 || (errno = error))
        writer->status = lap_fail_errno(writer->err, file->path, "cannot write");
    lap_out_close(&file->out);
}

static void write_file(struct writer *writer, const char *name, const void *data, size_t size)
{
    struct output file;

    if (!begin_file(writer, name, &file))
        return;
    lap_out_bytes(&file.out, data, size);
    end_file(writer, &file);
}

/* Writes one of a stream's files, and the member that names it. */
static void add_stream_file(struct writer *writer, const struct lap_pt_stream *stream,
                            bool switches)
{
    struct output file;
    char name[48];

    snprintf(name, sizeof name, "%s-%d.%s", stream->cpu == LAP_UNKNOWN ? "thread" : "cpu",
             LAP_MAX(stream->cpu, stream->tid), switches ? "switches" : "pt");
    lap_out_format(&writer->json, ", \"%s\": \"%s\"", switches ? "contextSwitchTrace" : "iptTrace",
                   name);
    if (!begin_file(writer, name, &file))
        return;
    if (switches)
        lap_pt_stream_write_switches(stream, &file.out);
    else
        lap_pt_stream_write_trace(stream, &file.out);
    end_file(writer, &file);
}

static const char *copy_binary(struct writer *writer, struct lap_binary *binary, const char *path)
{
    char *name = lap_map_get(&writer->copies, (uintptr_t)binary);
    size_t size;

    if (name)
        return name;
    name = lap_pool_format(&writer->names, "%zu-%.200s", writer->copies.count + 1, basename(path));
    if (!name || !lap_map_put(&writer->copies, (uintptr_t)binary, name)) {
        writer->status = lap_fail_memory(writer->err);
        return "";
    }
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("+-.", *at))
            *at = '_';

    const uint8_t *bytes = lap_binary_image(binary, &size);
    write_file(writer, name, bytes, size);
    return name;
}

/* Where the file's first segment is, given where some part of it is. */
static uint64_t load_address(struct lap_binary *binary, const struct lap_hw_region *region)
{
    struct lap_segment first = {0}, segment = {0};

    if (region->mapping->whole_file)
        return region->mapping->start;
    lap_binary_segment(binary, 0, &first);
    for (size_t i = 0; lap_binary_segment(binary, i, &segment); i++)
        if (segment.code && segment.offset + segment.size > region->offset)
            break;
    return region->start - region->offset + segment.offset - segment.address +
           (first.address & ~UINT64_C(4095));
}

static void add_modules(struct writer *writer, int32_t pid)
{
    struct lap_out *json = &writer->json;
    const struct lap_binary *previous = NULL;
    uint64_t previous_address = 0;

    writer->regions.count = 0;
    if (!lap_hw_image_final_regions(writer->image, pid, &writer->regions))
        writer->status = lap_fail_memory(writer->err);
    LAP_VEC_FOR (region, &writer->regions) {
        const struct lap_hw_mapping *mapping = (*region)->mapping;
        struct lap_binary *binary = lap_hw_image_binary(writer->image, mapping);
        uint64_t address = binary ? load_address(binary, *region) : 0;

        if (!binary || (binary == previous && address == previous_address))
            continue;
        lap_out_format(json, "%s\n        {\"systemPath\": ", previous ? "," : "");
        lap_out_json_string(json, mapping->path);
        lap_out_format(json, ", \"file\": \"%s\", \"loadAddress\": \"0x%" PRIx64 "\"",
                       copy_binary(writer, binary, mapping->path), address);
        if (mapping->build_id_size) {
            lap_out_string(json, ", \"uuid\": \"");
            lap_out_hex(json, mapping->build_id, mapping->build_id_size);
            lap_out_char(json, '"');
        }
        lap_out_char(json, '}');
        previous = binary;
        previous_address = address;
    }
}

static void add_thread(struct writer *writer, const struct lap_hw_thread *thread, bool first)
{
    const struct lap_hw_unit *unit = &writer->plan.units.items[thread->stretches[0]->unit];

    lap_out_format(&writer->json, "%s\n        {\"tid\": %d", first ? "" : ",", thread->tid);
    if (!writer->per_cpu)
        add_stream_file(writer, &writer->plan.streams.list.items[unit->lane], false);
    lap_out_char(&writer->json, '}');
}

static int compare_by_process(const void *left, const void *right)
{
    const struct lap_hw_thread *a = left, *b = right;

    return a->pid != b->pid ? LAP_HW_ORDER(a->pid, b->pid) : LAP_HW_ORDER(a->tid, b->tid);
}

static void add_processes(struct writer *writer)
{
    struct lap_out *json = &writer->json;
    bool any = false;

    LAP_VEC_SORT(&writer->plan.threads, compare_by_process);
    lap_out_string(json, "  \"processes\": [");
    for (size_t i = 0, end; i < writer->plan.threads.count; i = end) {
        const struct lap_hw_thread *threads = writer->plan.threads.items;

        for (end = i; end < writer->plan.threads.count && threads[end].pid == threads[i].pid;)
            end++;
        if (threads[i].pid <= 0)
            continue;
        lap_out_format(
            json,
            "%s\n    {\n      \"pid\": %d,\n      \"triple\": \"x86_64-unknown-linux\",\n"
            "      \"threads\": [",
            any ? "," : "", threads[i].pid);
        for (size_t k = i; k < end; k++)
            add_thread(writer, &threads[k], k == i);
        lap_out_string(json, "\n      ],\n      \"modules\": [");
        add_modules(writer, threads[i].pid);
        lap_out_string(json, "\n      ]\n    }");
        any = true;
    }
    lap_out_string(json, "\n  ]");
}

static void add_cpus(struct writer *writer)
{
    lap_out_string(&writer->json, ",\n  \"cpus\": [");
    LAP_VEC_FOR (stream, &writer->plan.streams.list) {
        lap_out_format(&writer->json, "%s\n    {\"id\": %d",
                       stream == writer->plan.streams.list.items ? "" : ",", stream->cpu);
        add_stream_file(writer, stream, false);
        add_stream_file(writer, stream, true);
        lap_out_char(&writer->json, '}');
    }
    lap_out_string(&writer->json, "\n  ]");
}

/* LLDB refuses a CPU whose errata libipt does not know, so a recent one stands in for it. */
static struct lap_pt_cpu cpu_for_lldb(const struct lap_hw_recording *recording)
{
    static const struct lap_pt_cpu sapphire_rapids = {true, 6, 0x8f, 0};

    return lap_pt_knows_errata(recording) ? recording->pt : sapphire_rapids;
}

static void describe(struct writer *writer, const struct lap_hw_recording *recording)
{
    const struct lap_hw_clock *clock = &recording->clock;
    struct lap_pt_cpu cpu = cpu_for_lldb(recording);
    struct lap_out *json = &writer->json;

    lap_out_format(json,
                   "{\n  \"type\": \"" LAP_BUNDLE_TYPE "\",\n  \"cpuInfo\": {\"vendor\": "
                   "\"GenuineIntel\", \"family\": %u, \"model\": %u, \"stepping\": %u},\n",
                   cpu.family, cpu.model, cpu.stepping);
    if (clock->mult)
        lap_out_format(json,
                       "  \"tscPerfZeroConversion\": {\"timeMult\": %u, \"timeShift\": %u, "
                       "\"timeZero\": \"%" PRIu64 "\"},\n",
                       clock->mult, clock->shift, clock->zero);
    add_processes(writer);
    if (writer->per_cpu)
        add_cpus(writer);
    lap_out_string(json, "\n}\n");
}

static int check_fit(struct writer *writer, const struct lap_hw_recording *recording)
{
    const char *obstacle = NULL;
    size_t of_cpus = 0;

    LAP_VEC_FOR (buffer, &recording->buffers)
        of_cpus += buffer->cpu != LAP_UNKNOWN;
    writer->per_cpu = of_cpus;
    if (recording->kind != LAP_HW_INTEL_PT)
        obstacle = "LLDB reads only Intel PT, and this is CoreSight";
    else if (of_cpus && of_cpus < recording->buffers.count)
        obstacle = "an LLDB bundle is per thread or per CPU, and this trace is both";
    else if (of_cpus && !(recording->clock.mult && recording->switches.count))
        obstacle = "LLDB needs context switches and a TSC conversion for per-CPU trace";
    return obstacle
               ? lap_fail_in(writer->err, recording->path,
                             lap_fail(writer->err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "%s", obstacle))
               : 0;
}

int lap_hw_export_lldb(const struct lap_hw_recording *recording,
                       const struct lap_symbol_paths *paths, struct lap_problems *problems,
                       const char *folder, struct lap_error *err)
{
    LAP_SCOPED(writer_free) struct writer writer = {folder, .err = err};
    int status = check_fit(&writer, recording);

    if (status == 0)
        status = lap_hw_image_open(recording, paths, problems, &writer.image, err);
    if (status == 0)
        status = lap_hw_plan_make(recording, problems, &writer.plan, err);
    if (status == 0)
        status = lap_out_open(&writer.json, -1, err);
    if (status < 0)
        return status;
    describe(&writer, recording);
    if (writer.json.error)
        return lap_fail_memory(err);
    write_file(&writer, LAP_BUNDLE_DESCRIPTION, writer.json.data, writer.json.used);
    return writer.status;
}
