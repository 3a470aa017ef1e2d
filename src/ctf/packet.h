/*
 * A packet's header and context: decoding them, checking them, and finding the next after damage.
 */
#ifndef LAP_CTF_PACKET_H
#define LAP_CTF_PACKET_H

#include "ctf/decode.h"
#include "ctf/trace.h"
#include "ctf/window.h"

/* Zeroed before the first read, and reused for the next. */
struct ctf_packet {
    uint64_t offset;
    const struct ctf_stream_class *class;
    uint64_t header_bits, content_bits;
    uint64_t size;   /* In bytes, as it claims; the file may end before. */
    bool has_size;   /* Else it takes the rest of the file. */
    bool is_foreign; /* Its UUID is not the metadata's. */
    unsigned roles;  /* Which of these it has. */
    uint64_t clock, stream_id, sequence, discarded;
    uint64_t sequence_mask, discarded_mask;
    struct lap_field *header, *context;

    /* The fields point into a copy of their bytes, since the window moves on. */
    uint8_t *bytes;
    size_t capacity;
    struct ctf_values values;
};

/*
 * Reads the packet at an offset before the file's end; packet->clock is the stream's so far. Gives
 * LAP_BAD_DATA if there is none, and then the fields are lost but the clock is kept.
 */
int lap_ctf_packet_read(struct ctf_packet *packet, const struct ctf_trace *trace,
                        const struct ctf_window *window, uint64_t offset, struct lap_error *err);
void lap_ctf_packet_free(struct ctf_packet *packet);

/* Moves *offset on to the first sound packet from there, or to the file's end. */
int lap_ctf_packet_find(const struct ctf_trace *trace, struct ctf_window *window, uint64_t *offset,
                        struct lap_error *err);

/* 1 if the file ends at that offset, or may have a packet there, whole or cut; else 0. */
int lap_ctf_packet_may_start(const struct ctf_trace *trace, const struct ctf_window *window,
                             uint64_t offset, struct lap_error *err);

#endif
