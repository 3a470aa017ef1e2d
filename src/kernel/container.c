#include "kernel/container.h"

#include "kernel/dat.h"

/* Of all compressed sections together, unpacked. kallsyms, the largest, is a few tens of MiB. */
#define MAX_UNPACKED (512 << 20)

#define SECTION_COMPRESSED 1
#define FACT_SIZE (2 * 8 + 3 * 4 + LAP_COMM_SIZE)
#define MARK_SIZE 10

struct parser {
    struct lap_dat_container *container;
    struct lap_decoder *decoder;
    struct lap_cursor file;
    bool has_sections;
    uint32_t cpu_count;
    uint64_t sections[LAP_DAT_CMDLINES + 1]; /* Their offsets, by option. */
    uint64_t next_options;
    size_t options_size, unpacked; /* Of the sections so far. */
    struct lap_error *err;
};

static uint64_t place(const struct parser *parser, const struct lap_cursor *cursor)
{
    uintptr_t offset = (uintptr_t)cursor->data - (uintptr_t)parser->file.data;

    return offset <= parser->file.size ? offset + cursor->position : LAP_NO_OFFSET;
}

static int check(const struct parser *parser, const struct lap_cursor *cursor, const char *what)
{
    if (!cursor->overrun)
        return 0;
    return lap_fail(parser->err, LAP_TRUNCATED, place(parser, cursor), "the data ends inside %s",
                    what);
}

/* Turns a failure that costs only a part of the file into a report. */
static int survive(const struct parser *parser, int status)
{
    const struct lap_decoder *decoder = parser->decoder;

    if (status >= 0 || status == LAP_NO_MEMORY)
        return LAP_MIN(status, 0);
    lap_problem(decoder->problems, LAP_DAMAGE, decoder->trace.path, parser->err->offset, "%s",
                parser->err->message);
    return 0;
}

static bool take_mark(struct lap_cursor *cursor, const char *mark)
{
    struct lap_cursor ahead = *cursor;
    const uint8_t *bytes = lap_cursor_take(&ahead, strlen(mark) + 1);

    if (!bytes || memcmp(bytes, mark, strlen(mark) + 1) != 0)
        return false;
    *cursor = ahead;
    return true;
}

/* Text after its size, which has `width` bytes. */
static struct lap_text take_text(struct lap_cursor *cursor, size_t width)
{
    struct lap_cursor text = lap_cursor_slice(cursor, lap_cursor_uint(cursor, width));

    return text.data ? (struct lap_text){(const char *)text.data, text.size} : lap_text_of("");
}

static int read_header_info(struct parser *parser, struct lap_cursor *cursor)
{
    uint64_t offset = place(parser, cursor);
    bool marked = take_mark(cursor, "header_page");
    struct lap_text page = take_text(cursor, 8);

    marked &= take_mark(cursor, "header_event");
    take_text(cursor, 8);
    if (cursor->overrun)
        return check(parser, cursor, "the description of its pages");
    parser->decoder->layout.big_endian = cursor->big_endian;
    if (!marked || !lap_format_page_layout(page, &parser->decoder->layout))
        return lap_fail(parser->err, LAP_BAD_DATA, offset, "the description of its pages is bad");
    return 0;
}

static int read_system(struct parser *parser, struct lap_cursor *cursor, const char *system)
{
    uint32_t count = lap_cursor_u32(cursor);
    int status = 0, fault = 0;

    for (uint32_t i = 0; i < count && status != LAP_NO_MEMORY; i++) {
        struct lap_text text = take_text(cursor, 8);

        if (cursor->overrun)
            break;
        status = text.size ? lap_decoder_add_format(parser->decoder, system, text, parser->err) : 0;
        fault = status < 0 ? status : fault;
    }
    status = survive(parser, fault);
    return status < 0 ? status : check(parser, cursor, "the event formats");
}

static int read_ftrace_formats(struct parser *parser, struct lap_cursor *cursor)
{
    return read_system(parser, cursor, "ftrace");
}

static int read_event_formats(struct parser *parser, struct lap_cursor *cursor)
{
    uint32_t count = lap_cursor_u32(cursor);
    int status = check(parser, cursor, "the event formats");

    for (uint32_t i = 0; i < count && status == 0; i++)
        status = read_system(parser, cursor, lap_cursor_string(cursor));
    return status;
}

static int read_kallsyms(struct parser *parser, struct lap_cursor *cursor)
{
    parser->decoder->symbols.unread = take_text(cursor, 4);
    return check(parser, cursor, "the kernel's symbols");
}

static int read_printk(struct parser *parser, struct lap_cursor *cursor)
{
    parser->decoder->constants.unread = take_text(cursor, 4);
    return check(parser, cursor, "the printk formats");
}

static int read_cmdlines(struct parser *parser, struct lap_cursor *cursor)
{
    parser->container->saved_names = (struct lap_names){LAP_NAMES_TASKS, take_text(cursor, 8)};
    return check(parser, cursor, "the names of tasks");
}

/* In the order of their options, which is their order in version 6. */
static int (*const section_readers[])(struct parser *parser, struct lap_cursor *cursor) = {
    read_header_info, read_ftrace_formats, read_event_formats,
    read_kallsyms,    read_printk,         read_cmdlines,
};

int lap_dat_read_formats(const uint8_t *data, size_t size, struct lap_decoder *decoder,
                         struct lap_error *err)
{
    struct parser parser = {.decoder = decoder, .file = lap_cursor_over(data, size), .err = err};
    struct lap_cursor cursor = parser.file;
    int status = 0;

    lap_cursor_skip(&cursor, strlen(LAP_DAT_MAGIC));
    lap_cursor_string(&cursor);          /* The version. */
    lap_cursor_skip(&cursor, 1 + 1 + 4); /* The byte order, and the sizes of a long and a page. */
    for (size_t i = 0; section_readers[i] != read_cmdlines && status == 0; i++)
        status = section_readers[i](&parser, &cursor);
    return status;
}

static bool is_page_size(uint32_t size)
{
    return size >= 128 && size <= LAP_DAT_MAX_PAGE_SIZE;
}

/* Reads a CPU's offset and size. */
static int add_part(struct parser *parser, struct lap_cursor *cursor, struct lap_dat_part part)
{
    part.offset = lap_cursor_u64(cursor);
    part.size = lap_cursor_u64(cursor);
    if (cursor->overrun || !part.size)
        return check(parser, cursor, "the list of CPUs");
    if (!is_page_size(part.page_size))
        return lap_fail(parser->err, LAP_BAD_DATA, place(parser, cursor),
                        "%u is not the size of a page", part.page_size);
    if (parser->container->parts.count == LAP_DAT_MAX_STREAMS)
        return lap_fail(parser->err, LAP_OVER_LIMIT, place(parser, cursor),
                        "there are more than %d buffers", LAP_DAT_MAX_STREAMS);
    return LAP_VEC_PUSH(&parser->container->parts, part) ? 0 : lap_fail_memory(parser->err);
}

static int read_flyrecord(struct parser *parser, struct lap_cursor *cursor, const char *instance)
{
    struct lap_dat_part part = {instance, .page_size = parser->container->page_size};
    int status = 0;

    if (take_mark(cursor, "latency  ")) {
        parser->container->has_text = true;
        return 0;
    }
    if (lap_cursor_left(cursor) < MARK_SIZE)
        return lap_fail(parser->err, LAP_TRUNCATED, parser->file.size,
                        "the data ends before the list of CPUs");
    if (!take_mark(cursor, "flyrecord"))
        return lap_fail(parser->err, LAP_BAD_DATA, place(parser, cursor),
                        "the list of CPUs is not where it should be");
    for (; (uint32_t)part.cpu < parser->cpu_count && status == 0; part.cpu++)
        status = add_part(parser, cursor, part);
    return status;
}

static int read_buffer(struct parser *parser, struct lap_cursor *option)
{
    struct lap_cursor data = parser->file;
    int status = 0;

    lap_cursor_seek(&data, lap_cursor_u64(option));
    const char *name = lap_cursor_string(option);
    if (!name)
        return check(parser, option, "a buffer's description");
    if (!parser->has_sections)
        return read_flyrecord(parser, &data, name);

    struct lap_dat_part part = {name[0] ? name : NULL};
    lap_cursor_u16(&data);
    part.compressed = parser->container->compression && lap_cursor_u16(&data) & SECTION_COMPRESSED;
    lap_cursor_string(option); /* The clock. */
    part.page_size = lap_cursor_u32(option);
    for (uint32_t left = lap_cursor_u32(option); left && status == 0; left--) {
        part.cpu = (int32_t)lap_cursor_u32(option);
        status = add_part(parser, option, part);
    }
    return status;
}

static int read_facts(struct parser *parser, struct lap_cursor *option)
{
    while (lap_cursor_left(option) >= FACT_SIZE) {
        struct lap_task_fact fact;

        fact.from_ns = (int64_t)lap_cursor_u64(option);
        fact.until_ns = (int64_t)lap_cursor_u64(option);
        fact.tid = (int32_t)lap_cursor_u32(option);
        fact.tgid = (int32_t)lap_cursor_u32(option);
        fact.parent = (int32_t)lap_cursor_u32(option);
        lap_cursor_copy(option, fact.comm, sizeof fact.comm);
        if (fact.tgid > 0 && fact.parent >= LAP_UNKNOWN &&
            !LAP_VEC_PUSH(&parser->container->facts, fact))
            return lap_fail_memory(parser->err);
    }
    return 0;
}

static uint64_t number_in(struct lap_cursor *option)
{
    const char *text = lap_cursor_string(option);

    return text ? (uint64_t)strtoll(text, NULL, 0) : 0;
}

static int read_option(struct parser *parser, uint16_t id, struct lap_cursor *option)
{
    struct lap_dat_container *container = parser->container;

    switch (id) {
    case LAP_DAT_DONE:
        parser->next_options = lap_cursor_u64(option);
        break;
    case LAP_DAT_DATE:
        container->date_ns += 1000 * number_in(option);
        container->has_date = true;
        break;
    case LAP_DAT_OFFSET:
        container->offset_ns += number_in(option);
        break;
    case LAP_DAT_TSC_TO_NS:
        container->multiplier = lap_cursor_u32(option);
        container->shift = lap_cursor_u32(option) % 128;
        break;
    case LAP_DAT_TIME_SHIFT:
        container->is_guest = true;
        break;
    case LAP_DAT_BUFFER_TEXT:
        container->has_text = true;
        break;
    case LAP_DAT_BUFFER:
        return survive(parser, read_buffer(parser, option));
    case LAP_DAT_TASK_FACTS:
        return read_facts(parser, option);
    case LAP_DAT_SAMPLES:
        container->samples = lap_cursor_over(option->data, option->size);
        break;
    case LAP_DAT_HEADER_INFO ... LAP_DAT_CMDLINES:
        parser->sections[id] = lap_cursor_u64(option);
        break;
    default:
        break;
    }
    return 0;
}

static int read_options(struct parser *parser, struct lap_cursor *cursor)
{
    int status = 0;
    uint16_t id;

    do {
        id = lap_cursor_u16(cursor);
        if (id == LAP_DAT_DONE && !parser->has_sections)
            break;

        struct lap_cursor option = lap_cursor_slice(cursor, lap_cursor_u32(cursor));
        if (!cursor->overrun)
            status = read_option(parser, id, &option);
    } while (status == 0 && id != LAP_DAT_DONE && !cursor->overrun);
    return status < 0 ? status : check(parser, cursor, "the options");
}

static int read_version_6(struct parser *parser)
{
    struct lap_cursor cursor = parser->file;
    int status = 0;

    for (size_t i = 0; i < LAP_COUNT(section_readers) && status == 0; i++)
        status = section_readers[i](parser, &cursor);
    if (status < 0)
        return status;
    parser->cpu_count = lap_cursor_u32(&cursor);
    if (parser->cpu_count > LAP_MAX_CPUS)
        return lap_fail(parser->err, LAP_OVER_LIMIT, cursor.position - 4,
                        "%u CPUs are more than the limit of %d", parser->cpu_count, LAP_MAX_CPUS);
    if (take_mark(&cursor, "options  "))
        status = read_options(parser, &cursor);
    return status < 0 ? status : read_flyrecord(parser, &cursor, NULL);
}

static int open_section(struct parser *parser, uint64_t offset, uint16_t id, struct lap_cursor *out)
{
    const struct lap_compression *compression = parser->container->compression;
    struct lap_cursor cursor = parser->file;

    lap_cursor_seek(&cursor, offset);
    uint16_t found = lap_cursor_u16(&cursor), flags = lap_cursor_u16(&cursor);
    lap_cursor_u32(&cursor); /* Its description. */
    *out = lap_cursor_slice(&cursor, lap_cursor_u64(&cursor));
    if (cursor.overrun)
        return check(parser, &cursor, id == LAP_DAT_DONE ? "the options" : "a section");
    if (found != id)
        return lap_fail(parser->err, LAP_BAD_DATA, offset, "section %u is not where it should be",
                        id);
    if (id == LAP_DAT_DONE && (parser->options_size += cursor.position - offset) > cursor.size)
        return lap_fail(parser->err, LAP_BAD_DATA, offset, "the options form a loop");
    if (!(flags & SECTION_COMPRESSED))
        return 0;

    uint32_t packed_size = lap_cursor_u32(out), size = lap_cursor_u32(out);
    const uint8_t *packed = lap_cursor_take(out, packed_size);
    if (size > MAX_UNPACKED - parser->unpacked)
        return lap_fail(parser->err, LAP_OVER_LIMIT, offset, "its sections unpack to over %d MiB",
                        MAX_UNPACKED >> 20);
    parser->unpacked += size;

    uint8_t *bytes = malloc(size + 1U);
    if (!bytes || !LAP_VEC_PUSH(&parser->container->sections, bytes)) {
        free(bytes);
        return lap_fail_memory(parser->err);
    }
    if (!packed || !compression || !compression->unpack(packed, packed_size, bytes, size))
        return lap_fail(parser->err, LAP_BAD_DATA, offset, "section %u cannot be unpacked", id);
    *out = (struct lap_cursor){bytes, size, .big_endian = cursor.big_endian};
    return 0;
}

/* Each section of options says where the next is. */
static int read_option_sections(struct parser *parser)
{
    int status = 0;

    while (parser->next_options && status == 0) {
        uint64_t offset = parser->next_options;
        struct lap_cursor section;

        parser->next_options = 0;
        if ((status = open_section(parser, offset, LAP_DAT_DONE, &section)) == 0)
            status = read_options(parser, &section);
    }
    return status;
}

/* Without the options, the sections are found by going from each to the next. */
static int walk_sections(struct parser *parser, struct lap_cursor cursor)
{
    struct lap_dat_container *container = parser->container;

    while (lap_cursor_left(&cursor) && is_page_size(container->page_size)) {
        size_t offset = cursor.position;
        uint16_t id = lap_cursor_u16(&cursor), flags = lap_cursor_u16(&cursor);

        lap_cursor_u32(&cursor);
        uint64_t size = lap_cursor_u64(&cursor);
        struct lap_cursor data = cursor;
        bool whole = lap_cursor_skip(&cursor, size);

        data.size = cursor.position;
        if (id >= LAP_DAT_HEADER_INFO && id <= LAP_DAT_CMDLINES && whole)
            parser->sections[id] = offset;
        if (id != LAP_DAT_BUFFER)
            continue;
        container->lacks_cpus |= !whole;
        if (!lap_dat_salvage(container, data, container->compression && flags & SECTION_COMPRESSED))
            return lap_fail_memory(parser->err);
    }
    return 0;
}

/* For a file whose options could not all be read, which is what `status` says. */
static int do_without_options(struct parser *parser, struct lap_cursor sections, int status)
{
    const struct lap_decoder *decoder = parser->decoder;

    if (parser->container->parts.count)
        return survive(parser, status);
    if (walk_sections(parser, sections) < 0)
        return LAP_NO_MEMORY;
    if (!parser->container->parts.count)
        return status;
    lap_problem(decoder->problems, LAP_DAMAGE, decoder->trace.path, parser->err->offset,
                "%s; without the list of CPUs, those that are found are numbered in order",
                parser->err->message);
    return 0;
}

static int read_version_7(struct parser *parser)
{
    struct lap_cursor cursor = parser->file;
    const char *algorithm = lap_cursor_string(&cursor);

    lap_cursor_string(&cursor); /* Its version. */
    parser->next_options = lap_cursor_u64(&cursor);
    parser->has_sections = true;

    int status = check(parser, &cursor, "its header");
    if (status == 0 && strcmp(algorithm, "none") != 0)
        status = lap_compression_find(algorithm, &parser->container->compression, parser->err);
    if (status < 0)
        return status;
    if ((status = read_option_sections(parser)) < 0)
        status = do_without_options(parser, cursor, status);

    for (size_t i = 0; i < LAP_COUNT(section_readers) && status == 0; i++) {
        uint16_t id = (uint16_t)(LAP_DAT_HEADER_INFO + i);
        struct lap_cursor section;

        if (!parser->sections[id] && id != LAP_DAT_HEADER_INFO)
            continue;
        status = open_section(parser, parser->sections[id], id, &section);
        if (status == 0)
            status = section_readers[i](parser, &section);
        if (id != LAP_DAT_HEADER_INFO)
            status = survive(parser, status);
    }
    return status;
}

int lap_dat_container_read(struct lap_dat_container *container, struct lap_error *err)
{
    struct lap_cursor cursor = lap_cursor_over(container->file.data, container->file.size);

    if (!lap_dat_detect(cursor.data, cursor.size))
        return lap_fail(err, LAP_BAD_DATA, 0, "this is not a trace.dat");
    lap_cursor_skip(&cursor, strlen(LAP_DAT_MAGIC));

    const char *version = lap_cursor_string(&cursor);
    cursor.big_endian = container->big_endian = lap_cursor_u8(&cursor);
    lap_cursor_u8(&cursor); /* The size of trace-cmd's own long, which need not be the kernel's. */
    container->page_size = lap_cursor_u32(&cursor);

    struct parser parser = {container, container->decoder, cursor, .err = err};
    if (cursor.overrun)
        return check(&parser, &cursor, "its header");
    if (strcmp(version, "6") == 0)
        return read_version_6(&parser);
    if (strcmp(version, "7") == 0)
        return read_version_7(&parser);
    return lap_fail(err, LAP_UNSUPPORTED, strlen(LAP_DAT_MAGIC),
                    "trace.dat version %.16s is not supported; 6 and 7 are", version);
}

void lap_dat_container_free(struct lap_dat_container *container)
{
    for (size_t i = 0; i < container->sections.count; i++)
        free(container->sections.items[i]);
    LAP_VEC_FREE(&container->sections);
    LAP_VEC_FREE(&container->parts);
    LAP_VEC_FREE(&container->facts);
    lap_names_free(&container->saved_names);
    lap_file_unmap(&container->file);
}
