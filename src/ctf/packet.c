#include "ctf/packet.h"

#include <inttypes.h>

enum {
    USUAL_HEADER = 96,
    MAX_HEADER = 1 << 20,
    MAX_FILE_BITS = 60,
};

static bool has_uuid(const struct lap_field *field, const uint8_t uuid[16])
{
    if (field->class->type == LAP_TYPE_BYTES && field->count == 16)
        return memcmp(field->bytes, uuid, 16) == 0;
    for (size_t i = 0; field->class->type == LAP_TYPE_ARRAY && field->count == 16 && i < 16; i++)
        if ((uint8_t)field->items[i].uint != uuid[i])
            return false;
    return true;
}

static int check_header(struct ctf_packet *packet, const struct ctf_trace *trace,
                        const struct ctf_machine *machine, struct lap_error *err)
{
    const struct ctf_trace_layout *layout = &trace->layout;
    unsigned roles = layout->packet_header.roles;
    uint64_t id = machine->roles[CTF_ROLE_STREAM_CLASS];

    packet->header = machine->frames[CTF_FRAME_PACKET_HEADER];
    if (roles & CTF_ROLE(MAGIC) && machine->roles[CTF_ROLE_MAGIC] != LAP_CTF_MAGIC)
        return lap_fail(err, LAP_BAD_DATA, packet->offset, "a packet has the wrong magic number");
    packet->is_foreign = layout->uuid != CTF_NO_SLOT &&
                         !has_uuid(&packet->header[layout->uuid], trace->metadata.uuid);
    packet->class = lap_map_get(&trace->metadata.streams, id);
    if (!packet->class && !(roles & CTF_ROLE(STREAM_CLASS)))
        packet->class = lap_ctf_only(&trace->metadata.streams);
    if (!packet->class)
        return lap_fail(err, LAP_BAD_DATA, packet->offset,
                        "a packet is of stream class %" PRIu64 ", which is not declared", id);
    packet->roles = roles | packet->class->layout->packet_context.roles;
    return 0;
}

static int check_sizes(struct ctf_packet *packet, const struct ctf_machine *machine,
                       struct lap_error *err)
{
    bool has_content = packet->roles & CTF_ROLE(CONTENT_BITS);
    bool has_total = packet->roles & CTF_ROLE(PACKET_BITS);
    uint64_t total = has_total ? machine->roles[CTF_ROLE_PACKET_BITS] : machine->end;
    uint64_t content = has_content ? machine->roles[CTF_ROLE_CONTENT_BITS] : total;

    if (has_content && !has_total)
        total = LAP_ROUND_UP(content, 8);
    if (machine->roles[CTF_ROLE_SCHEME])
        return lap_fail(err, LAP_BAD_DATA, packet->offset, "a packet is compressed or encrypted");
    if (content > total || content < machine->position || !total || total % 8 ||
        total >> MAX_FILE_BITS)
        return lap_fail(err, LAP_BAD_DATA, packet->offset,
                        "a packet's sizes are impossible: %" PRIu64 " bits of content in %" PRIu64,
                        content, total);
    packet->has_size = has_content || has_total;
    packet->header_bits = machine->position;
    packet->content_bits = content;
    packet->size = total / 8;
    return 0;
}

static void keep_roles(struct ctf_packet *packet, const struct ctf_machine *machine)
{
    packet->context = machine->frames[CTF_FRAME_PACKET_CONTEXT];
    packet->clock = machine->roles[CTF_ROLE_CLOCK];
    packet->stream_id = machine->roles[CTF_ROLE_STREAM_ID];
    packet->sequence = machine->roles[CTF_ROLE_SEQUENCE];
    packet->sequence_mask = machine->role_masks[CTF_ROLE_SEQUENCE];
    packet->discarded = machine->roles[CTF_ROLE_DISCARDED];
    packet->discarded_mask = machine->role_masks[CTF_ROLE_DISCARDED];
}

/* A lap_status, or the ctf_outcome that stopped the decoding. */
static int decode(struct ctf_packet *packet, const struct ctf_trace *trace,
                  struct ctf_machine *machine, struct lap_error *err)
{
    int status = (int)lap_ctf_run(machine, &trace->layout.packet_header);

    if (status == 0)
        status = check_header(packet, trace, machine, err);
    if (status == 0)
        status = (int)lap_ctf_run(machine, &packet->class->layout->packet_context);
    if (status == 0)
        status = check_sizes(packet, machine, err);
    if (status == 0)
        keep_roles(packet, machine);
    return status;
}

static int resize(struct ctf_packet *packet, size_t capacity, struct lap_error *err)
{
    if (capacity > MAX_HEADER)
        return lap_fail(err, LAP_BAD_DATA, packet->offset, "a packet's header is over 1 MiB");
    free(packet->bytes);
    packet->bytes = calloc(1, capacity + CTF_SLACK);
    packet->capacity = packet->bytes ? capacity : 0;
    return packet->bytes ? 0 : lap_fail_memory(err);
}

static int add_values(struct ctf_packet *packet, uint64_t more, struct lap_error *err)
{
    int status = lap_ctf_values_grow(&packet->values, more);

    if (status == LAP_OVER_LIMIT)
        return lap_fail(err, LAP_BAD_DATA, packet->offset, "a packet's header %s",
                        lap_ctf_outcome_text(CTF_TOO_MANY_VALUES));
    return status < 0 ? lap_fail_memory(err) : 0;
}

int lap_ctf_packet_read(struct ctf_packet *packet, const struct ctf_trace *trace,
                        const struct ctf_window *window, uint64_t offset, struct lap_error *err)
{
    uint64_t left = window->file->size - offset;
    struct ctf_machine machine;

    packet->offset = offset;

    int status = packet->bytes ? 0 : resize(packet, USUAL_HEADER, err);
    if (status == 0 && !packet->values.items)
        status = add_values(packet, 1, err);
    while (status == 0) {
        size_t size = LAP_MIN(packet->capacity, left);

        if ((status = lap_ctf_window_copy(window, offset, packet->bytes, size, err)) < 0)
            break;
        machine = (struct ctf_machine){
            .origin = (uintptr_t)packet->bytes,
            .available = 8 * size,
            .end = 8 * left,
            .free = packet->values.items,
            .limit = packet->values.items + packet->values.capacity,
            .roles[CTF_ROLE_CLOCK] = packet->clock,
        };
        status = decode(packet, trace, &machine, err);
        if (status == CTF_NEEDS_BYTES)
            status = resize(packet, LAP_MAX(machine.wanted / 8 + 1, 2 * packet->capacity), err);
        else if (status == CTF_NEEDS_VALUES)
            status = add_values(packet, machine.wanted, err);
        else
            break;
    }
    if (status == CTF_PAST_END)
        return lap_fail(err, LAP_BAD_DATA, offset, "the file is cut within a packet's header");
    if (status > 0)
        return lap_fail(err, LAP_BAD_DATA, offset, "a packet's header %s",
                        lap_ctf_outcome_text((enum ctf_outcome)status));
    return status;
}

void lap_ctf_packet_free(struct ctf_packet *packet)
{
    free(packet->bytes);
    free(packet->values.items);
    *packet = (struct ctf_packet){0};
}

/* What is left of a cut header can pass for a whole one, by borrowing the next packet's start. */
static bool overlaps_another(const struct ctf_packet *packet, const struct ctf_trace *trace)
{
    return memmem(packet->bytes + 1, packet->header_bits / 8 - 1, trace->layout.magic,
                  sizeof trace->layout.magic) != NULL;
}

int lap_ctf_packet_find(const struct ctf_trace *trace, struct ctf_window *window, uint64_t *offset,
                        struct lap_error *err)
{
    LAP_SCOPED(lap_ctf_packet_free) struct ctf_packet candidate = {0};
    const uint8_t *magic = trace->layout.magic;

    for (; trace->layout.has_magic; ++*offset) {
        int status = lap_ctf_window_find(window, magic, sizeof trace->layout.magic, offset, err);

        if (status < 0 || *offset == window->file->size)
            return status;
        status = lap_ctf_packet_read(&candidate, trace, window, *offset, err);
        if (status == 0 && overlaps_another(&candidate, trace))
            continue;
        if (status != LAP_BAD_DATA)
            return status;
    }
    *offset = window->file->size;
    return 0;
}

int lap_ctf_packet_may_start(const struct ctf_trace *trace, const struct ctf_window *window,
                             uint64_t offset, struct lap_error *err)
{
    uint8_t found[sizeof trace->layout.magic];

    if (offset >= window->file->size || !trace->layout.has_magic)
        return offset <= window->file->size;

    size_t size = LAP_MIN(sizeof found, window->file->size - offset);
    int status = lap_ctf_window_copy(window, offset, found, size, err);
    return status < 0 ? status : memcmp(found, trace->layout.magic, size) == 0;
}
