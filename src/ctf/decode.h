/*
 * Runs a layout's program over bytes in memory.
 *
 * A run has no effect outside its machine and its values, so one that lacks bytes or room is simply
 * repeated with more. Strings and bytes in the result point into the bytes that were decoded.
 */
#ifndef LAP_CTF_DECODE_H
#define LAP_CTF_DECODE_H

#include "base/macros.h"
#include "ctf/layout.h"

enum {
    CTF_SLACK = 32,           /* So many bytes past the available ones must be readable. */
    CTF_MAX_VALUES = 1 << 22, /* In one event. */
    CTF_MAX_EMPTY = 1 << 16,  /* Elements of one event that take no bits, and so cost no input. */
    CTF_MAX_BYTE_ARRAY = 1 << 20 /* A longer array of bytes is given as LAP_TYPE_BYTES. */
};

enum ctf_outcome {
    CTF_DONE,
    CTF_NEEDS_BYTES,  /* Up to bit `wanted`. */
    CTF_NEEDS_VALUES, /* `wanted` more than were left. */
    CTF_PAST_END,
    CTF_NO_OPTION,
    CTF_NO_FIELD,
    CTF_LONG_VARINT,
    CTF_TOO_MANY_VALUES,
    CTF_TOO_MANY_EMPTY,
};

/* The room for the fields of one event or one packet. Zeroed is empty. */
struct ctf_values {
    struct lap_field *items;
    size_t capacity;
};

/* Positions are in bits from the start of the packet, as alignments are. */
struct ctf_machine {
    uintptr_t origin; /* Where that start would be in memory. */
    uint64_t position;
    uint64_t available; /* The bits up to here are in memory. Never past `end`. */
    uint64_t end;
    uint64_t wanted;
    uint64_t empty; /* Such elements so far. */
    struct lap_field *free, *limit;
    uint64_t roles[CTF_ROLE_COUNT];      /* The clock's is its whole value, kept across wraps. */
    uint64_t role_masks[CTF_ROLE_COUNT]; /* Of the fields that gave a packet's roles. */
    struct lap_field *frames[CTF_FRAME_COUNT];
};

/* Room for `count` fields, or for other data of their size. NULL sets up CTF_NEEDS_VALUES. */
static inline struct lap_field *lap_ctf_take(struct ctf_machine *machine, uint64_t count)
{
    struct lap_field *taken = machine->free;

    if (LAP_UNLIKELY(count > (uint64_t)(machine->limit - taken))) {
        machine->wanted = count;
        return NULL;
    }
    machine->free += count;
    return taken;
}

static inline void *lap_ctf_take_bytes(struct ctf_machine *machine, uint64_t size)
{
    return lap_ctf_take(machine, size / sizeof(struct lap_field) + 1);
}

static inline uint64_t lap_ctf_load(uintptr_t origin, uint64_t position, uint64_t mask)
{
    uint64_t word;

    memcpy(&word, (const void *)(origin + (position >> 3)), sizeof word);
    return word >> (position & 7) & mask;
}

/* The numbers of a plain run, which is known to be in memory. */
static inline void lap_ctf_load_run(uintptr_t origin, uint64_t start, const struct ctf_op *run,
                                    struct lap_field *frame)
{
    const struct ctf_number *number = run->numbers;

    origin += start >> 3;
    for (uint32_t left = run->count; left; left--, number++) {
        uint64_t value = lap_ctf_load(origin, number->offset & ~7U, number->mask);

        frame[number->slot] =
            (struct lap_field){number->class, .uint = (value ^ number->sign) - number->sign};
    }
}

enum ctf_outcome lap_ctf_execute(struct ctf_machine *machine, const struct ctf_op *op,
                                 struct lap_field *frame);

static inline enum ctf_outcome lap_ctf_run(struct ctf_machine *machine,
                                           const struct ctf_program *program)
{
    struct lap_field *frame = lap_ctf_take(machine, program->slots);

    if (LAP_UNLIKELY(!frame))
        return CTF_NEEDS_VALUES;
    machine->frames[program->frame] = frame;
    return lap_ctf_execute(machine, program->ops, frame);
}

/* Makes room for `more` further values. 0, LAP_OVER_LIMIT or LAP_NO_MEMORY. */
int lap_ctf_values_grow(struct ctf_values *values, uint64_t more);

/* Completes "an event ..." or "a packet's header ...". */
const char *lap_ctf_outcome_text(enum ctf_outcome outcome);

#endif
