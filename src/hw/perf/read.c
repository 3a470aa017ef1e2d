/*
 * The records are scanned from first to last. The file's index of AUXTRACE records is not used,
 * because pipes have none and simpleperf's has a layout of its own.
 */
#include "hw/perf/read.h"

#include "base/macros.h"
#include "hw/perf/records.h"

#include <inttypes.h>
#include <zstd.h>

#define RELEASE_STEP (1U << 20)

struct reader {
    struct lap_perf_records records;
    struct lap_cursor file;
    struct lap_error *err;

    /* All compressed records are one zstd stream, and a record may lie across two of them. */
    ZSTD_DStream *zstd;
    LAP_VEC(uint8_t) expanded;
    uint64_t expanded_total;
};

/* A record, and the bytes after it that its header's size does not count. */
struct frame {
    struct perf_event_header header;
    struct lap_cursor body;
    const uint8_t *payload;
    uint64_t payload_size, payload_missing;
};

#define DAMAGE(reader, offset, ...)                                                                \
    lap_problem((reader)->records.problems, LAP_DAMAGE, (reader)->records.recording->path, offset, \
                __VA_ARGS__)

static void reader_free(struct reader *reader)
{
    lap_perf_records_free(&reader->records);
    ZSTD_freeDStream(reader->zstd);
    LAP_VEC_FREE(&reader->expanded);
}

static int take_frame(struct lap_cursor *cursor, struct frame *frame)
{
    *frame = (struct frame){0};
    if (!lap_cursor_copy(cursor, &frame->header, sizeof frame->header))
        return LAP_TRUNCATED;
    if (frame->header.size < sizeof frame->header)
        return LAP_BAD_DATA;
    frame->body = lap_cursor_slice(cursor, frame->header.size - sizeof frame->header);
    if (cursor->overrun)
        return LAP_TRUNCATED;

    struct lap_cursor body = frame->body;
    uint64_t size = frame->header.type == LAP_RECORD_AUXTRACE       ? lap_cursor_u64(&body)
                    : frame->header.type == LAP_RECORD_TRACING_DATA ? lap_cursor_u32(&body)
                                                                    : 0;
    frame->payload_size = LAP_MIN(size, lap_cursor_left(cursor));
    frame->payload_missing = size - frame->payload_size;
    frame->payload = lap_cursor_take(cursor, frame->payload_size);
    return 0;
}

static int add_frame(struct reader *reader, struct frame *frame, uint64_t offset)
{
    struct lap_perf_auxtrace record;

    if (frame->header.type == LAP_RECORD_TRACING_DATA)
        return lap_perf_add_formats(&reader->records,
                                    lap_cursor_over(frame->payload, frame->payload_size));
    if (frame->header.type != LAP_RECORD_AUXTRACE)
        return lap_perf_add_record(&reader->records, frame->header, frame->body, offset);
    if (!lap_cursor_copy(&frame->body, &record, offsetof(struct lap_perf_auxtrace, reserved))) {
        DAMAGE(reader, offset, "an AUXTRACE record is too short, and its trace is left out");
        return 0;
    }

    struct lap_hw_buffer buffer = {
        .data = frame->payload,
        .size = frame->payload_size,
        .missing = frame->payload_missing,
        .cpu = LAP_MAX(record.cpu, LAP_UNKNOWN),
        .tid = LAP_MAX(record.tid, LAP_UNKNOWN),
        .offset = record.offset,
        .reference = record.reference,
        .file_offset = offset,
    };
    return LAP_VEC_PUSH(&reader->records.recording->buffers, buffer) ? 0 : LAP_NO_MEMORY;
}

/* Takes the whole records out of what has been expanded so far. */
static int add_expanded(struct reader *reader, uint64_t offset)
{
    struct lap_cursor cursor = lap_cursor_over(reader->expanded.items, reader->expanded.count);
    struct frame frame;
    size_t used = 0;
    int status;

    while ((status = take_frame(&cursor, &frame)) == 0 && !frame.payload_missing) {
        if (frame.header.type == LAP_RECORD_AUXTRACE)
            frame.payload =
                lap_pool_copy(&reader->records.recording->pool, frame.payload, frame.payload_size);
        if (!frame.payload || add_frame(reader, &frame, offset) < 0)
            return LAP_NO_MEMORY;
        used = cursor.position;
    }
    reader->expanded.count -= used;
    if (used)
        memmove(reader->expanded.items, reader->expanded.items + used, reader->expanded.count);
    return status == LAP_BAD_DATA ? status : 0;
}

static int expand(struct reader *reader, struct frame *frame, uint64_t offset)
{
    uint64_t size = frame->header.type == LAP_RECORD_COMPRESSED2 ? lap_cursor_u64(&frame->body)
                                                                 : lap_cursor_left(&frame->body);
    ZSTD_inBuffer in = {lap_cursor_take(&frame->body, size), size, 0};
    ZSTD_outBuffer out;

    if (!in.src)
        return LAP_BAD_DATA;
    if (!reader->zstd && !(reader->zstd = ZSTD_createDStream()))
        return LAP_NO_MEMORY;
    do {
        if (!LAP_VEC_RESERVE(&reader->expanded, reader->expanded.count + ZSTD_DStreamOutSize()))
            return LAP_NO_MEMORY;
        out = (ZSTD_outBuffer){reader->expanded.items + reader->expanded.count,
                               ZSTD_DStreamOutSize(), 0};
        if (ZSTD_isError(ZSTD_decompressStream(reader->zstd, &out, &in)))
            return LAP_BAD_DATA;
        reader->expanded.count += out.pos;
        reader->expanded_total += out.pos;
        if (reader->expanded_total > lap_perf_expansion_limit(reader->file.size))
            return LAP_OVER_LIMIT;

        reader->records.in_scratch = true;
        int status = add_expanded(reader, offset);
        reader->records.in_scratch = false;
        if (status < 0)
            return status;
    } while (in.pos < in.size || out.pos == out.size);
    return 0;
}

/* After a fault in the compressed stream the plain records, trace included, can still be read. */
static int add_compressed(struct reader *reader, struct frame *frame, uint64_t offset)
{
    int status = reader->expanded_total == UINT64_MAX ? 0 : expand(reader, frame, offset);

    if (status == LAP_OVER_LIMIT)
        return lap_fail(reader->err, LAP_OVER_LIMIT, offset,
                        "the compressed records expand to more than %" PRIu64 " bytes",
                        lap_perf_expansion_limit(reader->file.size));
    if (status != LAP_BAD_DATA)
        return status;
    DAMAGE(reader, offset, "the compressed records are corrupt from here on, and are left out");
    reader->expanded_total = UINT64_MAX;
    reader->expanded.count = 0;
    return 0;
}

/* Returns 1 if the records ended cleanly, and 0 if they were damaged. */
static int read_records(struct reader *reader, struct lap_cursor cursor)
{
    size_t released = cursor.position;

    while (lap_cursor_left(&cursor)) {
        size_t offset = cursor.position;
        struct frame frame;
        int status = take_frame(&cursor, &frame);

        if (status < 0) {
            DAMAGE(reader, offset, "a record %s, and the rest cannot be read",
                   status == LAP_TRUNCATED ? "is cut short" : "is shorter than its header");
            return 0;
        }
        if (frame.header.type == LAP_RECORD_COMPRESSED ||
            frame.header.type == LAP_RECORD_COMPRESSED2)
            status = add_compressed(reader, &frame, offset);
        else
            status = add_frame(reader, &frame, offset);
        if (status < 0)
            return status;
        if (frame.payload_missing) {
            DAMAGE(reader, offset, "the last %" PRIu64 " bytes of this record's data are missing",
                   frame.payload_missing);
            return 0;
        }
        if (cursor.position - released > RELEASE_STEP) {
            lap_hw_recording_release(reader->records.recording, cursor.data + released,
                                     cursor.position - released);
            released = cursor.position;
        }
    }
    if (reader->expanded.count)
        DAMAGE(reader, cursor.position, "the last compressed record is cut short");
    return 1;
}

static struct lap_cursor section(const struct reader *reader, struct lap_perf_section place)
{
    struct lap_cursor file = reader->file;

    lap_cursor_seek(&file, place.offset);
    return lap_cursor_slice(&file, file.overrun ? UINT64_MAX : place.size);
}

static int read_events(struct reader *reader, const struct lap_perf_header *header)
{
    struct lap_cursor entries = section(reader, header->attrs);
    struct lap_perf_section ids;
    uint64_t ids_size = 0;

    if (entries.overrun || header->attr_size <= sizeof ids)
        return lap_fail(reader->err, LAP_BAD_DATA, offsetof(struct lap_perf_header, attrs),
                        "the list of events is cut short or malformed");
    while (lap_cursor_left(&entries) >= header->attr_size) {
        struct lap_cursor attribute = lap_cursor_slice(&entries, header->attr_size - sizeof ids);

        lap_cursor_copy(&entries, &ids, sizeof ids);

        struct lap_cursor list = section(reader, ids);
        if ((ids_size += list.size) > reader->file.size)
            return lap_fail(reader->err, LAP_BAD_DATA, header->attrs.offset,
                            "the events' lists of ids overlap");
        if (lap_perf_add_event(&reader->records, attribute, list) < 0)
            return LAP_NO_MEMORY;
    }
    return 0;
}

static int read_features(struct reader *reader, const struct lap_perf_header *header)
{
    struct lap_cursor table = reader->file;

    lap_cursor_seek(&table, header->data.offset + header->data.size);
    for (unsigned feature = 0; feature < 64; feature++) {
        struct lap_perf_section place;

        if (!(header->features[0] >> feature & 1))
            continue;
        lap_cursor_copy(&table, &place, sizeof place);

        struct lap_cursor content = section(reader, place);
        if (table.overrun || content.overrun) {
            DAMAGE(reader, reader->file.size, "the file ends inside its closing sections%s",
                   feature <= LAP_FEATURE_BUILD_ID ? ", which hold the build-ids" : "");
            return 0;
        }
        if (lap_perf_add_feature(&reader->records, feature, content, place.offset) < 0)
            return LAP_NO_MEMORY;
    }
    return 0;
}

static int read_file(struct reader *reader, const struct lap_perf_header *header)
{
    struct lap_cursor records = reader->file;
    int status = read_events(reader, header);

    if (status < 0)
        return status;
    if (!lap_cursor_seek(&records, header->data.offset))
        return lap_fail(reader->err, LAP_TRUNCATED, reader->file.size,
                        "the file ends before its first record");

    /* perf fills in the size when it ends in good order. */
    bool whole = header->data.size && header->data.size <= lap_cursor_left(&records);
    if (whole)
        records.size = records.position + header->data.size;
    status = read_records(reader, records);
    if (status > 0 && !whole)
        DAMAGE(reader, reader->file.size, "the file %s, so its build-ids are missing",
               header->data.size ? "is cut short" : "was never finished");
    return status >= 0 && whole ? read_features(reader, header) : status;
}

static int read_either_form(struct reader *reader)
{
    struct lap_cursor cursor = reader->file;
    struct lap_perf_header header = {0};

    lap_cursor_copy(&cursor, header.magic, sizeof header.magic);
    header.size = lap_cursor_u64(&cursor);
    if (memcmp(header.magic, LAP_PERF_SWAPPED_MAGIC, LAP_PERF_MAGIC_SIZE) == 0)
        return lap_fail(reader->err, LAP_UNSUPPORTED, 0, "big-endian perf.data is not read");
    if (memcmp(header.magic, LAP_PERF_MAGIC, LAP_PERF_MAGIC_SIZE) != 0)
        return lap_fail(reader->err, LAP_BAD_DATA, 0, "it does not start with a perf.data header");
    if (header.size == LAP_PERF_PIPE_HEADER_SIZE)
        return read_records(reader, cursor);

    cursor = reader->file;
    if (!lap_cursor_copy(&cursor, &header, sizeof header))
        return lap_fail(reader->err, LAP_TRUNCATED, cursor.size, "the file ends inside its header");
    return read_file(reader, &header);
}

int lap_perf_read(const uint8_t *data, size_t size, struct lap_problems *problems,
                  struct lap_hw_recording *recording, struct lap_error *err)
{
    LAP_SCOPED(reader_free)
    struct reader reader = {
        .records = {recording, problems},
        .file = lap_cursor_over(data, size),
        .err = err,
    };
    int status = read_either_form(&reader);

    if (status == LAP_NO_MEMORY)
        return lap_fail_memory(err);
    return status < 0 ? status : lap_perf_records_finish(&reader.records, err);
}
