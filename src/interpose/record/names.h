/*
 * What each descriptor is: a path, or a socket's addresses. Every I/O event carries a copy, so it
 * does not depend on an earlier event that may have been overwritten.
 *
 * A name is asked of the kernel at the descriptor's first use, and forgotten just before it is
 * closed. So it does not matter how a descriptor was made. Async-signal-safe, and keeps errno.
 */
#ifndef LAP_INTERPOSE_RECORD_NAMES_H
#define LAP_INTERPOSE_RECORD_NAMES_H

#include "interpose/record/common.h"

#include <sys/socket.h>

struct lap_file_name {
    uint8_t size;       /* 0 while it is unknown. */
    uint8_t local_size; /* Of a socket: the part before its peer. */
    bool is_tcp;
    bool is_sink; /* Such as /dev/null: a write succeeds even if its buffer cannot be read. */
    char text[252];
};

enum {
    LAP_NAMES_PER_BLOCK = 256,
    LAP_NAME_BLOCKS = 4096,
};

extern struct lap_file_name *lap_name_blocks[LAP_NAME_BLOCKS];

/* A socket address that the program gave or got; `size` is 0 if there is none. */
struct lap_peer {
    const struct sockaddr *address;
    socklen_t size;
};

/* Before a call that fills in an address: the room that there is for it. */
static inline struct lap_peer lap_peer_room(const struct sockaddr *address, const socklen_t *size)
{
    return (struct lap_peer){address, address && size ? *size : 0};
}

/* After that call. The kernel gives the address's whole size, even if it had to cut it. */
static inline struct lap_peer lap_peer_filled(struct lap_peer room, const socklen_t *size)
{
    return (struct lap_peer){room.address, room.size && *size <= room.size ? *size : 0};
}

/* Asks the kernel now. `peer` stands in for a socket's peer that it does not know. Never NULL. */
const struct lap_file_name *lap_name_learn(int fd, struct lap_peer peer);

/* For a descriptor that has just been opened by this path, which may be relative. */
const struct lap_file_name *lap_name_opened(int fd, const char *path);

void lap_names_forget(unsigned first, unsigned last);

/* Names that belong to one event: a path, and a socket with the peer of one message. */
void lap_name_of_path(const char *path, struct lap_file_name *out);
void lap_name_with_peer(const struct lap_file_name *socket, struct lap_peer peer,
                        struct lap_file_name *out);

static inline const struct lap_file_name *lap_name_of(int fd)
{
    unsigned index = (unsigned)fd / LAP_NAMES_PER_BLOCK;
    const struct lap_file_name *block =
        index < LAP_NAME_BLOCKS ? __atomic_load_n(&lap_name_blocks[index], __ATOMIC_RELAXED) : NULL;
    const struct lap_file_name *name = block ? &block[(unsigned)fd % LAP_NAMES_PER_BLOCK] : NULL;

    /* Acquire, with publish(): the text is whole. */
    if (LAP_LIKELY(name && __atomic_load_n(&name->size, __ATOMIC_ACQUIRE)))
        return name;
    return lap_name_learn(fd, (struct lap_peer){0});
}

#endif
