/*
 * A record that holds many network packets, each of which is an event in the dump. Those have the
 * fields port, queue, mbuf and data, and on the way out also outcome.
 *
 *     | header | u64 for each packet: its mbuf << 16 | its length | each packet's head |
 *
 * A packet that is sent on has mostly the head with which it came. With `earlier`, only the first
 * `changed` bytes of each head are stored. The rest is in a row of whole heads further back in the
 * same packet of the ring, which the writer has found to be equal.
 */
#ifndef LAP_ARENA_BURST_H
#define LAP_ARENA_BURST_H

#include "arena/layout.h"
#include "format/packets.h"

enum {
    LAP_BURST_MAX_COUNT = 128,
    LAP_BURST_UNSETTLED = UINT8_MAX,
    LAP_BURST_HEAD = 64, /* The only size of head that can have `earlier`. */
    /* How far the first record lies from `published`, which writers measure from. */
    LAP_BURST_ORIGIN = sizeof(struct lap_packet) - offsetof(struct lap_packet, published),
};

struct __attribute__((packed)) lap_burst_header {
    uint32_t word; /* LAP_ID_BURST << 16 | the record's size. */
    uint32_t ticks;
    uint16_t first_id, later_id; /* The schemas of the first packet's event, and of the others'. */
    uint16_t port, queue;
    uint16_t flags;   /* Of each reference. */
    uint16_t earlier; /* How far before this header that row begins; or 0. */
    uint8_t changed;
    /* 1: one packet, whose u64 is followed by its reference as a field, and then by its head. */
    uint8_t is_single;
    uint8_t count;
    uint8_t sent;        /* How many the driver has taken. It is changed after being published. */
    int64_t data_offset; /* From each mbuf to its data. */
};

#endif
