/* What the recording benchmark times: loops that each record `count` events. */
#ifndef BENCH_CONTENDER_H
#define BENCH_CONTENDER_H

#include <stdint.h>

enum {
    BURST = 32,
    PACKET_SIZE = 1500,
    PACKETS = 64
};

struct packet {
    uint8_t bytes[PACKET_SIZE];
};

extern struct packet packets[PACKETS];

struct contender {
    const char *name; /* NULL ends a list. */
    void (*run)(uint32_t count);
};

/* Each sets its tracer up, and returns NULL if that fails. */
const struct contender *lastlap_contenders(void);
const struct contender *dpdk_contenders(void);
const struct contender *lttng_contenders(void);

#endif
