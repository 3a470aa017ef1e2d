#include "dump/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define CTF_MAGIC 0xc1fc1fc1U

/* A full disk or a damaged file loses a packet, so packets stay small. */
enum {
    PACKET_GOAL = 64 << 10
};

void lap_stream_open(struct lap_stream *stream, int folder, const char *name, uint64_t instance,
                     int32_t pid)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);

    *stream = (struct lap_stream){
        .buffer = stream->buffer,
        .fd = fd,
        .error = fd < 0 ? errno : 0,
        .size_limit = lap_file_size_limit(),
        .packet = {.magic = CTF_MAGIC, .instance = instance, .pid = pid},
    };
}

static void write_at(struct lap_stream *stream, const void *data, size_t size, uint64_t offset)
{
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

void lap_stream_end_packet(struct lap_stream *stream)
{
    bool spilled = stream->written > stream->whole;

    if (stream->in_packet) {
        stream->packet.content_bits = 8 * (stream->written + stream->used - stream->whole);
        stream->packet.packet_bits = stream->packet.content_bits;
        if (spilled)
            write_at(stream, &stream->packet, sizeof stream->packet, stream->whole);
        else
            memcpy(stream->buffer, &stream->packet, sizeof stream->packet);
        stream->packet.sequence++;
        stream->in_packet = false;
    }
    lap_stream_spill(stream, NULL, 0);
    if (!stream->error)
        stream->whole = stream->written;
}

int lap_stream_close(struct lap_stream *stream, int folder, const char *name)
{
    if (stream->fd < 0)
        return stream->error;
    lap_stream_end_packet(stream);
    if (!stream->whole || (stream->error && ftruncate(stream->fd, (off_t)stream->whole) < 0))
        unlinkat(folder, name, 0);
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
         stream->written + stream->used - stream->whole >= PACKET_GOAL ||
         memcmp(stream->packet.comm, comm, LAP_COMM_SIZE) != 0))
        lap_stream_end_packet(stream);
    if (!stream->in_packet) {
        stream->in_packet = true;
        stream->packet.begin_ns = time_ns;
        stream->packet.tid = tid;
        memcpy(stream->packet.comm, comm, LAP_COMM_SIZE);
        stream->used = sizeof stream->packet;
    }
    stream->packet.end_ns = time_ns;
    lap_stream_uint(stream, id | time_ns << 16, 6);
}

void lap_stream_string(struct lap_stream *stream, const char *text)
{
    lap_stream_put(stream, text ? text : "", text ? strlen(text) + 1 : 1);
}

void lap_stream_bytes(struct lap_stream *stream, uint64_t length, const void *data, size_t size)
{
    lap_stream_uint(stream, length, 8);
    lap_stream_uint(stream, size, 4);
    lap_stream_put(stream, data, size);
}

void lap_stream_loss(struct lap_stream *stream, uint64_t time_ns, const char comm[LAP_COMM_SIZE],
                     const struct lap_dump_loss *loss)
{
    lap_stream_event(stream, LAP_OWN_LOST, time_ns, loss->tid, comm);
    lap_stream_string(stream, loss->what);
    lap_stream_uint(stream, loss->count, 8);
    lap_stream_string(stream, loss->reason);
}
