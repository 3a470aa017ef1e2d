#include "remote/packet.h"

#define ESCAPE '}'
#define ESCAPE_BIT 0x20
#define CONTROL_C 3

/* -1 if it is none. */
static int hex_digit(uint8_t c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static int hex_byte(uint8_t high, uint8_t low)
{
    return hex_digit(high) < 0 || hex_digit(low) < 0 ? -1 : hex_digit(high) << 4 | hex_digit(low);
}

static enum lap_packet_event feed_between(uint8_t byte)
{
    if (byte == '+')
        return LAP_PACKET_NOTHING;
    if (byte == '-')
        return LAP_PACKET_REPEAT;
    return byte == CONTROL_C ? LAP_PACKET_INTERRUPT : LAP_PACKET_NOISE;
}

static void feed_payload(struct lap_packet_reader *reader, uint8_t byte)
{
    bool escaped = reader->state == LAP_PACKET_ESCAPE;

    if (byte == '#') {
        reader->state = LAP_PACKET_CHECKSUM;
        return;
    }
    reader->sum += byte;
    reader->state = byte == ESCAPE && !escaped ? LAP_PACKET_ESCAPE : LAP_PACKET_PAYLOAD;
    if (reader->state == LAP_PACKET_PAYLOAD && reader->size <= LAP_PACKET_MAX)
        reader->payload[reader->size++] = (char)(escaped ? byte ^ ESCAPE_BIT : byte);
}

static enum lap_packet_event finish(struct lap_packet_reader *reader, uint8_t last_digit)
{
    reader->state = LAP_PACKET_BETWEEN;
    if (hex_byte(reader->first_digit, last_digit) != reader->sum)
        return LAP_PACKET_CORRUPT;
    if (reader->size > LAP_PACKET_MAX)
        return LAP_PACKET_TOO_LONG;
    reader->payload[reader->size] = '\0';
    return LAP_PACKET_READY;
}

enum lap_packet_event lap_packet_feed(struct lap_packet_reader *reader, uint8_t byte)
{
    /* Inside a packet it is always escaped, so the one before was cut short. */
    if (byte == '$') {
        reader->state = LAP_PACKET_PAYLOAD;
        reader->size = reader->sum = 0;
        return LAP_PACKET_NOTHING;
    }
    switch (reader->state) {
    case LAP_PACKET_BETWEEN:
        return feed_between(byte);
    case LAP_PACKET_PAYLOAD:
    case LAP_PACKET_ESCAPE:
        feed_payload(reader, byte);
        break;
    case LAP_PACKET_CHECKSUM:
        reader->first_digit = byte;
        reader->state = LAP_PACKET_CHECKSUM_END;
        break;
    case LAP_PACKET_CHECKSUM_END:
        return finish(reader, byte);
    }
    return LAP_PACKET_NOTHING;
}

void lap_packet_write(struct lap_out *wire, const void *payload, size_t size)
{
    const uint8_t *bytes = payload;
    uint8_t sum = 0;

    lap_out_char(wire, '$');
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = bytes[i];

        /* In a reply, '*' would repeat the byte before it. */
        if (byte == '$' || byte == '#' || byte == ESCAPE || byte == '*') {
            lap_out_char(wire, ESCAPE);
            sum += ESCAPE;
            byte ^= ESCAPE_BIT;
        }
        lap_out_char(wire, (char)byte);
        sum += byte;
    }
    lap_out_char(wire, '#');
    lap_out_hex(wire, &sum, 1);
}

bool lap_packet_take(struct lap_cursor *arguments, const char *text)
{
    size_t size = strlen(text);

    return size <= lap_cursor_left(arguments) &&
           memcmp(arguments->data + arguments->position, text, size) == 0 &&
           lap_cursor_skip(arguments, size);
}

bool lap_packet_take_number(struct lap_cursor *arguments, uint64_t *out)
{
    size_t start = arguments->position;

    for (*out = 0; lap_cursor_left(arguments); arguments->position++) {
        int digit = hex_digit(arguments->data[arguments->position]);

        if (digit < 0)
            break;
        if (*out >> 60)
            return false;
        *out = *out << 4 | (unsigned)digit;
    }
    return arguments->position > start;
}

bool lap_packet_take_bytes(struct lap_cursor *arguments, uint8_t *out, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        uint8_t high = lap_cursor_u8(arguments);
        int byte = hex_byte(high, lap_cursor_u8(arguments));

        if (byte < 0)
            return false;
        out[i] = (uint8_t)byte;
    }
    return true;
}

bool lap_packet_take_range(struct lap_cursor *arguments, uint64_t *start, uint64_t *length)
{
    return lap_packet_take_number(arguments, start) && lap_packet_take(arguments, ",") &&
           lap_packet_take_number(arguments, length);
}

static bool take_id(struct lap_cursor *arguments, int32_t *out)
{
    uint64_t id;

    *out = LAP_ALL_THREADS;
    if (lap_packet_take(arguments, "-1"))
        return true;
    if (!lap_packet_take_number(arguments, &id) || id > INT32_MAX)
        return false;
    *out = (int32_t)id;
    return true;
}

bool lap_packet_take_thread(struct lap_cursor *arguments, int32_t *out)
{
    if (!lap_packet_take(arguments, "p"))
        return take_id(arguments, out);
    if (!take_id(arguments, out))
        return false;
    *out = LAP_ALL_THREADS;
    return !lap_packet_take(arguments, ".") || take_id(arguments, out);
}
