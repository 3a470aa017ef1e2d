/*
 * Layouts: types compiled to flat programs, so that no type is looked at while decoding.
 *
 * A program fills a frame, an array of lap_field in which every field has a slot that is fixed when
 * it is compiled. A length or a selector is thus read straight from its slot. Only the elements of
 * arrays need frames of their own. Neighbouring little-endian numbers form a run, which costs one
 * dispatch and one bounds check. A variant leaves no trace: its option takes its slot and name.
 */
#ifndef LAP_CTF_LAYOUT_H
#define LAP_CTF_LAYOUT_H

#include "ctf/model.h"

/* The frames that are live at once. Those of array elements follow, one for each level. */
enum ctf_frame {
    CTF_FRAME_PACKET_HEADER,
    CTF_FRAME_PACKET_CONTEXT,
    CTF_FRAME_EVENT_HEADER,
    CTF_FRAME_BODY, /* Both contexts and the payload. */
    CTF_FRAME_COUNT = CTF_FRAME_BODY + CTF_MAX_NESTING + 2,
};

enum ctf_opcode {
    CTF_OP_END,
    CTF_OP_RUN,
    CTF_OP_NUMBER, /* Any one number that a run cannot take. */
    CTF_OP_VARINT,
    CTF_OP_STRING,
    CTF_OP_TEXT,
    CTF_OP_WIDE, /* A string or text in UTF-16 or UTF-32. */
    CTF_OP_BYTES,
    CTF_OP_STRUCT,
    CTF_OP_NUMBERS, /* An array whose elements a run could take. */
    CTF_OP_ARRAY,   /* The element's program follows. */
    CTF_OP_SELECT,
    CTF_OP_JUMP,
    CTF_OP_NULL,
    CTF_OP_COPY,
    CTF_OP_COMPOSITE,
};

struct ctf_number {
    const struct lap_field_class *class;
    uint64_t mask;
    uint64_t sign;   /* The sign bit, or 0. */
    uint32_t offset; /* Bits into its run. */
    uint32_t slot;
    unsigned roles;
};

/* Where an earlier field is. */
struct ctf_place {
    bool exists;
    uint8_t frame;
    uint32_t slot;
    /* What is left of a path that enters a variant, to be followed by name in its option. */
    const char *const *rest;
    size_t rest_count;
};

struct ctf_choice {
    uint64_t low, span; /* Chosen if selector - low <= span, whatever the signedness. */
    uint32_t jump;
};

struct ctf_op {
    enum ctf_opcode code;
    uint32_t slot;
    uint32_t count;   /* Of numbers, choices, members, or an element's slots. */
    uint32_t jump;    /* Ops to the one after an array or a variant; a struct's first slot. */
    uint64_t padding; /* The alignment in bits, less one. */
    uint64_t bits;    /* Of a run; from one element to the next, at least. */
    union {
        const struct ctf_number *numbers;
        const struct ctf_choice *choices;
    };
    const struct lap_field_class *class;
    uint64_t length; /* Unless `place` exists. */
    struct ctf_place place;
    const struct ctf_type *type;
    enum lap_stored composite; /* Of a dump: a string, or a structure that is read as one value. */
    bool is_plain;             /* A run whose numbers all start on a byte and have no roles. */
    bool big_endian;
    uint8_t frame; /* Of an array's elements. */
};

struct ctf_program {
    const struct ctf_op *ops;
    uint32_t slots;
    uint8_t frame;
    unsigned roles; /* All that its numbers have. */
};

/* The slots of the fields that say who made an event, or CTF_NO_SLOT. */
#define CTF_NO_SLOT UINT32_MAX
struct ctf_identity {
    uint32_t pid, tid, cpu, comm;
};

struct ctf_body {
    struct ctf_program program;
    uint32_t context_count; /* Its slots come first. */
    uint32_t fields, field_count;
    unsigned identity_parts; /* A bit for each slot that `identity` has. */
    struct ctf_identity identity;

    /* Only in a lastlap dump. */
    bool has_more;      /* It has a scope or a format. */
    bool has_scope;     /* The slot before the fields holds it. */
    bool has_extras;    /* The two slots after the fields hold them. */
    const char *format; /* The first field's slot is left for the message. */
};

/* An event class's entry in a table by id. Finding the next event waits on nothing but this. */
struct ctf_shortcut {
    const struct ctf_event_class *class; /* NULL: its events go the long way. */
    const struct ctf_op *run;            /* The whole body, if that is one plain run; else NULL. */
    uint64_t padding, bits;              /* Of that run. */
};

/*
 * Nearly every event header is an id and a timestamp at fixed places, as long as the id does not
 * announce a longer form. Such a header is read without its program.
 */
struct ctf_short_header {
    uint64_t padding, bits;
    uint64_t id_limit; /* Greater ids are not of this form. 0: none is. */
    uint64_t id_offset, id_mask, clock_offset, clock_mask;
    struct ctf_shortcut *shortcuts; /* Up to id_limit. */
};

struct ctf_stream_layout {
    struct ctf_program packet_context, event_header;
    struct ctf_short_header short_header;
    struct ctf_identity identity; /* In the packet context. */
    const struct ctf_node *roots[CTF_COMMON_CONTEXT];
    struct ctf_timing *timing;
};

struct ctf_trace_layout {
    struct ctf_program packet_header;
    const struct ctf_node *root;
    uint32_t uuid;  /* Its slot, or CTF_NO_SLOT. */
    bool has_magic; /* In a packet's first four bytes. */
    uint8_t magic[4];
};

/* All that these make lives in the metadata's pool. */
int lap_ctf_compile_trace(struct ctf_metadata *metadata, struct ctf_trace_layout *out,
                          struct lap_error *err);
int lap_ctf_compile_stream(struct ctf_metadata *metadata, const struct ctf_trace_layout *trace,
                           struct ctf_stream_class *stream, struct lap_error *err);
int lap_ctf_compile_event(struct ctf_metadata *metadata, const struct ctf_stream_class *stream,
                          struct ctf_event_class *event, struct lap_error *err);

#endif
