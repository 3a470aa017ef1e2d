/* The framing of the gdb-remote protocol, "$payload#checksum", and the numbers inside a payload. */
#ifndef LAP_REMOTE_PACKET_H
#define LAP_REMOTE_PACKET_H

#include "base/cursor.h"
#include "base/out.h"

/* The longest payload that is accepted. Replies may be longer. */
#define LAP_PACKET_MAX 0x20000

enum lap_packet_event {
    LAP_PACKET_NOTHING,
    LAP_PACKET_READY,
    LAP_PACKET_TOO_LONG,
    LAP_PACKET_CORRUPT,
    LAP_PACKET_REPEAT,    /* The client asks for the last reply again. */
    LAP_PACKET_INTERRUPT, /* Control-C. */
    LAP_PACKET_NOISE,     /* A byte that has no meaning between packets. */
};

/* A zeroed one is between packets. */
struct lap_packet_reader {
    enum {
        LAP_PACKET_BETWEEN,
        LAP_PACKET_PAYLOAD,
        LAP_PACKET_ESCAPE,
        LAP_PACKET_CHECKSUM,
        LAP_PACKET_CHECKSUM_END,
    } state;
    uint8_t sum, first_digit;
    size_t size;                      /* Stops one past the limit. */
    char payload[LAP_PACKET_MAX + 1]; /* Unescaped. A NUL follows it when it is ready. */
};

enum lap_packet_event lap_packet_feed(struct lap_packet_reader *reader, uint8_t byte);

/* Frames a payload of any bytes. */
void lap_packet_write(struct lap_out *wire, const void *payload, size_t size);

/* Each of these moves the cursor past what it finds, and returns whether it found it. */
bool lap_packet_take(struct lap_cursor *arguments, const char *text);
bool lap_packet_take_number(struct lap_cursor *arguments, uint64_t *out);
bool lap_packet_take_bytes(struct lap_cursor *arguments, uint8_t *out, size_t size);

/* "ADDRESS,LENGTH" */
bool lap_packet_take_range(struct lap_cursor *arguments, uint64_t *start, uint64_t *length);

#define LAP_ANY_THREAD 0
#define LAP_ALL_THREADS (-1)

/* "TID", "pPID.TID" or "pPID". There is only one process, so its id is not looked at. */
bool lap_packet_take_thread(struct lap_cursor *arguments, int32_t *out);

#endif
