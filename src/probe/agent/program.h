/*
 * A probe as the process gets it: finished for one place in one binary, with no name left to look
 * up. It is a struct lap_program, its fields, their operations, and then texts that end in NUL.
 *
 * The operations run on a stack of 64-bit values, any of which may be null. Whatever is computed
 * from null is null. Jumps only go forward, so every program ends.
 */
#ifndef LAP_PROBE_AGENT_PROGRAM_H
#define LAP_PROBE_AGENT_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>

#define LAP_PROGRAM_VERSION 1

enum {
    LAP_PROGRAM_DEPTH = 16, /* Of the stack. */
    LAP_PROBE_FIELDS = 16,
};

/* `n` is the operation's operand, and `size` its size in bytes. */
enum lap_opcode {
    LAP_OP_END,

    /* These push a value. */
    LAP_OP_NULL,
    LAP_OP_CONSTANT,
    LAP_OP_REGISTER, /* The general register numbered `size`, plus n. */
    LAP_OP_ADDRESS,  /* n is an address in the file. */
    LAP_OP_VECTOR,   /* The low half of the vector register numbered `size`. */
    LAP_OP_THREAD,   /* The thread pointer plus n. */
    LAP_OP_ERRNO,
    LAP_OP_CPU,
    LAP_OP_NUMA_NODE,
    LAP_OP_PICK, /* A copy of the value that lies n below the top. */

    /* These replace the top value. */
    LAP_OP_LOAD,        /* From that address plus n; null if it cannot be read. */
    LAP_OP_LOAD_OWN,    /* The same, for the frame and the module's data, which are mapped. */
    LAP_OP_LIVE,        /* Null if the address is more than n bytes below the stack pointer. */
    LAP_OP_UNSIGNED,    /* Its low n bits. */
    LAP_OP_SIGNED,      /* The same, with their sign extended. */
    LAP_OP_WIDEN,       /* From float to double. */
    LAP_OP_TO_REAL,     /* From an integer, signed if n is not 0, to double. */
    LAP_OP_IF_RETURNED, /* Null if the function is leaving by a tail call. */
    LAP_OP_TRUTH,       /* 1 or 0. */

    /* These replace the two top values. */
    LAP_OP_ADD,
    LAP_OP_SUBTRACT,
    LAP_OP_MULTIPLY,
    LAP_OP_DIVIDE, /* This and the next three are signed if n is not 0. */
    LAP_OP_REMAINDER,
    LAP_OP_SHIFT_RIGHT,
    LAP_OP_COMPARE, /* 1 if the order of the two is among the enum lap_order bits in `size`. */
    LAP_OP_COMPARE_REALS,
    LAP_OP_SHIFT_LEFT,
    LAP_OP_AND,
    LAP_OP_OR,
    LAP_OP_XOR,
    LAP_OP_BOTH, /* These two are null only if the answer depends on a null. */
    LAP_OP_EITHER,
    LAP_OP_TEXT_IS, /* Whether the string at an address, cut to a length, is the text at n. */

    LAP_OP_DROP,
    LAP_OP_SINK,    /* Moves the top value n places down. */
    LAP_OP_SKIP,    /* Skips n operations. */
    LAP_OP_SKIP_IF, /* Pops a value, and skips if it is not 0. A null one makes the result null. */
    LAP_OP_SETTLED, /* Skips if the top value is `size`. */
};

enum lap_order {
    LAP_LESS = 1,
    LAP_EQUAL = 2,
    LAP_GREATER = 4,
    LAP_UNORDERED = 8,
};

struct lap_op {
    uint8_t code;
    uint8_t size;
    uint8_t reserved[6];
    uint64_t operand;
};

/* A number leaves its value on the stack; memory leaves its address and then its length. */
struct lap_program_field {
    uint8_t type; /* LAP_FIELD_*_ */
    bool may_be_null;
    uint16_t flags;        /* Of a reference. */
    uint32_t code;         /* All offsets count bytes from the start of the program. */
    uint32_t name, detail; /* The detail is a reference's type, or an integer's enumerators. */
};

struct lap_program {
    uint16_t version;
    uint8_t field_count;
    bool is_extra;
    uint32_t condition; /* 0 if there is none. */
    uint32_t name;      /* Of the event. */
    uint32_t source;    /* The probe's text, from which `lastlap probe` can compile it again. */
    uint64_t anchor;    /* In the file: a marker's semaphore or an extra's call site; else 0. */
    struct lap_program_field fields[];
};

/* The agent lists each program that it has attached, for `lastlap probe` to read from outside. */
#define LAP_PROBE_LIST "lap_probe_list_"

struct lap_probe_link {
    struct lap_probe_link *next, **previous;
    const char *source;
    uintptr_t bias;
    uint32_t source_size;
    uint32_t is_extra;
};

static inline const void *lap_program_part(const struct lap_program *program, uint64_t offset)
{
    return (const char *)program + offset;
}

#endif
