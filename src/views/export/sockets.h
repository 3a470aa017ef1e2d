/*
 * Makes up packets for the data that `--record io` saw on sockets, for pcapng.c.
 *
 * The addresses, ports and bytes are the recorded ones. The headers, sequence numbers and the
 * division into packets are invented. A unix socket becomes TCP between documentation addresses.
 */
#ifndef LAP_VIEWS_EXPORT_SOCKETS_H
#define LAP_VIEWS_EXPORT_SOCKETS_H

#include "base/map.h"
#include "base/pool.h"
#include "timeline/event.h"

/* An IP packet, of which the first `data_size` bytes after the headers are known. */
struct lap_made_packet {
    uint8_t headers[60];
    size_t header_size;
    const uint8_t *data;
    size_t data_size, data_length;
    bool is_outbound;
};

/* A zeroed one with `put` set is ready. */
struct lap_socket_streams {
    int (*put)(struct lap_socket_streams *self, const struct lap_event *event,
               const struct lap_made_packet *packet);
    struct lap_map connections;
    struct lap_pool pool;
    uint32_t made_up_ports;
};

/* Calls put() for each of the event's packets, if it has any. Returns 0 or a lap_status. */
int lap_socket_streams_see(struct lap_socket_streams *streams, const struct lap_event *event);
void lap_socket_streams_free(struct lap_socket_streams *streams);

#endif
