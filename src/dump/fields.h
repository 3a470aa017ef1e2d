/* Each kind of field: how it is taken from a ring's record, and how it is put in a dump. */
#ifndef LAP_DUMP_FIELDS_H
#define LAP_DUMP_FIELDS_H

#include "arena/schema.h"
#include "base/cursor.h"
#include "dump/stream.h"

struct lap_step_field {
    uint8_t type; /* A rule turns a pointer into LAP_FIELD_REF_ here. */
    bool cut;
    uint16_t flags;
    uint32_t checksum;
    uint64_t bits, length;
    const unsigned char *data; /* A string, bytes, a head or frames. */
    size_t size;
    const unsigned char *pieces; /* Of a reference with LAP_PIECES_, which has at least one. */
    size_t piece_count;
};

enum {
    LAP_PIECE_SIZE = sizeof(uint64_t) + sizeof(uint32_t)
};

/* Whether a record holds it just as a dump does. */
static inline bool lap_field_is_plain(int type)
{
    return type != LAP_FIELD_BOOL_ && type != LAP_FIELD_NULLS_ &&
           lap_stored_types[lap_field_kinds[type].stored].size;
}

/* Whether its first field is no field of the dump's, and says which of the others are null. */
static inline bool lap_schema_has_nulls(const struct lap_schema *schema)
{
    return schema->count && schema->fields[0].type == LAP_FIELD_NULLS_;
}

static inline bool lap_field_is_ref(int type)
{
    return lap_field_kinds[type].stored == LAP_STORED_REFERENCE;
}

static inline void lap_field_take_pieces(struct lap_cursor *body, struct lap_step_field *field)
{
    field->flags |= LAP_PIECES_;
    field->piece_count = lap_cursor_u16(body);
    field->pieces = lap_cursor_take(body, field->piece_count * LAP_PIECE_SIZE);

    struct lap_cursor list = lap_cursor_over(field->pieces, field->piece_count * LAP_PIECE_SIZE);
    uint64_t total = 0;
    while (field->pieces && lap_cursor_skip(&list, sizeof(uint64_t)))
        total += lap_cursor_u32(&list);
    body->overrun |= field->piece_count == 0 || total > field->length;
}

/* Copies of a constant size, which need no call. */
static inline uint64_t lap_field_take_number(struct lap_cursor *body, int type)
{
    switch (lap_width_(type)) {
    case 1:
        return lap_cursor_u8(body);
    case 2:
        return lap_cursor_u16(body);
    case 4:
        return lap_cursor_u32(body);
    default:
        return lap_cursor_u64(body);
    }
}

/* The inverse of lap_store_(), for a field whose type is set. */
static inline void lap_field_take(struct lap_cursor *body, struct lap_step_field *field)
{
    uint64_t packed;

    switch (field->type) {
    case LAP_FIELD_STR_:
    case LAP_FIELD_BACKTRACE_:
        packed = lap_cursor_u16(body);
        field->cut = packed & LAP_CUT_;
        field->size = (packed & ~LAP_CUT_) * (field->type == LAP_FIELD_STR_ ? 1 : 8);
        break;
    case LAP_FIELD_BYTES_:
        packed = lap_cursor_u64(body);
        field->length = packed >> 16;
        field->size = packed & 0xffff;
        break;
    case LAP_FIELD_REF_:
        field->bits = lap_cursor_u64(body);
        packed = lap_cursor_u64(body);
        field->length = packed >> 16;
        field->flags = packed & (LAP_FRESH | LAP_KEEP_HEAD | LAP_CHECK | LAP_ETHERNET |
                                 LAP_TEXTUAL_ | LAP_REF_WITHHELD);
        field->checksum = packed & LAP_CHECK ? lap_cursor_u32(body) : 0;
        if (packed & LAP_PIECES_)
            lap_field_take_pieces(body, field);
        field->size = lap_head_size_(field->bits, field->length, packed & 0xffff);
        break;
    case LAP_FIELD_REF_STR_:
        *field = (struct lap_step_field){
            .type = field->type, .flags = LAP_REF_IS_STRING, .bits = lap_cursor_u64(body)};
        return;
    default:
        field->bits = lap_field_take_number(body, field->type);
        return;
    }
    field->data = lap_cursor_take(body, field->size);
}

/* A NUL would end a CTF string, so it becomes the symbol for one, U+2400. */
static inline void lap_field_put_text(struct lap_stream *stream, const unsigned char *text,
                                      size_t size)
{
    static const char symbol[] = "\xe2\x90\x80";

    for (size_t done = 0; done < size; done++) {
        size_t length = strnlen((const char *)text + done, size - done);

        lap_stream_put(stream, text + done, length);
        done += length;
        if (done < size)
            lap_stream_put(stream, symbol, sizeof symbol - 1);
    }
}

/* Any but a reference, which events.c puts with its memory. */
static inline void lap_field_put(struct lap_stream *stream, const struct lap_step_field *field)
{
    switch (field->type) {
    case LAP_FIELD_STR_:
        lap_field_put_text(stream, field->data, field->size);
        lap_stream_string(stream, field->cut ? LAP_CUT_MARK : "");
        break;
    case LAP_FIELD_BYTES_:
        lap_stream_uint(stream, field->length, 8);
        lap_stream_uint(stream, field->size, 4);
        lap_stream_put(stream, field->data, field->size);
        break;
    case LAP_FIELD_BACKTRACE_:
        lap_stream_uint(stream, field->cut, 1);
        lap_stream_uint(stream, field->size / 8, 2);
        lap_stream_put(stream, field->data, field->size);
        break;
    case LAP_FIELD_CALLER_:
        lap_stream_uint(stream, false, 1);
        lap_stream_uint(stream, 1, 2);
        lap_stream_uint(stream, field->bits, 8);
        break;
    case LAP_FIELD_BOOL_:
        lap_stream_uint(stream, field->bits != 0, 1);
        break;
    case LAP_FIELD_NULLS_: /* Only damage puts one after the first field. */
        lap_stream_uint(stream, 0, 1);
        break;
    default:
        lap_stream_uint(stream, field->bits, lap_width_(field->type));
    }
}

/* A reference is one piece of memory, unless it has LAP_PIECES_. */
static inline size_t lap_field_piece_count(const struct lap_step_field *field)
{
    return field->flags & LAP_PIECES_ ? field->piece_count : 1;
}

/* One piece, as a reference of its own. The field's head is shared out among them in order. */
static inline struct lap_ref lap_field_piece(const struct lap_dump *dump,
                                             const struct lap_step_field *field, size_t index)
{
    struct lap_ref ref = {field->bits, field->length, .checksum = field->checksum,
                          .flags = (uint8_t)field->flags};

    if (field->flags & LAP_PIECES_) {
        struct lap_cursor piece =
            lap_cursor_over(field->pieces + index * LAP_PIECE_SIZE, LAP_PIECE_SIZE);

        ref.address = lap_cursor_u64(&piece);
        ref.length = lap_cursor_u32(&piece);
    }
    ref.address &= ~dump->tag_bits;
    return ref;
}

#endif
