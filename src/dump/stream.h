/*
 * The files of a dump. The first failure is kept and later output is dropped; closing then cuts the
 * file back to its last whole packet, because CTF readers refuse a trace that ends inside one.
 */
#ifndef LAP_DUMP_STREAM_H
#define LAP_DUMP_STREAM_H

#include "base/macros.h"
#include "dump/state.h"

/* The metadata's first lines, by which the quota knows a dump. */
#define LAP_METADATA_SIGNATURE "/* CTF 1.8 */\n/* A lastlap dump. */\n"
#define LAP_EXTRAS "lastlap_extra"

/* Event ids in the dump. */
enum {
    LAP_OWN_PROCESS,
    LAP_OWN_CAUSE,
    LAP_OWN_MODULE,
    LAP_OWN_THREAD,
    LAP_OWN_REGISTERS,
    LAP_OWN_STACK,
    LAP_OWN_LOST,
    LAP_FIRST_CLASS = 16,
};

enum {
    LAP_STREAM_BUFFER = 256 << 10
};

struct lap_stream {
    unsigned char *buffer; /* LAP_STREAM_BUFFER bytes, from the caller. */
    size_t used;
    int fd, error;
    uint64_t written, whole, size_limit;

    bool in_packet;
    struct __attribute__((packed)) {
        uint32_t magic, stream_id;
        uint64_t instance;
        uint64_t begin_ns, end_ns, content_bits, packet_bits, sequence, discarded;
        int32_t pid, tid;
        char comm[LAP_COMM_SIZE];
    } packet;
};

void lap_stream_open(struct lap_stream *stream, int folder, const char *name, uint64_t instance,
                     int32_t pid);

/* Returns 0 or an errno. An empty file is removed. */
int lap_stream_close(struct lap_stream *stream, int folder, const char *name);

void lap_stream_spill(struct lap_stream *stream, const void *data, size_t size);

static inline void lap_stream_put(struct lap_stream *stream, const void *data, size_t size)
{
    if (LAP_UNLIKELY(size > LAP_STREAM_BUFFER - stream->used)) {
        lap_stream_spill(stream, data, size);
    } else if (size) {
        memcpy(stream->buffer + stream->used, data, size);
        stream->used += size;
    }
}

static inline void lap_stream_uint(struct lap_stream *stream, uint64_t value, size_t width)
{
    /* All eight bytes, which is one store whatever the width. */
    if (LAP_UNLIKELY(sizeof value > LAP_STREAM_BUFFER - stream->used))
        lap_stream_spill(stream, NULL, 0);
    memcpy(stream->buffer + stream->used, &value, sizeof value);
    stream->used += width;
}

/* With its NUL. NULL is empty. */
void lap_stream_string(struct lap_stream *stream, const char *text);

/* A struct lastlap_bytes. */
void lap_stream_bytes(struct lap_stream *stream, uint64_t length, const void *data, size_t size);

/* Starts an event, and a packet if it needs one. Times must not fall. */
void lap_stream_event(struct lap_stream *stream, uint16_t id, uint64_t time_ns, int32_t tid,
                      const char comm[LAP_COMM_SIZE]);

void lap_stream_loss(struct lap_stream *stream, uint64_t time_ns, const char comm[LAP_COMM_SIZE],
                     const struct lap_dump_loss *loss);

/* What is so far in the file stays, even if a later write fails. */
void lap_stream_end_packet(struct lap_stream *stream);

/* The three kinds of file. */
void lap_metadata_write(const struct lap_dump *dump, struct lap_stream *stream);
void lap_process_write(struct lap_dump *dump, struct lap_stream *stream);
void lap_events_write(struct lap_dump *dump, const struct lap_history *history,
                      struct lap_stream *stream);

#endif
