#include "pack/scrub.h"

#include "ctf/dump.h"
#include "ctf/metadata.h"
#include "format/files.h"
#include "format/own.h"
#include "pack/fields.h"
#include "pack/write.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

LAP_DEFINE_AUTO(FILE, fclose)

struct scrubbing {
    const struct lap_scrub_options *options;
    struct ctf_metadata metadata;
    struct lap_out out;  /* One packet. */
    struct lap_out file; /* The packets before it, on their way to a temporary file. */

    bool add_nothing; /* The dump was scrubbed before, or its metadata is cut in mid-sentence. */
    uint16_t frames_id, lost_id;
    uint64_t packets_left_out;
    bool had_kernel, had_hardware, had_history, had_other;

    /* Of the stream that was copied last. */
    bool in_process, any_packet;
    struct lap_dump_packet first, last;
};

static void end_scrubbing(struct scrubbing *scrub)
{
    lap_ctf_metadata_free(&scrub->metadata);
    lap_out_close(&scrub->out);
    lap_out_close(&scrub->file);
}

static void put_bytes(void *out, const void *data, size_t size)
{
    lap_out_bytes(out, data, size);
}

static void add_event(struct scrubbing *scrub, struct lap_dump_event_header header, enum lap_own id,
                      const void *values)
{
    lap_out_bytes(&scrub->out, &header, sizeof header);
    lap_own_encode(id, values, put_bytes, &scrub->out);
}

static void add_backtrace(struct scrubbing *scrub, int32_t tid, uint32_t time_ns)
{
    for (size_t i = 0; i < scrub->options->backtrace_count && !scrub->add_nothing; i++) {
        const struct lap_scrub_backtrace *backtrace = &scrub->options->backtraces[i];

        if (backtrace->tid != tid)
            continue;
        add_event(
            scrub, (struct lap_dump_event_header){scrub->frames_id, time_ns}, LAP_OWN_FRAMES,
            &(struct lap_own_frames){tid, {backtrace->frames, backtrace->depth, backtrace->cut}});
        return;
    }
}

/* Any register but these two may hold eight bytes of anything. */
static uint64_t public_registers(const struct scrubbing *scrub)
{
    const struct lap_arch_info *arch = lap_arch_info(scrub->options->arch);

    return arch->register_count ? UINT64_C(1) << arch->pc | UINT64_C(1) << arch->sp : 0;
}

/* Of the recorder's own events, only the fields that are known to be public stay. */
static struct lap_scrub_rule own_rule(const struct scrubbing *scrub, enum lap_own id,
                                      const struct ctf_type *payload)
{
    const struct lap_own_field *field = lap_own_class(id).fields;
    uint64_t kept = 0;
    size_t i = 0;

    for (; field[i].name && payload && i < payload->member_count; i++) {
        const char *name = payload->members[i].name;

        if (field[i].is_public && strcmp(name + (name[0] == '_'), field[i].name) == 0)
            kept |= UINT64_C(1) << i;
    }
    if (id == LAP_OWN_REGISTERS)
        kept |= public_registers(scrub) << i;
    return (struct lap_scrub_rule){~kept, kept};
}

static bool copy_own_event(struct scrubbing *scrub, const struct ctf_event_class *class,
                           int32_t tid, uint32_t time_ns, struct lap_cursor *in)
{
    struct lap_out *out = &scrub->out;
    enum lap_own id = lap_own_named(class->base.name);
    struct lap_scrub_rule rule = own_rule(scrub, id, class->payload);
    size_t payload = out->used;
    uint64_t known;

    if (!lap_scrub_fields(class, rule, in, out) || out->error)
        return false;
    if (id == LAP_OWN_REGISTERS && out->used - payload >= sizeof known) {
        memcpy(&known, out->data + payload, sizeof known);
        known &= public_registers(scrub);
        memcpy(out->data + payload, &known, sizeof known);
        add_backtrace(scrub, tid, time_ns);
    } else if (rule.blanked == UINT64_MAX && id != LAP_OWN_THREAD) {
        /* Nothing of it is left. */
        out->used = payload - sizeof(struct lap_dump_event_header);
    }
    return true;
}

/* The program did not choose to trace the paths and peers that --record adds. */
static struct lap_scrub_rule program_rule(const struct ctf_event_class *class)
{
    struct lap_scrub_rule rule = {0};
    size_t count = class->payload && lap_recorded_named(class->base.name)
                       ? LAP_MIN(class->payload->member_count, 63)
                       : 0;

    for (size_t i = 0; i < count; i++) {
        const char *name = class->payload->members[i].name;

        if (strcmp(name + (name[0] == '_'), LAP_RECORDED_FILE) == 0)
            rule.blanked |= UINT64_C(1) << i;
    }
    return rule;
}

static bool copy_event(struct scrubbing *scrub, const struct lap_dump_packet *packet,
                       struct lap_cursor *in)
{
    const struct ctf_stream_class *stream =
        lap_map_get(&scrub->metadata.streams, packet->stream_id);
    struct lap_dump_event_header header;

    if (!stream || stream->event_context || !lap_cursor_copy(in, &header, sizeof header))
        return false;

    const struct ctf_event_class *class = lap_map_get(&stream->events, header.id);
    if (!class)
        return false;
    lap_out_bytes(&scrub->out, &header, sizeof header);
    if (scrub->in_process)
        return copy_own_event(scrub, class, packet->tid, header.time_ns, in);
    return lap_scrub_fields(class, program_rule(class), in, &scrub->out);
}

static void finish_packet(struct scrubbing *scrub, struct lap_dump_packet packet)
{
    packet.content_bits = packet.packet_bits = 8 * (uint64_t)(sizeof packet + scrub->out.used);
    lap_out_bytes(&scrub->file, &packet, sizeof packet);
    lap_out_bytes(&scrub->file, scrub->out.data, scrub->out.used);
    if (!scrub->any_packet)
        scrub->first = packet;
    scrub->any_packet = true;
    scrub->last = packet;
}

/*
 * After a wrong length, memory would be read as fields and copied. Such a packet hardly ever ends
 * at the end of an event, so one that does not is dropped whole, unless the file was simply cut.
 */
static bool copy_packet(struct scrubbing *scrub, const struct lap_dump_packet *packet,
                        struct lap_cursor *file)
{
    uint64_t size = packet->packet_bits / 8 - sizeof *packet;
    bool cut = size > lap_cursor_left(file);
    struct lap_cursor events = lap_cursor_slice(file, LAP_MIN(size, lap_cursor_left(file)));
    size_t good = scrub->out.used = 0;
    bool whole = true;

    while (lap_cursor_left(&events) && (whole = copy_event(scrub, packet, &events)))
        good = scrub->out.used;
    if (scrub->out.error)
        return true;
    scrub->out.used = whole || (cut && events.overrun) ? good : 0;
    /* Even an empty first packet stays, or the stream would count as missing. */
    if (whole || scrub->out.used || !scrub->any_packet)
        finish_packet(scrub, *packet);
    return whole && !cut;
}

static void copy_stream(struct scrubbing *scrub, const struct lap_packed_file *file)
{
    struct lap_cursor in = lap_cursor_over(file->content.data, file->content.size);

    scrub->any_packet = false;
    for (size_t offset = 0; lap_cursor_left(&in); offset = in.position) {
        struct lap_dump_packet packet;
        bool framed = lap_cursor_copy(&in, &packet, sizeof packet) &&
                      packet.magic == LAP_CTF_MAGIC && packet.content_bits == packet.packet_bits &&
                      packet.packet_bits % 8 == 0 && packet.packet_bits / 8 >= sizeof packet;
        bool copied = framed && copy_packet(scrub, &packet, &in);

        lap_file_release(&file->content, offset, in.position - offset);
        if (copied)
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
    add_event(scrub, (struct lap_dump_event_header){scrub->lost_id, (uint32_t)scrub->last.end_ns},
              LAP_OWN_LOST, &(struct lap_own_lost){LAP_UNKNOWN, what, count, reason});
}

/* One more packet of the `process` stream, so that every view says what is missing. */
static void add_losses(struct scrubbing *scrub)
{
    struct lap_dump_packet packet = scrub->first;

    packet.tid = LAP_UNKNOWN;
    packet.begin_ns = packet.end_ns = scrub->last.end_ns;
    packet.sequence = scrub->last.sequence + 1;
    scrub->out.used = 0;
    add_loss(scrub, "memory contents", 0, "scrubbed");
    if (scrub->had_kernel)
        add_loss(scrub, "kernel events", 0, "scrubbed");
    if (scrub->had_hardware)
        add_loss(scrub, "hardware trace", 0, "scrubbed");
    if (scrub->had_history)
        add_loss(scrub, "long history", 0, "scrubbed");
    if (scrub->had_other)
        add_loss(scrub, "unknown files", 0, "scrubbed");
    if (scrub->packets_left_out)
        add_loss(scrub, "packets", scrub->packets_left_out,
                 "damaged, and so left out by scrubbing");
    finish_packet(scrub, packet);
}

/* Even one that the dump declares gets an id of its own, since its fields may differ from ours. */
static void add_class(struct scrubbing *scrub, enum lap_own own, uint16_t id)
{
    struct lap_own_class class = lap_own_class(own);

    lap_out_format(&scrub->file,
                   "\nevent {\n    name = \"%s\"; id = %u; stream_id = %" PRIu32
                   ";\n    fields := struct {",
                   class.name, id, scrub->first.stream_id);
    for (const struct lap_own_field *field = class.fields; field->name; field++)
        lap_out_format(&scrub->file, " %s%s _%s;",
                       lap_stored_keyword(&lap_stored_types[field->type]),
                       lap_stored_types[field->type].name, field->name);
    lap_out_string(&scrub->file, " };\n};\n");
}

static void copy_process(struct scrubbing *scrub, const struct lap_packed_file *file)
{
    scrub->in_process = true;
    copy_stream(scrub, file);
    scrub->add_nothing |= !scrub->any_packet;
    if (!scrub->add_nothing)
        add_losses(scrub);
}

static void copy_metadata(struct scrubbing *scrub, const struct lap_packed_file *file)
{
    lap_out_bytes(&scrub->file, file->content.data, file->content.size);
    add_class(scrub, LAP_OWN_FRAMES, scrub->frames_id);
    add_class(scrub, LAP_OWN_LOST, scrub->lost_id);
}

/* Replaces a file's content with what `copy` writes, which a temporary file holds: it may be large.
 */
static int rewrite(struct scrubbing *scrub, struct lap_packed_file *file,
                   void (*copy)(struct scrubbing *, const struct lap_packed_file *),
                   struct lap_error *err)
{
    LAP_AUTO(fclose) FILE *temporary = tmpfile();

    if (!temporary)
        return lap_fail_errno(err, P_tmpdir, "cannot make a temporary file");
    scrub->file.fd = fileno(temporary);
    copy(scrub, file);
    if (scrub->out.error)
        return lap_fail_memory(err);
    errno = lap_out_flush(&scrub->file);
    if (errno)
        return lap_fail_errno(err, P_tmpdir, "cannot write a temporary file");
    lap_file_unmap(&file->content);
    return lap_file_map_fd(scrub->file.fd, file->label, &file->content, err);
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
                lap_own_named(((struct ctf_event_class *)slot->value)->base.name) == LAP_OWN_FRAMES;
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
        if (lap_dump_file_is_ctf(file->name)) {
            files->files.items[kept++] = *file;
            continue;
        }

        /* One warning is enough for all the files of the long history. */
        bool is_history =
            strncmp(file->name, LAP_HISTORY_FOLDER "/", sizeof LAP_HISTORY_FOLDER) == 0;
        bool is_news = !is_history || !scrub->had_history;
        if (is_history)
            scrub->had_history = true;
        else if (strncmp(file->name, LAP_KERNEL_FOLDER "/", strlen(LAP_KERNEL_FOLDER "/")) == 0)
            scrub->had_kernel = true;
        else if (strncmp(file->name, LAP_HW_FOLDER "/", strlen(LAP_HW_FOLDER "/")) == 0)
            scrub->had_hardware = true;
        else
            scrub->had_other = true;
        if (is_news)
            lap_problem(scrub->options->problems, LAP_WARNING, file->label, LAP_NO_OFFSET,
                        "left out%s, since it may hold memory contents",
                        is_history ? " with the rest of the long history" : "");
        lap_packed_file_free(file);
    }
    files->files.count = kept;
}

static int scrub_files(struct scrubbing *scrub, struct lap_unpacked *files, struct lap_error *err)
{
    struct lap_packed_file *metadata = lap_pack_find(files, LAP_METADATA_FILE);
    struct lap_packed_file *process = lap_pack_find(files, LAP_PROCESS_FILE);
    int status = lap_fail_in(err, metadata->label, read_metadata(scrub, metadata, err));

    LAP_VEC_FOR (file, &files->files)
        if (status == 0 && file != metadata && file != process)
            status = rewrite(scrub, file, copy_stream, err);
    if (status < 0 || !process)
        return status;
    status = rewrite(scrub, process, copy_process, err);
    return status < 0 || scrub->add_nothing ? status : rewrite(scrub, metadata, copy_metadata, err);
}

int lap_pack_scrub(struct lap_unpacked *files, const struct lap_scrub_options *options,
                   struct lap_error *err)
{
    LAP_SCOPED(end_scrubbing) struct scrubbing scrub = {options};

    if (lap_out_open(&scrub.out, -1, err) < 0 || lap_out_open(&scrub.file, -1, err) < 0)
        return LAP_NO_MEMORY;
    drop_other_files(&scrub, files);
    return scrub_files(&scrub, files, err);
}
