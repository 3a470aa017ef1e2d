#include "views/export/protobuf.h"

enum {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_LENGTH = 2,
    MAX_VARINT = 10,
};

static char *encode(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

static void put_pair(struct lap_out *out, unsigned key, uint64_t value)
{
    lap_out_advance(out, encode(encode(lap_out_room(out, 2 * MAX_VARINT), key), value));
}

void lap_protobuf_uint(struct lap_out *out, unsigned field, uint64_t value)
{
    put_pair(out, field << 3 | WIRE_VARINT, value);
}

void lap_protobuf_fixed64(struct lap_out *out, unsigned field, uint64_t value)
{
    lap_out_advance(out, encode(lap_out_room(out, MAX_VARINT), field << 3 | WIRE_64_BITS));
    lap_out_bytes(out, &value, sizeof value);
}

void lap_protobuf_double(struct lap_out *out, unsigned field, double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof bits);
    lap_protobuf_fixed64(out, field, bits);
}

void lap_protobuf_text(struct lap_out *out, unsigned field, const char *text, size_t size)
{
    size_t start = lap_protobuf_begin(out, field);

    lap_out_text(out, text, size);
    lap_protobuf_end(out, start);
}

void lap_protobuf_string(struct lap_out *out, unsigned field, const char *text)
{
    lap_protobuf_text(out, field, text, strlen(text));
}

/* Leaves one byte for the length, which is enough for most; the rest are moved up at their end. */
size_t lap_protobuf_begin(struct lap_out *out, unsigned field)
{
    put_pair(out, field << 3 | WIRE_LENGTH, 0);
    return out->used;
}

void lap_protobuf_end(struct lap_out *out, size_t start)
{
    char length[MAX_VARINT];

    if (!out->error && out->used - start < 0x80) {
        out->data[start - 1] = (char)(out->used - start);
        return;
    }
    lap_out_room(out, MAX_VARINT);
    if (out->error)
        return;

    size_t size = out->used - start, width = (size_t)(encode(length, size) - length);
    if (width > 1)
        memmove(out->data + start + width - 1, out->data + start, size);
    memcpy(out->data + start - 1, length, width);
    out->used += width - 1;
}
