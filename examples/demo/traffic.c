/* Makes up traffic: DNS queries from a few clients, one of which is malformed. */
#include "flowmeter.h"

#include <stdio.h>
#include <string.h>

enum {
    PACKETS = 200000,
    MALFORMED = 123457,
};

/* Ethernet, IPv4, UDP and DNS headers. The addresses are those kept for documentation. */
static const uint8_t ethernet[] = {0, 0, 0x5e, 0, 0x53, 1, 0, 0, 0x5e, 0, 0x53, 2, 0x08, 0};
static const uint8_t ipv4[] = {0x45, 0, 0,   0, 0, 0, 0x40, 0,  64,  17,
                               0,    0, 192, 0, 2, 0, 198,  51, 100, 53};
static const uint8_t udp_header[] = {0, 0, 0, 53, 0, 0, 0, 0};
static const uint8_t dns[] = {0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0};
static const uint8_t question_end[] = "\7example\3com\0\0\1\0\1";

static uint8_t *append(struct packet *packet, const void *bytes, size_t size)
{
    packet->length += size;
    return memcpy(packet->data + packet->length - size, bytes, size);
}

static void append_query(struct packet *packet, uint32_t random)
{
    char label[16];

    label[0] = (char)snprintf(label + 1, sizeof label - 1, "host%u", random % 1000);
    store16(append(packet, dns, sizeof dns), random);
    append(packet, label, strlen(label));
    append(packet, question_end, sizeof question_end - 1);
}

bool traffic_receive(struct packet *packet)
{
    uint32_t random = (uint32_t)(packet->number * 0x9e3779b97f4a7c15U >> 32), client = random >> 26;

    packet->length = 0;
    append(packet, ethernet, sizeof ethernet);
    uint8_t *ip = append(packet, ipv4, sizeof ipv4);
    uint8_t *udp = append(packet, udp_header, sizeof udp_header);
    append_query(packet, random);

    size_t udp_length = packet->length - ETHERNET_HEADER - IPV4_HEADER;
    ip[15] = (uint8_t)(10 + client);
    store16(ip + 2, IPV4_HEADER + udp_length);
    store16(ip + 4, packet->number);
    store16(ip + 10, ~internet_sum(0, ip, IPV4_HEADER));
    store16(udp, 49152 + client);
    store16(udp + 4, udp_length);

    uint16_t addresses = internet_sum(PROTOCOL_UDP + udp_length, ip + 12, 8);
    store16(udp + 6, ~internet_sum(addresses, udp, udp_length));
    if (packet->number == MALFORMED)
        store16(udp + 4, 4);
    return packet->number <= PACKETS;
}
