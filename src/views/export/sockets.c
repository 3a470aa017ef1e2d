#include "views/export/sockets.h"

#include "timeline/recorded.h"

#include <arpa/inet.h>
#include <lastlap/error.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdio.h>

enum {
    LARGEST_SEGMENT = 65000,
    MOST_SEGMENTS = 1024, /* For one call. Beyond the known bytes they are only headers. */
    HOPS = 64,
    FIRST_MADE_UP_PORT = 49152,
};

struct endpoint {
    bool is_v6;
    uint8_t address[16];
    uint16_t port;
};

enum side {
    PEER,
    LOCAL,
};

struct connection {
    struct endpoint ends[2];
    uint32_t sequence[2];
    bool is_udp;
};

/* "192.0.2.1:80" or "[::1]:80" */
static bool parse_endpoint(const char *text, struct endpoint *out)
{
    const char *colon = strrchr(text, ':');
    char host[INET6_ADDRSTRLEN];
    uint64_t port;

    out->is_v6 = *text == '[';
    if (!colon || colon - text < 2 || !lap_parse_uint(lap_text_of(colon + 1), &port))
        return false;
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * out->is_v6, text + out->is_v6);
    out->port = (uint16_t)port;
    return inet_pton(out->is_v6 ? AF_INET6 : AF_INET, host, out->address) == 1;
}

/* A socket that takes both kinds of address has the IPv6 wildcard, and may have IPv4 peers. */
static bool parse_connection(char *name, struct connection *out)
{
    char *peer = strstr(name, LAP_PEER_MARK);

    out->is_udp = *name == 'u';
    if (!peer)
        return false;
    *peer = '\0';
    if (!parse_endpoint(name + strlen("tcp "), &out->ends[LOCAL]) ||
        !parse_endpoint(peer + strlen(LAP_PEER_MARK), &out->ends[PEER]))
        return false;
    if (out->ends[LOCAL].is_v6 != out->ends[PEER].is_v6)
        out->ends[LOCAL] = (struct endpoint){out->ends[PEER].is_v6, .port = out->ends[LOCAL].port};
    return true;
}

static uint16_t make_up_port(struct lap_socket_streams *streams)
{
    return (uint16_t)(FIRST_MADE_UP_PORT + streams->made_up_ports++ % (65536 - FIRST_MADE_UP_PORT));
}

/* *out is NULL if the event is about no socket that has a peer. */
static int find_connection(struct lap_socket_streams *streams, const struct lap_event *event,
                           uint64_t *key, struct connection **out)
{
    struct lap_text file = lap_recorded_file(event);
    struct connection made = {0};
    char name[256];

    snprintf(name, sizeof name, "%.*s", (int)file.size, file.start);

    bool is_unix = strncmp(name, "unix ", 5) == 0 || strncmp(name, "unixgram ", 9) == 0;
    int64_t fd = is_unix ? lap_recorded_int(event, "fd") : 0;
    *key = lap_hash(name, strlen(name), (uint64_t)event->pid << 32 | (uint32_t)fd);
    if ((*out = lap_map_get(&streams->connections, *key)))
        return 0;
    if (is_unix) {
        made.ends[LOCAL] = (struct endpoint){false, {192, 0, 2, 1}, FIRST_MADE_UP_PORT};
        made.ends[PEER] = (struct endpoint){false, {192, 0, 2, 2}, make_up_port(streams)};
    } else if ((strncmp(name, "tcp ", 4) != 0 && strncmp(name, "udp ", 4) != 0) ||
               !parse_connection(name, &made)) {
        return 0;
    }
    /* Each connection has numbers of its own, so that one which reuses ports is seen to be new. */
    made.sequence[LOCAL] = made.sequence[PEER] = (uint32_t)lap_hash(&event->time_ns, 8, *key);
    *out = lap_pool_copy(&streams->pool, &made, sizeof made);
    return *out && lap_map_put(&streams->connections, *key, *out) ? 0 : LAP_NO_MEMORY;
}

/* The sum of RFC 1071 is the same in either byte order. */
static uint16_t checksum_of(const struct iphdr *header)
{
    uint16_t words[sizeof *header / sizeof(uint16_t)];
    uint32_t sum = 0;

    memcpy(words, header, sizeof words);
    for (size_t i = 0; i < LAP_COUNT(words); i++)
        sum += words[i];
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t) ~(sum + (sum >> 16));
}

static void add_header(struct lap_made_packet *packet, const void *header, size_t size)
{
    memcpy(packet->headers + packet->header_size, header, size);
    packet->header_size += size;
}

static void add_ip(struct lap_made_packet *packet, const struct endpoint *from,
                   const struct endpoint *to, uint8_t protocol, size_t payload)
{
    if (from->is_v6) {
        struct ip6_hdr header = {.ip6_flow = htonl(6U << 28)};

        header.ip6_plen = htons((uint16_t)payload);
        header.ip6_nxt = protocol;
        header.ip6_hlim = HOPS;
        memcpy(&header.ip6_src, from->address, sizeof header.ip6_src);
        memcpy(&header.ip6_dst, to->address, sizeof header.ip6_dst);
        add_header(packet, &header, sizeof header);
        return;
    }

    struct iphdr header = {
        .version = 4, .ihl = sizeof header / 4, .ttl = HOPS, .protocol = protocol};
    header.tot_len = htons((uint16_t)(sizeof header + payload));
    memcpy(&header.saddr, from->address, sizeof header.saddr);
    memcpy(&header.daddr, to->address, sizeof header.daddr);
    header.check = checksum_of(&header);
    add_header(packet, &header, sizeof header);
}

/* The checksums of TCP and UDP stay 0: not all of the bytes need be known. */
static int put_packet(struct lap_socket_streams *streams, const struct lap_event *event,
                      struct connection *connection, enum side side, uint8_t flags,
                      struct lap_made_packet packet)
{
    const struct endpoint *from = &connection->ends[side], *to = &connection->ends[!side];

    packet.is_outbound = side == LOCAL;
    if (connection->is_udp) {
        struct udphdr header = {.uh_sport = htons(from->port), .uh_dport = htons(to->port)};

        header.uh_ulen = htons((uint16_t)(sizeof header + packet.data_length));
        add_ip(&packet, from, to, IPPROTO_UDP, sizeof header + packet.data_length);
        add_header(&packet, &header, sizeof header);
    } else {
        struct tcphdr header = {.th_sport = htons(from->port), .th_dport = htons(to->port)};

        header.th_seq = htonl(connection->sequence[side]);
        header.th_ack = flags & TH_ACK ? htonl(connection->sequence[!side]) : 0;
        header.th_off = sizeof header / 4;
        header.th_flags = flags;
        header.th_win = UINT16_MAX;
        add_ip(&packet, from, to, IPPROTO_TCP, sizeof header + packet.data_length);
        add_header(&packet, &header, sizeof header);
        connection->sequence[side] += (uint32_t)packet.data_length + !!(flags & (TH_SYN | TH_FIN));
    }
    return streams->put(streams, event, &packet);
}

static int put_data(struct lap_socket_streams *streams, const struct lap_event *event,
                    struct connection *connection, enum side side, uint64_t length)
{
    size_t size, count = connection->is_udp ? 1 : MOST_SEGMENTS;
    const uint8_t *bytes = lap_reference_contents(lap_recorded_data(event), &size);
    uint32_t end = connection->sequence[side] + (uint32_t)length;
    int status = 0;

    for (uint64_t at = 0; status == 0 && at < length && count--; at += LARGEST_SEGMENT) {
        struct lap_made_packet packet = {.data_length = LAP_MIN(length - at, LARGEST_SEGMENT)};

        packet.data_size = at < size ? LAP_MIN(size - at, packet.data_length) : 0;
        packet.data = packet.data_size ? bytes + at : NULL;
        status = put_packet(streams, event, connection, side, TH_ACK | TH_PUSH, packet);
    }
    connection->sequence[side] = end;
    return status;
}

/* It tells Wireshark which end is the server. */
static int put_handshake(struct lap_socket_streams *streams, const struct lap_event *event,
                         struct connection *connection, enum side client)
{
    static const uint8_t flags[] = {TH_SYN, TH_SYN | TH_ACK, TH_ACK};
    int status = 0;

    for (size_t i = 0; i < LAP_COUNT(flags) && status == 0; i++)
        status = put_packet(streams, event, connection, (enum side)(client ^ (i == 1)), flags[i],
                            (struct lap_made_packet){0});
    return status;
}

int lap_socket_streams_see(struct lap_socket_streams *streams, const struct lap_event *event)
{
    enum lap_recorded what = event->class->recorded;
    int64_t result = what ? lap_recorded_int(event, "result") : -1;
    struct connection *connection = NULL;
    uint64_t key;

    if (result < 0 || what > LAP_RECORDED_CLOSE || (lap_recorded_int(event, "flags") & MSG_PEEK))
        return 0;

    int status = find_connection(streams, event, &key, &connection);
    if (status < 0 || !connection)
        return status;
    if (result && (what == LAP_RECORDED_INPUT || what == LAP_RECORDED_OUTPUT))
        return put_data(streams, event, connection, what == LAP_RECORDED_INPUT ? PEER : LOCAL,
                        (uint64_t)result);
    if (what == LAP_RECORDED_CLOSE)
        lap_map_remove(&streams->connections, key);
    if (connection->is_udp)
        return 0;
    if (what == LAP_RECORDED_ACCEPT || what == LAP_RECORDED_CONNECT)
        return put_handshake(streams, event, connection,
                             what == LAP_RECORDED_ACCEPT ? PEER : LOCAL);
    if (what == LAP_RECORDED_CLOSE)
        return put_packet(streams, event, connection, LOCAL, TH_FIN | TH_ACK,
                          (struct lap_made_packet){0});
    return 0;
}

void lap_socket_streams_free(struct lap_socket_streams *streams)
{
    lap_map_free(&streams->connections);
    lap_pool_free(&streams->pool);
}
