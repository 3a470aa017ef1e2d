/*
 * What a trace's metadata says, in the same terms for CTF 1.8 and CTF 2.
 *
 * Types are immutable once sealed and may be shared, so they form a graph without cycles whose
 * depth is bounded. Everything lives in the metadata's pool.
 */
#ifndef LAP_CTF_MODEL_H
#define LAP_CTF_MODEL_H

#include "base/error.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/vec.h"
#include "format/types.h"
#include "timeline/event.h"

/* docs/reading.md states these limits. */
enum {
    CTF_MAX_METADATA = 64 << 20,     /* Bytes of its text. */
    CTF_MAX_MODEL = 256 << 20,       /* Bytes of its types and layouts. */
    CTF_MAX_NESTING = 64,            /* Of types within types. */
    CTF_MAX_LAYOUT_FIELDS = 1 << 16, /* Of one event class, with every alias written out. */
    CTF_MAX_ALIGNMENT = 1 << 30,     /* Bits. */
    CTF_MAX_NUMBER_BITS = 1 << 16,
};

enum ctf_kind {
    CTF_INTEGER,
    CTF_BOOLEAN,
    CTF_FLOAT,
    CTF_VARINT, /* LEB128 */
    CTF_STRING, /* Ends at a NUL. */
    CTF_TEXT,   /* Has a length in bytes, and may end at a NUL before that. */
    CTF_BLOB,
    CTF_STRUCT,
    CTF_ARRAY,
    CTF_VARIANT,
    CTF_OPTIONAL, /* A variant of one option, which may be absent. */
};

enum ctf_order {
    CTF_TRACE_ORDER,
    CTF_LITTLE_ENDIAN,
    CTF_BIG_ENDIAN,
};

/* What an integer means to the reader. A type has a mask of these. */
enum ctf_role {
    CTF_ROLE_CLOCK,
    CTF_ROLE_EVENT_ID,
    CTF_ROLE_MAGIC,
    CTF_ROLE_UUID, /* Of an array or a blob. */
    CTF_ROLE_STREAM_CLASS,
    CTF_ROLE_STREAM_ID,
    CTF_ROLE_CONTENT_BITS,
    CTF_ROLE_PACKET_BITS,
    CTF_ROLE_END_TIME,
    CTF_ROLE_SEQUENCE,
    CTF_ROLE_DISCARDED,
    CTF_ROLE_SCHEME, /* CTF 1.8: of compression or encryption; 0 is none. */
    CTF_ROLE_COUNT,
};
#define CTF_ROLE(name) (1U << CTF_ROLE_##name)

/* In the order of decoding. */
enum ctf_scope {
    CTF_PACKET_HEADER,
    CTF_PACKET_CONTEXT,
    CTF_EVENT_HEADER,
    CTF_COMMON_CONTEXT,
    CTF_SPECIFIC_CONTEXT,
    CTF_PAYLOAD,
    CTF_SCOPE_COUNT,
    CTF_RELATIVE = CTF_SCOPE_COUNT,
};

/* Names the earlier field that holds a length or selects an option. */
struct ctf_location {
    enum ctf_scope origin;
    const char *const *path; /* A NULL name means the enclosing structure. */
    size_t count;            /* 0: no location. */
};

struct ctf_member {
    const char *name; /* As locations spell it. */
    const struct ctf_type *type;
    const struct lap_label *ranges; /* CTF 2: the selector values that choose this option. */
    size_t range_count;
};

struct ctf_type {
    enum ctf_kind kind;
    const char *name;   /* Of a named structure or enumeration; else NULL. */
    uint32_t alignment; /* Bits; a power of two. */
    uint32_t depth;
    uint64_t least_bits; /* No value of the type is shorter. */

    uint32_t bits;          /* Of a number, or of a string's code unit. */
    uint32_t exponent_bits; /* Of a float. */
    enum ctf_order order;
    bool is_signed;
    bool reversed;     /* The bit order is not the one that goes with the byte order. */
    bool is_character; /* CTF 1.8: an array of these is text. */
    bool label_bits;   /* The labels name bits, not values. */
    uint8_t radix;
    unsigned roles;
    const char *clock; /* CTF 1.8: the clock that this or its first such member is mapped to. */
    const struct lap_label *labels;
    size_t label_count;

    const struct ctf_member *members; /* Or options. */
    size_t member_count;
    const struct ctf_type *element;
    uint64_t length; /* Unless there is a location. */
    struct ctf_location location;
};

struct ctf_clock {
    const char *name;
    const char *identity; /* Equal for clocks that count from the same origin. May be NULL. */
    uint64_t frequency;
    int64_t offset_seconds;
    uint64_t offset_cycles;
    bool from_epoch;   /* Said outright; an offset alone also implies it. */
    bool other_origin; /* Said outright to count from something else. */
};

struct ctf_event_class {
    struct lap_event_class base;
    uint64_t id, stream_id;
    bool has_stream_id;
    const struct ctf_type *context, *payload;
    const struct ctf_body *body; /* Compiled when the first such event is met. */
    const char *fault;           /* Why it could not be. */
};

struct ctf_stream_class {
    uint64_t id;
    const char *clock_name;
    const struct ctf_type *packet_context, *event_header, *event_context;
    struct lap_map events; /* By id. */
    struct ctf_stream_layout *layout;
};

struct ctf_env_entry {
    const char *name;
    const char *text; /* NULL for a number. */
    int64_t number;
};

struct ctf_metadata {
    struct lap_pool pool;
    int version; /* 1 or 2 */
    bool big_endian;
    bool is_dump;
    bool has_uuid;
    uint8_t uuid[16];
    const struct ctf_type *packet_header;
    struct lap_map env, clocks; /* By the hash of the name. */
    struct lap_map streams;     /* By id. */
    size_t event_count;
};

/* A copy of a vector's items in the pool; NULL when out of memory. */
#define CTF_KEEP(pool, vec) lap_pool_copy(pool, (vec)->items, (vec)->count *LAP_VEC_ITEM_SIZE(vec))

/* A zeroed type of that kind; NULL when out of memory or past CTF_MAX_MODEL. */
struct ctf_type *lap_ctf_type_new(struct ctf_metadata *metadata, enum ctf_kind kind);

/* Works out what follows from a type's parts. Returns what is wrong with it, or NULL. */
const char *lap_ctf_type_seal(struct ctf_type *type);

/* These keep the pointer that they are given. */
int lap_ctf_add_env(struct ctf_metadata *metadata, struct ctf_env_entry *entry,
                    struct lap_error *err);
int lap_ctf_add_clock(struct ctf_metadata *metadata, struct ctf_clock *clock,
                      struct lap_error *err);
int lap_ctf_add_stream_class(struct ctf_metadata *metadata, struct ctf_stream_class *stream,
                             struct lap_error *err);
int lap_ctf_add_event_class(struct ctf_metadata *metadata, struct ctf_event_class *event,
                            struct lap_error *err);

/* Each gives NULL if there is none. */
const struct ctf_env_entry *lap_ctf_env(const struct ctf_metadata *metadata, const char *name);
const char *lap_ctf_env_text(const struct ctf_metadata *metadata, const char *name);
const struct ctf_clock *lap_ctf_clock(const struct ctf_metadata *metadata, const char *name);

/* The value of a map that has exactly one; else NULL. */
void *lap_ctf_only(const struct lap_map *map);

uint64_t lap_ctf_name_key(const char *name);

void lap_ctf_metadata_free(struct ctf_metadata *metadata);

#endif
