#include "dump/burst.h"

#include "dump/state.h"

enum {
    PORT,
    QUEUE,
    MBUF,
    DATA,
    OUTCOME
};

static const uint8_t types[] = {[PORT] = LAP_FIELD_U16_,
                                [QUEUE] = LAP_FIELD_U16_,
                                [MBUF] = LAP_FIELD_PTR_,
                                [DATA] = LAP_FIELD_REF_,
                                [OUTCOME] = LAP_FIELD_STR_};

bool lap_burst_open(struct lap_burst_reader *reader, const unsigned char *records, size_t start,
                    size_t end)
{
    struct lap_burst_header *header = &reader->header;

    reader->next = 0;
    reader->heads = lap_cursor_over(records + start, end - start);
    lap_cursor_copy(&reader->heads, header, sizeof *header);
    reader->words = lap_cursor_slice(&reader->heads, header->count * sizeof(uint64_t));
    if (reader->heads.overrun || !header->count || header->earlier > start) {
        header->count = 0;
        return false;
    }
    reader->earlier = lap_cursor_over(records + start - header->earlier, header->earlier);
    return true;
}

static bool is_packet_schema(const struct lap_schema *schema)
{
    if ((schema->kind != LAP_KIND_POINT_ && schema->kind != LAP_KIND_BURST_) ||
        schema->count <= DATA || schema->count > LAP_COUNT(types))
        return false;
    for (size_t i = 0; i < schema->count; i++)
        if (schema->fields[i].type != types[i])
            return false;
    return true;
}

static bool take_single(struct lap_burst_reader *reader, struct lap_step_field *data)
{
    lap_field_take(&reader->heads, data);
    data->size = LAP_MIN(lap_cursor_left(&reader->heads), data->length);
    data->data = lap_cursor_take(&reader->heads, data->size);
    data->flags |= data->size ? LAP_KEEP_HEAD : 0;
    return !reader->heads.overrun;
}

static bool take_one_of_many(struct lap_burst_reader *reader, uint64_t word,
                             struct lap_step_field *data)
{
    const struct lap_burst_header *header = &reader->header;

    data->bits = (word >> 16) + (uint64_t)header->data_offset;
    data->length = word & UINT16_MAX;
    data->flags = header->flags & (LAP_FRESH | LAP_KEEP_HEAD | LAP_ETHERNET);
    data->size = lap_head_size_(1, data->length, header->flags);
    data->data = lap_cursor_take(header->earlier ? &reader->earlier : &reader->heads, data->size);
    if (!data->data || !header->earlier)
        return data->data != NULL;

    const unsigned char *changed = lap_cursor_take(&reader->heads, header->changed);
    if (!changed || data->size > sizeof reader->joined || header->changed > data->size)
        return false;
    memcpy(reader->joined, data->data, data->size);
    data->data = memcpy(reader->joined, changed, header->changed);
    return true;
}

const struct lap_class *lap_burst_next(struct lap_burst_reader *reader, const struct lap_dump *dump,
                                       struct lap_step_field fields[LAP_MAX_FIELDS])
{
    const struct lap_burst_header *header = &reader->header;
    size_t index = reader->next++;
    const struct lap_class *class =
        lap_class_get(dump, index ? header->later_id : header->first_id);
    uint64_t word = lap_cursor_u64(&reader->words);
    const char *outcome = header->sent == LAP_BURST_UNSETTLED ? LAP_PACKET_OFFERED
                          : index < header->sent              ? LAP_PACKET_SENT
                                                              : LAP_PACKET_REFUSED;

    for (size_t i = 0; i < LAP_COUNT(types); i++)
        fields[i] = (struct lap_step_field){.type = types[i]};
    fields[PORT].bits = header->port;
    fields[QUEUE].bits = header->queue;
    fields[MBUF].bits = word >> 16;
    fields[OUTCOME].data = (const unsigned char *)outcome;
    fields[OUTCOME].size = strlen(outcome);
    if (class && is_packet_schema(&class->schema) &&
        (header->is_single ? take_single(reader, &fields[DATA])
                           : take_one_of_many(reader, word, &fields[DATA])))
        return class;
    reader->next = header->count;
    return NULL;
}
