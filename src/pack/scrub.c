/* docs/dump-format.md gives the layouts that this file reads and writes. */
#include "pack/scrub.h"

#include "ctf/dump.h"
#include "ctf/metadata.h"
#include "pack/fields.h"
#include "pack/write.h"

#include <inttypes.h>
#include <sys/mman.h>

#define PACKET_MAGIC 0xc1fc1fc1

struct packet_start {
    uint32_t magic, stream_id;
    uint64_t instance, begin, end, content_bits, packet_bits, sequence, discarded;
    int32_t pid, tid;
    char comm[16];
};

struct __attribute__((packed)) event_header {
    uint16_t id;
    uint32_t time;
};

struct scrubbing {
    const struct lap_scrub_options *options;
    struct ctf_metadata metadata;
    struct lap_out out;

    bool add_nothing; /* The dump was scrubbed before, or its metadata is cut in mid-sentence. */
    uint16_t frames_id, lost_id;
    uint64_t packets_left_out;
    bool had_kernel, had_hardware, had_other;

    /* Of the stream that was copied last. */
    bool in_process, any_packet;
    struct packet_start first, last;
};

static void end_scrubbing(struct scrubbing *scrub)
{
    lap_ctf_metadata_free(&scrub->metadata);
    lap_out_close(&scrub->out);
}

/* Any register but these two may hold eight bytes of anything. */
static void clear_registers(const struct scrubbing *scrub, char *payload, size_t size)
{
    const struct lap_arch_info *arch = lap_arch_info(scrub->options->arch);
    uint64_t kept = arch->register_count ? 1ULL << arch->pc | 1ULL << arch->sp : 0;
    uint64_t values[1 + LAP_MAX_REGISTERS] = {0};

    memcpy(values, payload, LAP_MIN(size, sizeof values));
    values[0] &= kept;
    for (unsigned i = 0; i < LAP_MAX_REGISTERS; i++)
        if (!(values[0] >> i & 1))
            values[1 + i] = 0;
    memset(payload, 0, size);
    memcpy(payload, values, LAP_MIN(size, sizeof values));
}

static void add_backtrace(struct scrubbing *scrub, int32_t tid, uint32_t time)
{
    for (size_t i = 0; i < scrub->options->backtrace_count && !scrub->add_nothing; i++) {
        const struct lap_scrub_backtrace *backtrace = &scrub->options->backtraces[i];
        struct event_header header = {scrub->frames_id, time};

        if (backtrace->tid != tid)
            continue;
        lap_out_bytes(&scrub->out, &header, sizeof header);
        lap_out_char(&scrub->out, backtrace->cut);
        lap_out_bytes(&scrub->out, &backtrace->depth, sizeof backtrace->depth);
        lap_out_bytes(&scrub->out, backtrace->frames, backtrace->depth * sizeof(uint64_t));
        return;
    }
}

static bool copy_event(struct scrubbing *scrub, const struct packet_start *packet,
                       struct lap_cursor *in)
{
    const struct ctf_stream_class *stream =
        lap_map_get(&scrub->metadata.streams, packet->stream_id);
    struct lap_out *out = &scrub->out;
    struct event_header header;

    if (!stream || stream->event_context || !lap_cursor_copy(in, &header, sizeof header))
        return false;

    const struct ctf_event_class *class = lap_map_get(&stream->events, header.id);
    lap_out_bytes(out, &header, sizeof header);

    size_t payload = out->used;
    const char *own_name = class && scrub->in_process ? class->base.name : "";
    bool bytes_are_build_id = strcmp(own_name, "lastlap.module") == 0;
    if (!class || !lap_scrub_fields(class, bytes_are_build_id, in, out) || out->error)
        return false;
    if (strcmp(own_name, "lastlap.registers") == 0) {
        clear_registers(scrub, out->data + payload, out->used - payload);
        add_backtrace(scrub, packet->tid, header.time);
    }
    return true;
}

static void finish_packet(struct scrubbing *scrub, struct packet_start packet, size_t start)
{
    packet.content_bits = packet.packet_bits = 8 * (uint64_t)(scrub->out.used - start);
    if (!scrub->out.error)
        memcpy(scrub->out.data + start, &packet, sizeof packet);
    if (!scrub->any_packet)
        scrub->first = packet;
    scrub->any_packet = true;
    scrub->last = packet;
}

/*
 * After a wrong length, memory would be read as fields and copied. Such a packet hardly ever ends
 * at the end of an event, so one that does not is dropped whole, unless the file was simply cut.
 */
static bool copy_packet(struct scrubbing *scrub, const struct packet_start *packet,
                        struct lap_cursor *file)
{
    uint64_t size = packet->packet_bits / 8 - sizeof *packet;
    bool cut = size > lap_cursor_left(file);
    struct lap_cursor events = lap_cursor_slice(file, LAP_MIN(size, lap_cursor_left(file)));
    size_t start = scrub->out.used;

    lap_out_bytes(&scrub->out, packet, sizeof *packet);

    size_t good = scrub->out.used;
    bool whole = true;
    while (lap_cursor_left(&events) && (whole = copy_event(scrub, packet, &events)))
        good = scrub->out.used;
    if (scrub->out.error)
        return true;
    if (whole || (cut && events.overrun)) {
        scrub->out.used = good;
        finish_packet(scrub, *packet, start);
    } else {
        scrub->out.used = start;
    }
    return whole && !cut;
}

static void copy_stream(struct scrubbing *scrub, const struct lap_packed_file *file)
{
    struct lap_cursor in = lap_cursor_over(file->content.data, file->content.size);

    scrub->any_packet = false;
    while (lap_cursor_left(&in)) {
        size_t offset = in.position;
        struct packet_start packet;
        bool framed = lap_cursor_copy(&in, &packet, sizeof packet) &&
                      packet.magic == PACKET_MAGIC && packet.content_bits == packet.packet_bits &&
                      packet.packet_bits % 8 == 0 && packet.packet_bits / 8 >= sizeof packet;

        if (framed && copy_packet(scrub, &packet, &in))
            continue;
        scrub->packets_left_out++;
        lap_problem(scrub->options->problems, LAP_DAMAGE, file->label, offset,
                    "left out %s, which cannot be read and so cannot be scrubbed",
                    framed ? "all or the end of this packet" : "the rest of the file");
        if (!framed)
            break;
    }
}

static void add_loss(struct scrubbing *scrub, const char *what, uint64_t count, const char *reason)
{
    struct event_header header = {scrub->lost_id, (uint32_t)scrub->last.end};

    lap_out_bytes(&scrub->out, &header, sizeof header);
    lap_out_bytes(&scrub->out, what, strlen(what) + 1);
    lap_out_bytes(&scrub->out, &count, sizeof count);
    lap_out_bytes(&scrub->out, reason, strlen(reason) + 1);
}

/* One more packet of the `process` stream, so that every view says what is missing. */
static void add_losses(struct scrubbing *scrub)
{
    struct packet_start packet = scrub->first;
    size_t start = scrub->out.used;

    packet.tid = LAP_UNKNOWN;
    packet.begin = packet.end = scrub->last.end;
    packet.sequence = scrub->last.sequence + 1;
    lap_out_bytes(&scrub->out, &packet, sizeof packet);
    add_loss(scrub, "memory contents", 0, "scrubbed");
    if (scrub->had_kernel)
        add_loss(scrub, "kernel events", 0, "scrubbed");
    if (scrub->had_hardware)
        add_loss(scrub, "hardware trace", 0, "scrubbed");
    if (scrub->had_other)
        add_loss(scrub, "unknown files", 0, "scrubbed");
    if (scrub->packets_left_out)
        add_loss(scrub, "packets", scrub->packets_left_out,
                 "damaged, and so left out by scrubbing");
    finish_packet(scrub, packet, start);
}

static void add_classes(struct scrubbing *scrub)
{
    lap_out_format(
        &scrub->out,
        "\n"
        "event {\n"
        "    name = \"lastlap.frames\"; id = %u; stream_id = %" PRIu32 ";\n"
        "    fields := struct { struct lastlap_backtrace _frames; };\n"
        "};\n"
        "event {\n"
        "    name = \"lastlap.lost\"; id = %u; stream_id = %" PRIu32 ";\n"
        "    fields := struct {\n"
        "        string _what; integer { size = 64; align = 8; } _count; string _reason;\n"
        "    };\n"
        "};\n",
        scrub->frames_id, scrub->first.stream_id, scrub->lost_id, scrub->first.stream_id);
}

/* Makes what has been written the file's content. */
static int replace_content(struct scrubbing *scrub, struct lap_packed_file *file,
                           struct lap_error *err)
{
    size_t size = scrub->out.used;
    void *data =
        size ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) : NULL;

    if (data == MAP_FAILED)
        return lap_fail_memory(err);
    if (data)
        memcpy(data, scrub->out.data, size);
    lap_file_unmap(&file->content);
    file->content = (struct lap_file){data, size};
    scrub->out.used = 0;
    return scrub->out.error ? lap_fail_memory(err) : 0;
}

static uint16_t unused_id(const struct ctf_metadata *metadata, uint32_t from)
{
    for (bool used = true; used && from <= UINT16_MAX; from += used) {
        used = false;
        LAP_MAP_FOR (slot, &metadata->streams)
            used |= lap_map_get(&((struct ctf_stream_class *)slot->value)->events, from) != NULL;
    }
    return from <= UINT16_MAX ? (uint16_t)from : 0;
}

static int read_metadata(struct scrubbing *scrub, const struct lap_packed_file *file,
                         struct lap_error *err)
{
    int status = lap_ctf_metadata_parse(
        file->content.data, file->content.size,
        (struct ctf_reporter){scrub->options->problems, file->label}, &scrub->metadata, err);

    if (status == 0)
        status = lap_ctf_dump_recognise(&scrub->metadata, err);
    if (status < 0)
        return status;
    if (!scrub->metadata.is_dump || scrub->metadata.version != 1)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "only a lastlap dump can be scrubbed");

    struct lap_text text =
        lap_text_trim((struct lap_text){(const char *)file->content.data, file->content.size});
    scrub->add_nothing = text.size < 3 || memcmp(text.start + text.size - 3, "\n};", 3) != 0;
    LAP_MAP_FOR (stream, &scrub->metadata.streams)
        LAP_MAP_FOR (slot, &((struct ctf_stream_class *)stream->value)->events)
            scrub->add_nothing |=
                strcmp(((struct ctf_event_class *)slot->value)->base.name, "lastlap.frames") == 0;
    scrub->frames_id = unused_id(&scrub->metadata, 1);
    scrub->lost_id = unused_id(&scrub->metadata, scrub->frames_id + 1U);
    if (!scrub->frames_id || !scrub->lost_id)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET, "every event id is taken");
    return 0;
}

/* Kernel events can hold any process's strings, and hardware trace its code and PTWRITE values. */
static void drop_other_files(struct scrubbing *scrub, struct lap_unpacked *files)
{
    size_t kept = 0;

    LAP_VEC_FOR (file, &files->files) {
        if (!strchr(file->name, '/') && lap_pack_is_dump_file(file->name)) {
            files->files.items[kept++] = *file;
            continue;
        }
        if (strncmp(file->name, "kernel/", strlen("kernel/")) == 0)
            scrub->had_kernel = true;
        else if (strncmp(file->name, "hw/", strlen("hw/")) == 0)
            scrub->had_hardware = true;
        else
            scrub->had_other = true;
        lap_problem(scrub->options->problems, LAP_WARNING, file->label, LAP_NO_OFFSET,
                    "left out, since it may hold memory contents");
        lap_packed_file_free(file);
    }
    files->files.count = kept;
}

static int scrub_files(struct scrubbing *scrub, struct lap_unpacked *files, struct lap_error *err)
{
    struct lap_packed_file *metadata = lap_pack_find(files, "metadata");
    struct lap_packed_file *process = lap_pack_find(files, "process");
    int status = lap_fail_in(err, metadata->label, read_metadata(scrub, metadata, err));

    LAP_VEC_FOR (file, &files->files) {
        if (status == 0 && file != metadata && file != process) {
            copy_stream(scrub, file);
            status = replace_content(scrub, file, err);
        }
    }
    if (status < 0 || !process)
        return status;

    scrub->in_process = true;
    copy_stream(scrub, process);
    if (!scrub->any_packet || scrub->add_nothing)
        return replace_content(scrub, process, err);
    add_losses(scrub);
    status = replace_content(scrub, process, err);
    if (status < 0)
        return status;
    lap_out_bytes(&scrub->out, metadata->content.data, metadata->content.size);
    add_classes(scrub);
    return replace_content(scrub, metadata, err);
}

int lap_pack_scrub(struct lap_unpacked *files, const struct lap_scrub_options *options,
                   struct lap_error *err)
{
    LAP_SCOPED(end_scrubbing) struct scrubbing scrub = {options};

    if (lap_out_open(&scrub.out, -1, err) < 0)
        return LAP_NO_MEMORY;
    drop_other_files(&scrub, files);
    return scrub_files(&scrub, files, err);
}
