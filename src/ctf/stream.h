/*
 * One stream file as a source. stream.c reads its events, and stream_packets.c walks its packets.
 */
#ifndef LAP_CTF_STREAM_H
#define LAP_CTF_STREAM_H

#include "base/out.h"
#include "ctf/packet.h"

/* A stream's counters at the end of some packet. */
struct ctf_counters {
    bool known;
    uint64_t sequence, discarded;
};

struct ctf_stream_file {
    struct ctf_trace *trace;
    struct lap_ctf_file file;
    struct ctf_counters before; /* Where a stream goes on from another file, that one's last. */
};

/* The file outlives the source. */
int lap_ctf_stream_open(const struct ctf_stream_file *file, size_t window_size,
                        struct lap_problems *problems, struct lap_source **out,
                        struct lap_error *err);

/* The rest is for the two files themselves. */
struct ctf_stream {
    struct lap_source source;

    /* In the packet, as in a ctf_machine. Nothing is left of it once position reaches end. */
    uintptr_t origin;
    uint64_t position, available, end;
    uint64_t clock;
    struct ctf_values values;
    struct lap_event event;
    const struct ctf_short_header *short_header;
    const struct ctf_timing *timing;
    unsigned identified; /* The identity_parts of the last event, which hide the packet's. */

    struct ctf_trace *trace;
    struct lap_problems *problems;
    struct ctf_window window;
    struct ctf_packet packet;
    uint64_t next_packet;
    uint64_t padding;    /* Where that of the last packet starts in the file. */
    uint64_t usual_size; /* Of the last packet. */
    bool is_cut;         /* Its content goes on past `end`, and that has been reported. */
    bool after_damage;   /* So a gap in the packets' numbers is no news. */
    bool warned_of_time, warned_of_uuid;
    unsigned damage_count;

    struct ctf_counters counters;
    uint64_t lost_packets, lost_events; /* Yet to be shown. */
    uint64_t first_event;               /* The position to go on from once they are. */
    struct lap_field loss_fields[3];

    struct lap_out message;
    char comm[64];
};

/* Reports damage at an offset in the file. */
void lap_ctf_stream_damage(struct ctf_stream *stream, uint64_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Goes to the next packet that can be read: 1, or 0 at the end, or a lap_status. */
int lap_ctf_stream_next_packet(struct ctf_stream *stream, struct lap_error *err);

#endif
