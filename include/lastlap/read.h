/* Read lastlap dumps and other traces, merged by time. pkg-config: lastlap-read. */
#ifndef LASTLAP_READ_H
#define LASTLAP_READ_H

#include <lastlap/error.h>

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lap_reader;
struct lap_event;
struct lap_field;

/** What a field holds. More may be added. */
enum lap_type {
    LAP_TYPE_NULL, /**< Absent or unknown. */
    LAP_TYPE_BOOL,
    LAP_TYPE_UINT,
    LAP_TYPE_INT,
    LAP_TYPE_ADDRESS,
    LAP_TYPE_FLOAT,
    LAP_TYPE_STRING,
    LAP_TYPE_BYTES,
    LAP_TYPE_STRUCT,
    LAP_TYPE_ARRAY,
    LAP_TYPE_REFERENCE,
    LAP_TYPE_BACKTRACE,
};

/** What is known of a reference's memory; docs/references.md explains each. */
enum lap_reference_state {
    LAP_STATE_INTACT,
    LAP_STATE_HEAD_INTACT,
    LAP_STATE_CHANGED,
    LAP_STATE_UNVERIFIED,
    LAP_STATE_RECYCLED,
    LAP_STATE_UNREADABLE,
    LAP_STATE_OMITTED,
    LAP_STATE_GONE,
};

/** Memory that an event pointed to. The library owns it, and may add members at its end. */
struct lap_reference {
    uint64_t address, length; /**< As the event gave them. */
    enum lap_reference_state state;
    const char *reason;   /**< Why it is omitted or unreadable; else NULL. */
    const char *type;     /**< The C type of LAP_REF_AS; else NULL. */
    const uint8_t *bytes; /**< The memory when the dump was made. */
    size_t size;
    const uint8_t *head; /**< Its first bytes when the event happened, if they were kept. */
    size_t head_size;
    unsigned fresh : 1, checked : 1, ethernet : 1, string : 1;
};

#ifdef __cplusplus
}
#endif

#endif
