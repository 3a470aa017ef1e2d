/* Finds a frame's flow, and checks what can be checked on the way. */
#include "flowmeter.h"

#include <lastlap.h>

static bool drop(const char *why)
{
    LAP_TRACE("decode.drop", LAP_STR("why", why));
    return false;
}

__attribute__((noinline)) uint16_t internet_sum(uint32_t sum, const uint8_t *data, size_t length)
{
    for (; length > 1; data += 2, length -= 2)
        sum += load16(data);
    if (length)
        sum += (uint32_t)data[0] << 8;
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)sum;
}

static bool decode_udp(const uint8_t *ip, const uint8_t *udp, size_t available)
{
    uint16_t length = load16(udp + 4);

    LAP_TRACE("decode.udp", LAP_U16("source_port", load16(udp)),
              LAP_U16("destination_port", load16(udp + 2)), LAP_U16("length", length));
    if (length > available)
        return drop("datagram is longer than its packet");

    /* The planted bug: nothing checks that the length covers the header, so this can wrap. */
    size_t payload = length - UDP_HEADER;
    uint16_t sum = internet_sum(PROTOCOL_UDP + length, ip + 12, 8);

    sum = internet_sum(sum, udp, UDP_HEADER);
    sum = internet_sum(sum, udp + UDP_HEADER, payload);
    if (load16(udp + 6) != 0 && sum != 0xffff)
        return drop("bad UDP checksum");
    return true;
}

static bool decode_ipv4(const uint8_t *ip, size_t available, struct flow_key *key)
{
    if (available < IPV4_HEADER || ip[0] >> 4 != 4)
        return drop("bad IPv4 header");

    size_t header = (size_t)(ip[0] & 0x0f) * 4, total = load16(ip + 2);
    if (header < IPV4_HEADER || total < header + UDP_HEADER || total > available)
        return drop("bad IPv4 length");
    if (load16(ip + 6) & 0x3fff)
        return drop("fragment");

    *key = (struct flow_key){load32(ip + 12), load32(ip + 16), load16(ip + header),
                             load16(ip + header + 2), ip[9]};
    if (key->protocol == PROTOCOL_UDP)
        return decode_udp(ip, ip + header, total - header);
    return key->protocol == PROTOCOL_TCP || drop("neither TCP nor UDP");
}

bool decode_frame(const struct packet *packet, struct flow_key *key)
{
    size_t header = ETHERNET_HEADER;

    while (header <= packet->length && load16(packet->data + header - 2) == ETHERTYPE_VLAN)
        header += 4;
    if (header > packet->length || load16(packet->data + header - 2) != ETHERTYPE_IPV4)
        return drop("not IPv4");
    return decode_ipv4(packet->data + header, packet->length - header, key);
}
