#include "analysis/packet.h"

#include "base/cursor.h"
#include "base/macros.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdio.h>

enum {
    ETHERTYPE_OUTER_VLAN = 0x88a8
};

struct headers {
    char from[INET6_ADDRSTRLEN + 8], to[INET6_ADDRSTRLEN + 8];
    char protocol[24], hops[16], vlan[16];
    bool is_fragment;
};

const struct lap_extent *lap_packet_frame_of(const lap_extents *extents,
                                             const struct lap_extent *extent)
{
    if (extent->reference && extent->reference->ethernet)
        return extent;
    return extent->frame ? &extents->items[extent->frame - 1] : NULL;
}

static void name_mac(char *out, size_t size, const uint8_t *mac)
{
    snprintf(out, size, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
             mac[5]);
}

static void add_port(char *address, size_t size, unsigned port)
{
    char bare[INET6_ADDRSTRLEN];

    snprintf(bare, sizeof bare, "%.*s", (int)sizeof bare - 1, address);
    snprintf(address, size, strchr(bare, ':') ? "[%s]:%u" : "%s:%u", bare, port);
}

static void read_transport(struct lap_cursor *cursor, uint8_t protocol, struct headers *out)
{
    static const char *const names[UINT8_MAX + 1] = {
        [IPPROTO_ICMP] = "ICMP", [IPPROTO_TCP] = "TCP",       [IPPROTO_UDP] = "UDP",
        [IPPROTO_GRE] = "GRE",   [IPPROTO_ICMPV6] = "ICMPv6", [IPPROTO_ESP] = "ESP",
        [IPPROTO_SCTP] = "SCTP"};
    unsigned from = ntohs(lap_cursor_u16(cursor)), to = ntohs(lap_cursor_u16(cursor));

    if (names[protocol])
        snprintf(out->protocol, sizeof out->protocol, "%s", names[protocol]);
    else
        snprintf(out->protocol, sizeof out->protocol, "IP protocol %u", protocol);
    if (!cursor->overrun &&
        (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP)) {
        add_port(out->from, sizeof out->from, from);
        add_port(out->to, sizeof out->to, to);
    }
}

static void read_ipv4(struct lap_cursor *cursor, struct headers *out)
{
    struct iphdr ip = {0};

    lap_cursor_copy(cursor, &ip, sizeof ip);
    if (cursor->overrun || ip.version != 4 || ip.ihl * 4U < sizeof ip)
        return;
    inet_ntop(AF_INET, &ip.saddr, out->from, sizeof out->from);
    inet_ntop(AF_INET, &ip.daddr, out->to, sizeof out->to);
    snprintf(out->hops, sizeof out->hops, ", ttl %u", ip.ttl);
    out->is_fragment = ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK);
    /* Only the first fragment has the ports. */
    lap_cursor_skip(cursor, ntohs(ip.frag_off) & IP_OFFMASK ? lap_cursor_left(cursor)
                                                            : ip.ihl * 4U - sizeof ip);
    read_transport(cursor, ip.protocol, out);
}

static void read_ipv6(struct lap_cursor *cursor, struct headers *out)
{
    struct ip6_hdr ip = {0};

    lap_cursor_copy(cursor, &ip, sizeof ip);
    if (cursor->overrun || ip.ip6_vfc >> 4 != 6)
        return;
    inet_ntop(AF_INET6, &ip.ip6_src, out->from, sizeof out->from);
    inet_ntop(AF_INET6, &ip.ip6_dst, out->to, sizeof out->to);
    snprintf(out->hops, sizeof out->hops, ", hop limit %u", ip.ip6_hlim);
    out->is_fragment = ip.ip6_nxt == IPPROTO_FRAGMENT;
    read_transport(cursor, ip.ip6_nxt, out);
}

void lap_packet_summarise(const struct lap_reference *frame, char out[LAP_PACKET_SUMMARY_SIZE])
{
    size_t size;
    const uint8_t *bytes = lap_reference_contents(frame, &size);
    struct lap_cursor cursor = lap_cursor_over(bytes, size);
    const uint8_t *macs = size ? lap_cursor_take(&cursor, 2 * (size_t)ETH_ALEN) : NULL;
    unsigned type = macs ? ntohs(lap_cursor_u16(&cursor)) : 0;
    struct headers headers = {0};

    if (!macs || cursor.overrun) {
        snprintf(out, LAP_PACKET_SUMMARY_SIZE, "its headers were not kept");
        return;
    }
    name_mac(headers.to, sizeof headers.to, macs);
    name_mac(headers.from, sizeof headers.from, macs + ETH_ALEN);
    while ((type == ETHERTYPE_VLAN || type == ETHERTYPE_OUTER_VLAN) &&
           lap_cursor_left(&cursor) >= 4) {
        snprintf(headers.vlan, sizeof headers.vlan, ", VLAN %u",
                 ntohs(lap_cursor_u16(&cursor)) & 0xfffU);
        type = ntohs(lap_cursor_u16(&cursor));
    }
    snprintf(headers.protocol, sizeof headers.protocol, "EtherType 0x%04x", type);
    if (type == ETHERTYPE_IP)
        read_ipv4(&cursor, &headers);
    else if (type == ETHERTYPE_IPV6)
        read_ipv6(&cursor, &headers);
    snprintf(out, LAP_PACKET_SUMMARY_SIZE, "%s > %s %s%s%s%s", headers.from, headers.to,
             type == ETHERTYPE_ARP ? "ARP" : headers.protocol,
             headers.is_fragment ? " fragment" : "", headers.hops, headers.vlan);
}
