#include "capture/dat_write.h"

#include "base/out.h"
#include "base/scope.h"
#include "kernel/container.h"
#include "kernel/dat.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#define TRACE_CLOCK "[mono]"

static void put_number(struct lap_out *out, uint64_t value, size_t width)
{
    lap_out_bytes(out, &value, width);
}

static void put_string(struct lap_out *out, const char *text)
{
    lap_out_bytes(out, text, strlen(text) + 1);
}

static void put_text(struct lap_out *out, struct lap_text text)
{
    put_number(out, text.size, 8);
    lap_out_bytes(out, text.start, text.size);
}

/* Gives a size its value, once what it measures has been written after it. */
static void fill_size(struct lap_out *out, size_t position, size_t width)
{
    uint64_t size = out->used - position - width;

    if (!out->error)
        memcpy(out->data + position, &size, width);
}

/* How many events are of the same system as this one; 0 unless it is the first of them. */
static size_t system_size(const struct lap_dat_contents *contents, size_t index)
{
    size_t count = 0;

    for (size_t i = 0; i < contents->event_count; i++) {
        if (strcmp(contents->events[i].system, contents->events[index].system) != 0)
            continue;
        if (i < index)
            return 0;
        count++;
    }
    return count;
}

static void put_formats(struct lap_out *out, const struct lap_dat_contents *contents)
{
    size_t systems = 0;

    for (size_t i = 0; i < contents->event_count; i++)
        systems += system_size(contents, i) > 0;
    put_number(out, 0, 4); /* The tracer's own events. */
    put_number(out, systems, 4);
    for (size_t first = 0; first < contents->event_count; first++) {
        const char *system = contents->events[first].system;
        size_t count = system_size(contents, first);

        if (!count)
            continue;
        put_string(out, system);
        put_number(out, count, 4);
        for (size_t i = first; i < contents->event_count; i++)
            if (strcmp(contents->events[i].system, system) == 0)
                put_text(out, contents->events[i].format);
    }
}

/* For trace-cmd, which stops at a line that is not a number and a name. */
static void put_names(struct lap_out *out, const lap_fact_list *facts)
{
    size_t position = out->used;

    put_number(out, 0, 8);
    LAP_VEC_FOR (fact, facts) {
        if (!fact->comm[0])
            continue;
        lap_out_format(out, "%d ", fact->tid);
        for (size_t i = 0; i < sizeof fact->comm && fact->comm[i]; i++)
            lap_out_char(out, (unsigned char)fact->comm[i] < ' ' + !i ? '_' : fact->comm[i]);
        lap_out_char(out, '\n');
    }
    fill_size(out, position, 8);
}

static size_t begin_option(struct lap_out *out, enum lap_dat_option id)
{
    put_number(out, id, 2);
    put_number(out, 0, 4);
    return out->used - 4;
}

static void put_options(struct lap_out *out, const struct lap_dat_contents *contents)
{
    put_string(out, "options  ");

    size_t option = begin_option(out, LAP_DAT_TRACE_CLOCK);
    put_string(out, TRACE_CLOCK);
    fill_size(out, option, 4);
    if (contents->clock_offset_ns) {
        option = begin_option(out, LAP_DAT_OFFSET);
        lap_out_int(out, contents->clock_offset_ns);
        lap_out_char(out, '\0');
        fill_size(out, option, 4);
    }
    if (contents->facts->count) {
        option = begin_option(out, LAP_DAT_TASK_FACTS);
        LAP_VEC_FOR (fact, contents->facts) {
            put_number(out, (uint64_t)fact->from_ns, 8);
            put_number(out, (uint64_t)fact->until_ns, 8);
            put_number(out, (uint32_t)fact->tid, 4);
            put_number(out, (uint32_t)fact->tgid, 4);
            put_number(out, (uint32_t)fact->parent, 4);
            lap_out_bytes(out, fact->comm, sizeof fact->comm);
        }
        fill_size(out, option, 4);
    }
    if (contents->samples.size) {
        option = begin_option(out, LAP_DAT_SAMPLES);
        lap_out_bytes(out, contents->samples.start, contents->samples.size);
        fill_size(out, option, 4);
    }
    put_number(out, LAP_DAT_DONE, 2);
}

/* A CPU's number is its place in the table, and its pages start on a page boundary. */
static void put_cpu_table(struct lap_out *out, const struct lap_dat_contents *contents,
                          size_t table_size)
{
    const struct lap_dat_pages *pages = contents->cpus;

    put_string(out, "flyrecord");
    size_t end = out->used + 16 * table_size + 8 + strlen(TRACE_CLOCK);
    size_t start = LAP_ROUND_UP(end, contents->page_size), offset = start;
    for (size_t cpu = 0; cpu < table_size; cpu++) {
        size_t size = (size_t)pages->cpu == cpu ? pages++->bytes.count : 0;

        put_number(out, offset, 8);
        put_number(out, size, 8);
        offset += size;
    }
    put_text(out, lap_text_of(TRACE_CLOCK));
    for (; end < start; end++)
        lap_out_char(out, '\0');
}

static void put_header(struct lap_out *out, const struct lap_dat_contents *contents)
{
    size_t table_size =
        contents->cpu_count ? (size_t)contents->cpus[contents->cpu_count - 1].cpu + 1 : 0;

    put_string(out, LAP_DAT_MAGIC "6");
    put_number(out, 0, 1); /* Little-endian. */
    put_number(out, sizeof(long), 1);
    put_number(out, contents->page_size, 4);
    put_string(out, "header_page");
    put_text(out, contents->header_page);
    put_string(out, "header_event");
    put_text(out, contents->header_event);
    put_formats(out, contents);
    put_number(out, 0, 4); /* No kallsyms, which would give the kernel's addresses away. */
    put_number(out, 0, 4); /* No printk formats. */
    put_names(out, contents->facts);
    put_number(out, table_size, 4);
    put_options(out, contents);
    put_cpu_table(out, contents, table_size);
}

int lap_dat_write(const char *path, const struct lap_dat_contents *contents, struct lap_error *err)
{
    LAP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    LAP_SCOPED(lap_out_close) struct lap_out header = {0};
    LAP_SCOPED(lap_out_close) struct lap_out file = {0};
    int status;

    if (fd < 0)
        return lap_fail_errno(err, path, "cannot create");
    if ((status = lap_out_open(&header, -1, err)) < 0 ||
        (status = lap_out_open(&file, fd, err)) < 0)
        return status;
    put_header(&header, contents);
    if (header.error)
        return lap_fail_memory(err);
    lap_out_bytes(&file, header.data, header.used);
    for (size_t i = 0; i < contents->cpu_count; i++)
        lap_out_bytes(&file, contents->cpus[i].bytes.items, contents->cpus[i].bytes.count);
    errno = lap_out_flush(&file);
    return errno ? lap_fail_errno(err, path, "cannot write") : 0;
}
