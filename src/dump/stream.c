#include "dump/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    BLOCK = 64 << 10,
    LARGE_FILE = 32 << 20,
};

void lap_stream_open(struct lap_stream *stream, int folder, const char *name, uint64_t instance,
                     int32_t pid)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    uint64_t end = fd < 0 ? 0 : (uint64_t)lseek(fd, 0, SEEK_END);

    *stream = (struct lap_stream){
        .buffer = stream->buffer,
        .fd = fd,
        .error = fd < 0 ? errno : 0,
        .written = end,
        .whole = end,
        .size_limit = lap_file_size_limit(),
        .packet = {.magic = LAP_CTF_MAGIC, .instance = instance, .pid = pid},
    };
}

static void write_at(struct lap_stream *stream, const void *data, size_t size, uint64_t offset)
{
    if (stream->store) {
        if (size && !stream->error)
            stream->store(stream, data, size, offset);
        return;
    }
    if (!stream->error && offset + size > stream->size_limit)
        stream->error = EFBIG;
    for (size_t done = 0; done < size && !stream->error;) {
        ssize_t written =
            pwrite(stream->fd, (const char *)data + done, size - done, (off_t)(offset + done));

        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            stream->error = written ? errno : ENOSPC;
    }
}

void lap_stream_spill(struct lap_stream *stream, const void *data, size_t size)
{
    write_at(stream, stream->buffer, stream->used, stream->written);
    write_at(stream, data, size, stream->written + stream->used);
    stream->written += stream->used + size;
    stream->used = 0;
}

void lap_stream_patch(struct lap_stream *stream, uint64_t position, const void *data, size_t size)
{
    if (position >= stream->written)
        memcpy(stream->buffer + (position - stream->written), data, size);
    else
        write_at(stream, data, size, position);
}

static void close_packet(struct lap_stream *stream)
{
    if (!stream->in_packet)
        return;
    stream->packet.content_bits = 8 * (lap_stream_position(stream) - stream->packet_start);
    stream->packet.packet_bits = stream->packet.content_bits;
    lap_stream_patch(stream, stream->packet_start, &stream->packet, sizeof stream->packet);
    stream->packet.sequence++;
    stream->in_packet = false;
}

void lap_stream_end_packet(struct lap_stream *stream)
{
    close_packet(stream);
    lap_stream_spill(stream, NULL, 0);
    if (!stream->error) {
        stream->whole = stream->written;
        stream->whole_packets = stream->packet.sequence;
    }
}

/* Writes of whole, aligned blocks cost the page cache a third less. */
static void write_blocks(struct lap_stream *stream)
{
    size_t rest = lap_stream_position(stream) % BLOCK;

    if (stream->used < 2 * (size_t)BLOCK)
        return;
    write_at(stream, stream->buffer, stream->used - rest, stream->written);
    memmove(stream->buffer, stream->buffer + stream->used - rest, rest);
    stream->written += stream->used - rest;
    stream->used = rest;
}

int lap_stream_recover(struct lap_stream *stream)
{
    lap_stream_end_packet(stream);

    int error = stream->error;
    if (error && stream->fd >= 0 && ftruncate(stream->fd, (off_t)stream->whole) == 0) {
        stream->written = stream->whole;
        stream->packet.sequence = stream->whole_packets;
        stream->error = 0;
    }
    return error;
}

int lap_stream_close(struct lap_stream *stream, bool durable)
{
    if (stream->fd < 0)
        return stream->error;
    lap_stream_end_packet(stream);
    /* Small files all wait together, at the end. A large one waits now, within the deadline. */
    if (durable && !stream->error)
        sync_file_range(stream->fd, 0, 0,
                        SYNC_FILE_RANGE_WRITE |
                            (stream->whole > LARGE_FILE ? SYNC_FILE_RANGE_WAIT_AFTER : 0));
    close(stream->fd);
    return stream->error;
}

void lap_stream_event(struct lap_stream *stream, uint16_t id, uint64_t time_ns, int32_t tid,
                      const char comm[LAP_COMM_SIZE])
{
    /* CTF readers take a packet that ends at time 0 for one that was never finished. */
    time_ns += !time_ns;
    if (stream->in_packet &&
        (stream->packet.tid != tid || time_ns - stream->packet.end_ns > UINT32_MAX ||
         lap_stream_position(stream) - stream->packet_start >= LAP_PACKET_GOAL ||
         memcmp(stream->packet.comm, comm, LAP_COMM_SIZE) != 0))
        close_packet(stream);
    if (!stream->in_packet) {
        if (stream->batched)
            write_blocks(stream);
        else
            lap_stream_end_packet(stream);
        stream->packet_start = lap_stream_position(stream);
        stream->in_packet = true;
        stream->packet.begin_ns = time_ns;
        stream->packet.tid = tid;
        memmove(stream->packet.comm, comm, LAP_COMM_SIZE);
        lap_stream_put(stream, &stream->packet, sizeof stream->packet);
    }
    stream->packet.end_ns = time_ns;
    lap_stream_uint(stream, id | time_ns << 16, sizeof(struct lap_dump_event_header));
}

void lap_stream_string(struct lap_stream *stream, const char *text)
{
    lap_stream_put(stream, text ? text : "", text ? strlen(text) + 1 : 1);
}

static void put_bytes(void *stream, const void *data, size_t size)
{
    lap_stream_put(stream, data, size);
}

void lap_stream_own(struct lap_stream *stream, enum lap_own id, const void *values,
                    uint64_t time_ns, const char comm[LAP_COMM_SIZE])
{
    lap_stream_event(stream, id, time_ns, *(const int32_t *)values, comm);
    lap_own_encode(id, values, put_bytes, stream);
}
