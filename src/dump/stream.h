/*
 * The files of a dump, and the steps that write them. A file's first failure is kept, and later
 * output is dropped. CTF readers refuse a trace that ends inside a packet, so a file that failed is
 * cut back to its last whole one, or removed.
 */
#ifndef LAP_DUMP_STREAM_H
#define LAP_DUMP_STREAM_H

#include "dump/state.h"
#include "format/stream.h"

enum {
    LAP_STREAM_BUFFER = 256 << 10,
    LAP_PACKET_GOAL =
        64 << 10, /* A full disk or a damaged file loses a packet, so they stay small. */
};

struct lap_stream {
    unsigned char *buffer; /* LAP_STREAM_BUFFER bytes, from the caller. */
    size_t used;
    int fd, error;
    /* If it is set, it stands in for the file. */
    void (*store)(struct lap_stream *stream, const void *data, size_t size, uint64_t offset);
    uint64_t written, whole, whole_packets, size_limit;

    bool batched; /* Packets go out several at a time, and only the end of the file is `whole`. */
    bool in_packet;
    uint64_t packet_start;
    struct lap_dump_packet packet;
};

/* Creates the file, or goes on at its end. */
void lap_stream_open(struct lap_stream *stream, int folder, const char *name, uint64_t instance,
                     int32_t pid);

/* Ends the packet, and returns the errno of a failure. The file is then whole, and may go on. */
int lap_stream_recover(struct lap_stream *stream);

/* Returns 0 or an errno. With `durable`, the file starts on its way to the disk. */
int lap_stream_close(struct lap_stream *stream, bool durable);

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

static inline uint64_t lap_stream_position(const struct lap_stream *stream)
{
    return stream->written + stream->used;
}

/* While `used` is no more than this, a small event may be put straight into the buffer. */
static inline size_t lap_stream_packet_room(const struct lap_stream *stream)
{
    uint64_t end = LAP_MAX(stream->packet_start + LAP_PACKET_GOAL, stream->written);

    return LAP_MIN(end - stream->written, LAP_STREAM_BUFFER - LAP_PACKET_GOAL / 2);
}

/* Replaces bytes that one call has put. */
void lap_stream_patch(struct lap_stream *stream, uint64_t position, const void *data, size_t size);

/* Starts an event, and a packet if it needs one. Times must not fall. */
void lap_stream_event(struct lap_stream *stream, uint16_t id, uint64_t time_ns, int32_t tid,
                      const char comm[LAP_COMM_SIZE]);

/* A whole event, from a struct lap_own_NAME. */
void lap_stream_own(struct lap_stream *stream, enum lap_own id, const void *values,
                    uint64_t time_ns, const char comm[LAP_COMM_SIZE]);

/* What is so far in the file stays, even if a later write fails. */
void lap_stream_end_packet(struct lap_stream *stream);

/* metadata.c. The list of streams is appended last, so that a reader can miss one. */
void lap_metadata_write(const struct lap_dump *dump, struct lap_stream *stream);
void lap_metadata_list_streams(const struct lap_dump *dump, struct lap_stream *stream);

/* process.c. The head is the process, its causes and modules. */
void lap_process_write_head(struct lap_dump *dump, struct lap_stream *stream);
void lap_process_write_threads(struct lap_dump *dump, struct lap_stream *stream);
void lap_process_write_losses(struct lap_dump *dump, struct lap_stream *stream);

/* Adds an event to the `process` stream. The last arguments initialise a struct lap_own_NAME. */
#define LAP_DUMP_OWN(dump, stream, ID, name, ...)                                                  \
    lap_process_put(dump, stream, LAP_OWN_##ID, &(struct lap_own_##name){__VA_ARGS__})
void lap_process_put(const struct lap_dump *dump, struct lap_stream *stream, enum lap_own id,
                     const void *values);

/* regions.c. What is near a thread is its TLS, and the memory that its pointers lead to. */
void lap_regions_write_stack(struct lap_dump *dump, struct lap_stream *stream,
                             const struct lap_dump_thread *thread, uint64_t limit);
void lap_regions_write_near(struct lap_dump *dump, struct lap_stream *stream,
                            const struct lap_dump_thread *thread);
void lap_regions_write_contents(struct lap_dump *dump, struct lap_stream *stream);
void lap_regions_write_globals(struct lap_dump *dump, struct lap_stream *stream);

/* events.c. From chunk `first` on. Returns how many it wrote before a failure or the deadline. */
size_t lap_events_write(struct lap_dump *dump, const struct lap_history *history, size_t first,
                        struct lap_stream *stream);

/* junction.c. Returns 0 or an errno. */
int lap_junction_write(const struct lap_dump *dump, struct lap_stream *stream, int folder);

/* rounds.c. A round returns whether any file grew. Finishing counts what is missing as lost. */
void lap_rounds_first(struct lap_dump *dump, struct lap_stream *stream, int folder);
bool lap_rounds_next(struct lap_dump *dump, struct lap_stream *stream, int folder);
void lap_rounds_finish(struct lap_dump *dump);

/* Says from when on each ring that has wrapped is complete in the dump. */
void lap_rounds_write_beginnings(const struct lap_dump *dump, struct lap_stream *process);

#endif
