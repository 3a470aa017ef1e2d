/*
 * Where the pointer that a thread faulted on came from, by reading the instructions before the
 * fault backwards. What merely lies in a register says nothing; what the code loaded does.
 */
#ifndef LAP_ANALYSIS_ORIGIN_H
#define LAP_ANALYSIS_ORIGIN_H

#include "analysis/report.h"

enum {
    LAP_NO_REGISTER = -1,
    LAP_MAX_ORIGINS = 8,
};

/* A read of memory on the way to the fault. */
struct lap_origin_read {
    uint64_t address;
    uint64_t base; /* The pointer that the address is an offset from. */
    uint64_t pc;
    bool is_the_fault; /* By the failing instruction itself. */
};

struct lap_origins {
    uint64_t pointer; /* The bad one, if has_pointer. */
    bool has_pointer;
    size_t count;
    struct lap_origin_read reads[LAP_MAX_ORIGINS]; /* The nearest to the fault first. */
};

/* Finds nothing without the binary, or for a processor whose instructions it cannot decode. */
void lap_origins_find(const struct lap_report *report, struct lap_origins *out);

/* What origin.c needs to know of an instruction. Registers go by their DWARF numbers. */
struct lap_data_flow {
    uint64_t pc;
    unsigned size;
    enum {
        LAP_FLOW_OTHER,
        LAP_FLOW_LOAD,    /* All of `value` from memory. */
        LAP_FLOW_STORE,   /* All of `value` to memory. */
        LAP_FLOW_ADDRESS, /* `value` becomes the address itself: a copy, an addition or lea. */
        LAP_FLOW_CALL,    /* To `value` if that is a register. */
        LAP_FLOW_JUMP,    /* The same; or a return. The next instruction does not follow it. */
    } kind;
    int value;
    int second;       /* Of a pair: it is loaded from or stored to the next word. */
    uint64_t written; /* A bit for each register. */
    uint64_t target;  /* Of a direct branch, conditional or not; else 0. */

    bool has_address, writes_memory;
    int base, index;
    uint64_t scale, displacement;
};

static inline void lap_data_flow_set_sum(struct lap_data_flow *out, int to, int base,
                                         uint64_t displacement)
{
    out->kind = LAP_FLOW_ADDRESS;
    out->value = to;
    out->has_address = true;
    out->base = base;
    out->displacement = displacement;
}

/* data_flow.c. False if the bytes are no instruction that it knows. */
bool lap_data_flow_decode(enum lap_arch arch, const uint8_t *bytes, size_t size, uint64_t pc,
                          struct lap_data_flow *out);
bool lap_data_flow_decode_arm(const uint8_t *bytes, size_t size, struct lap_data_flow *out);

#endif
