#include "ctf/metadata.h"

#include "base/cursor.h"
#include "base/scope.h"

#define PACKET_MAGIC 0x75d11d57U

enum {
    UUID_AND_CHECKSUM = 20,
    VERSION_2_RESERVED = 3,
};

static bool is_packetised(const uint8_t *data, size_t size, bool *big_endian)
{
    struct lap_cursor cursor = lap_cursor_over(data, size);
    uint32_t magic = lap_cursor_u32(&cursor);

    *big_endian = magic == __builtin_bswap32(PACKET_MAGIC);
    return magic == PACKET_MAGIC || *big_endian;
}

/* Without what editors put in front: a byte order mark. */
static struct lap_text significant(struct lap_text text)
{
    if (text.size >= 3 && memcmp(text.start, "\xef\xbb\xbf", 3) == 0)
        text = (struct lap_text){text.start + 3, text.size - 3};
    return text;
}

static int first_character(struct lap_text text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!strchr(" \t\r\n", text.start[i]))
            return text.start[i];
    return 0;
}

/* Leaves the cursor at the text. Returns what is wrong with the header, or NULL. */
static const char *read_packet_header(struct lap_cursor *cursor, size_t *text, size_t *padding)
{
    size_t start = cursor->position;
    uint32_t magic = lap_cursor_u32(cursor);

    lap_cursor_skip(cursor, UUID_AND_CHECKSUM);
    size_t content = lap_cursor_u32(cursor) / 8, packet = lap_cursor_u32(cursor) / 8;
    uint16_t compression_and_encryption = lap_cursor_u16(cursor);
    lap_cursor_skip(cursor, 1);
    uint8_t major = lap_cursor_u8(cursor);
    lap_cursor_skip(cursor, 1);
    if (major == 2)
        lap_cursor_skip(cursor, VERSION_2_RESERVED + sizeof(uint32_t));

    size_t header = cursor->position - start;
    if (cursor->overrun)
        return "a metadata packet's header is cut";
    if (magic != PACKET_MAGIC)
        return "a metadata packet has the wrong magic number";
    if (compression_and_encryption)
        return "a metadata packet is compressed or encrypted";
    if (content < header || content > packet)
        return "a metadata packet's sizes contradict each other";
    *text = content - header;
    *padding = packet - content;
    return NULL;
}

/* Gathers the text of all packets up to the first fault. Returns its size. */
static size_t join_packets(struct lap_cursor cursor, char *text, struct ctf_faults *faults)
{
    size_t used = 0;

    /* Too few bytes for a magic number are no packet: editors end a file with a newline. */
    while (lap_cursor_left(&cursor) >= sizeof(uint32_t)) {
        size_t start = cursor.position, size = 0, padding = 0;
        const char *fault = read_packet_header(&cursor, &size, &padding);

        if (size > lap_cursor_left(&cursor)) {
            size = lap_cursor_left(&cursor);
            fault = "a metadata packet is cut";
        }
        lap_cursor_copy(&cursor, text + used, size);
        used += size;
        if (fault) {
            struct lap_error error;

            lap_error_set(&error, LAP_BAD_DATA, start, "%s", fault);
            lap_ctf_skipped(faults, &error);
            break;
        }
        lap_cursor_skip(&cursor, padding);
    }
    return used;
}

static int parse_text(struct lap_text text, struct ctf_metadata *out, struct ctf_faults *faults,
                      struct lap_error *err)
{
    text = significant(text);

    int first = first_character(text);
    if (!first)
        return lap_fail(err, LAP_TRUNCATED, LAP_NO_OFFSET, "the metadata is empty");
    if (first == CTF_RECORD_SEPARATOR || first == '{')
        return lap_ctf2_parse(text, out, faults, err);
    return lap_tsdl_parse(text, out, faults, err);
}

int lap_ctf_metadata_parse(const uint8_t *data, size_t size, struct ctf_reporter reporter,
                           struct ctf_metadata *out, struct lap_error *err)
{
    struct lap_text text = {(const char *)data, size};
    struct lap_cursor cursor = lap_cursor_over(data, size);
    struct ctf_faults faults = {0};
    LAP_AUTO_FREE char *joined = NULL;

    if (size > CTF_MAX_METADATA)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET, "the metadata is over 64 MiB");
    if (is_packetised(data, size, &cursor.big_endian)) {
        joined = malloc(size);
        if (!joined)
            return lap_fail_memory(err);
        text = (struct lap_text){joined, join_packets(cursor, joined, &faults)};
    }

    int status = parse_text(text, out, &faults, err);
    if (!faults.count)
        return status;
    if (status < 0 || !out->event_count) {
        /* The first fault is the cause of whatever followed. */
        if (err)
            *err = faults.first;
        return faults.first.status;
    }
    lap_problem(reporter.problems, LAP_DAMAGE, reporter.path, faults.first.offset, "%s",
                faults.first.message);
    if (faults.count > 1)
        lap_problem(reporter.problems, LAP_DAMAGE, reporter.path, LAP_NO_OFFSET,
                    "%zu more parts of the metadata could not be read", faults.count - 1);
    return 0;
}
