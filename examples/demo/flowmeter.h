/*
 * flowmeter counts the traffic of each flow. One thread receives frames and deals them to workers,
 * which decode them and give the buffers back. It has one bug, planted in decode.c.
 */
#ifndef FLOWMETER_H
#define FLOWMETER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FRAME_CAPACITY = 2048,
    ETHERNET_HEADER = 14,
    IPV4_HEADER = 20,
    UDP_HEADER = 8,
    ETHERTYPE_IPV4 = 0x0800,
    ETHERTYPE_IPV6 = 0x86dd,
    ETHERTYPE_VLAN = 0x8100,
    PROTOCOL_TCP = 6,
    PROTOCOL_UDP = 17,
};

struct packet {
    uint64_t number; /* From 1, as Wireshark counts. */
    size_t length;
    uint8_t data[FRAME_CAPACITY];
};

struct flow_key {
    uint32_t source, destination;
    uint16_t source_port, destination_port;
    uint8_t protocol;
};

/* False for a packet that is not metered. */
bool decode_frame(const struct packet *packet, struct flow_key *key);

/* The ones' complement sum of RFC 1071, continued from `sum`. */
uint16_t internet_sum(uint32_t sum, const uint8_t *data, size_t length);

/* Fills in the data and length of the packet with this number. False when there are no more. */
typedef bool receive_function(struct packet *packet);

bool traffic_receive(struct packet *packet);

/* Says why on standard error if it fails. */
bool capture_open(const char *path);
bool capture_receive(struct packet *packet);

static inline uint16_t load16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static inline uint32_t load32(const uint8_t *bytes)
{
    return (uint32_t)load16(bytes) << 16 | load16(bytes + 2);
}

static inline void store16(uint8_t *bytes, size_t value)
{
    bytes[0] = (uint8_t)(value >> 8);
    bytes[1] = (uint8_t)value;
}

#endif
