/* The fields of a record that are more than a number: text, arrays, stacks, names. */
#include "base/inlining.h"
#include "kernel/decoder.h"
#include "kernel/printk.h"

#define MAX_PRINTK_TEXT 4096

/* The decoder needs the others for tasks, a stack and a NUMA node. */
#define MAX_SYMBOL_EXTRAS 8

/* As much of the field as is inside the record. */
static inline struct lap_cursor locate(const struct lap_format_field *field,
                                       const struct lap_ftrace_record *record, bool big_endian)
{
    struct lap_cursor cursor = {record->data, record->size, .big_endian = big_endian};
    size_t size = field->placement == LAP_PLACED_TAIL ? SIZE_MAX : field->size;

    lap_cursor_seek(&cursor, field->offset);
    if (field->placement >= LAP_PLACED_DYNAMIC) {
        uint32_t word = lap_cursor_u32(&cursor);
        size_t base = field->placement == LAP_PLACED_RELATIVE ? cursor.position : 0;

        lap_cursor_seek(&cursor, base + (word & 0xffff));
        size = word >> 16;
    }
    return lap_cursor_slice(&cursor, LAP_MIN(size, lap_cursor_left(&cursor)));
}

static inline uint64_t zero_bytes(uint64_t word)
{
    return (word - 0x0101010101010101U) & ~word & 0x8080808080808080U;
}

/* strnlen() for the 16 bytes of a task's name, without a call or a branch. */
static inline uint32_t comm_length(const uint8_t *bytes)
{
    uint64_t words[2];

    memcpy(words, bytes, sizeof words);
    uint64_t first = zero_bytes(words[0]), second = zero_bytes(words[1]);
    uint32_t late = second ? 8 + (uint32_t)__builtin_ctzll(second) / 8 : LAP_COMM_SIZE;
    return first ? (uint32_t)__builtin_ctzll(first) / 8 : late;
}

static void set_text(struct lap_field *value, struct lap_text text)
{
    value->text = text.start;
    value->count = (uint32_t)text.size;
}

static void read_text(struct lap_field *value, struct lap_cursor bytes, bool is_line)
{
    const char *text = bytes.data ? (const char *)bytes.data : "";
    size_t size = strnlen(text, bytes.size);

    set_text(value, (struct lap_text){text, size - (is_line && size && text[size - 1] == '\n')});
}

static void read_numbers(struct lap_decoder *decoder, const struct lap_format_field *field,
                         struct lap_cursor bytes)
{
    size_t count = bytes.size / field->element_size;
    struct lap_field *items = LAP_POOL_NEW(&decoder->scratch, struct lap_field, count + 1);
    uint64_t sign = field->other.type == LAP_TYPE_INT ? 1ULL << (8 * field->element_size - 1) : 0;

    for (size_t i = 0; items && i < count; i++) {
        items[i].class = &field->other;
        items[i].uint = (lap_cursor_uint(&bytes, field->element_size) ^ sign) - sign;
    }
    *field->value =
        (struct lap_field){&field->class, .items = items, .count = items ? count : 0, !items};
}

static void read_stack(struct lap_decoder *decoder, const struct lap_format_field *field,
                       struct lap_cursor bytes)
{
    static const struct lap_field_class frame = {NULL, LAP_TYPE_STRUCT};
    static const struct lap_field_class address = {"address", LAP_TYPE_ADDRESS, 64};
    static const struct lap_field_class function[] = {{"function", LAP_TYPE_NULL},
                                                      {"function", LAP_TYPE_STRING}};
    size_t room = bytes.size / field->element_size, count = 0;
    struct lap_field *frames = LAP_POOL_NEW(&decoder->scratch, struct lap_field, 3 * room + 1);
    uint64_t end_mark = UINT64_MAX >> (64 - 8 * field->element_size);

    for (; frames && count < room; count++) {
        struct lap_field *members = frames + room + 2 * count;
        uint64_t caller = lap_cursor_uint(&bytes, field->element_size);

        if (!caller || caller == end_mark)
            break;

        /* A return address may be the first byte of the next function. */
        struct lap_text name = lap_names_find(&decoder->symbols, caller - 1);
        members[0] = (struct lap_field){&address, .uint = caller};
        members[1].class = &function[name.start != NULL];
        set_text(&members[1], name);
        frames[count] = (struct lap_field){&frame, .items = members, .count = 2};
    }
    *field->value = (struct lap_field){&field->class, .items = frames, .count = count, !frames};
}

static void append_symbol(struct lap_decoder *decoder, const struct lap_format_field *field)
{
    struct lap_text name = lap_names_find(&decoder->symbols, field->value->uint);
    size_t *count = &decoder->event.extra.count;

    if (name.start && *count < MAX_SYMBOL_EXTRAS)
        decoder->extra[(*count)++] =
            (struct lap_field){&field->other, .text = name.start, .count = name.size};
}

static void read_constant(struct lap_decoder *decoder, const struct lap_format_field *field)
{
    struct lap_text text = lap_names_find(&decoder->constants, field->value->uint);

    field->value->class = text.start ? &field->other : &field->class;
    if (text.start)
        set_text(field->value, text);
}

static void read_arguments(struct lap_decoder *decoder, const struct lap_format_field *field,
                           struct lap_cursor bytes)
{
    const struct lap_field *format = field->value - 1;
    char *text = lap_pool_alloc(&decoder->scratch, 1, MAX_PRINTK_TEXT);
    size_t size = 0;

    if (text && format->class->type == LAP_TYPE_STRING) {
        struct lap_printk call = {
            {format->text, format->count}, bytes, decoder->layout.long_size, &decoder->symbols};

        size = lap_printk_format(call, text, MAX_PRINTK_TEXT);
    }
    set_text(field->value, (struct lap_text){text ? text : "", size});
    field->value->cut = size + 2 >= MAX_PRINTK_TEXT;
}

LAP_OUT_OF_LINE void read_other(struct lap_decoder *decoder, const struct lap_format_field *field,
                                const struct lap_ftrace_record *record)
{
    struct lap_cursor bytes = locate(field, record, decoder->layout.big_endian);

    switch (field->meaning) {
    case LAP_MEANS_NUMBER:
        break;
    case LAP_MEANS_SYMBOL:
        append_symbol(decoder, field);
        break;
    case LAP_MEANS_CONSTANT:
        read_constant(decoder, field);
        break;
    case LAP_MEANS_TEXT:
    case LAP_MEANS_LINE:
        read_text(field->value, bytes, field->meaning == LAP_MEANS_LINE);
        break;
    case LAP_MEANS_BYTES:
        field->value->bytes = bytes.data;
        field->value->count = (uint32_t)bytes.size;
        break;
    case LAP_MEANS_NUMBERS:
        read_numbers(decoder, field, bytes);
        break;
    case LAP_MEANS_STACK:
        read_stack(decoder, field, bytes);
        break;
    case LAP_MEANS_ARGUMENTS:
        read_arguments(decoder, field, bytes);
        break;
    }
}

void lap_decoder_read_others(struct lap_decoder *decoder, const struct lap_format *format,
                             const struct lap_ftrace_record *record)
{
    for (size_t i = 0; i < format->other_count; i++) {
        const struct lap_format_field *field = format->others[i];

        if (LAP_LIKELY(field->meaning == LAP_MEANS_TEXT && field->size == LAP_COMM_SIZE &&
                       field->offset + LAP_COMM_SIZE <= record->size)) {
            field->value->bytes = record->data + field->offset;
            field->value->count = comm_length(field->value->bytes);
        } else {
            read_other(decoder, field, record);
        }
    }
}
