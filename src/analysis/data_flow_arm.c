/*
 * data_flow.c for AArch64. The few instructions that move pointers are told apart by their fixed
 * fields. Any other counts as writing every register that one of its class could, so that newer
 * ones, which a disassembler would refuse, can only make a value unknown.
 */
#include "analysis/origin.h"

enum {
    SIZE = 4,
    X17 = 17,
    LR = 30,
    SP = 31, /* Or the zero register, where an operand cannot be the stack pointer. */
};

static uint32_t bits(uint32_t word, unsigned first, unsigned count)
{
    return word >> first & ((1U << count) - 1);
}

static uint64_t signed_bits(uint32_t word, unsigned first, unsigned count)
{
    return (uint64_t)((int64_t)((uint64_t)bits(word, first, count) << (64 - count)) >>
                      (64 - count));
}

/* The register that is named at that bit, where 31 means zero. */
static int plain_register(uint32_t word, unsigned first)
{
    return bits(word, first, 5) == SP ? LAP_NO_REGISTER : (int)bits(word, first, 5);
}

static void writes(struct lap_data_flow *out, int number)
{
    out->written |= number == LAP_NO_REGISTER ? 0 : UINT64_C(1) << number;
}

static void decode_arithmetic(uint32_t word, struct lap_data_flow *out)
{
    int to = plain_register(word, 0), to_or_sp = (int)bits(word, 0, 5);

    if ((word & 0x1f000000) == 0x10000000) { /* adr, adrp */
        uint64_t offset = signed_bits(word, 5, 19) << 2 | bits(word, 29, 2);

        lap_data_flow_set_sum(out, to, LAP_NO_REGISTER,
                              word >> 31 ? ((out->pc >> 12) + offset) << 12 : out->pc + offset);
    } else if ((word & 0xbf800000) == 0x91000000) { /* add or sub with an immediate */
        uint64_t amount = (uint64_t)bits(word, 10, 12) << 12 * bits(word, 22, 1);

        to = to_or_sp;
        lap_data_flow_set_sum(out, to, (int)bits(word, 5, 5), bits(word, 30, 1) ? -amount : amount);
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov */
        lap_data_flow_set_sum(out, to, plain_register(word, 16), 0);
    } else if ((word & 0xffe00000) == 0x8b000000) { /* add with a register, shifted left */
        lap_data_flow_set_sum(out, to, plain_register(word, 5), 0);
        out->index = plain_register(word, 16);
        out->scale = UINT64_C(1) << bits(word, 10, 6);
    } else if (!bits(word, 29, 1) || (word & 0x7f800000) == 0x32000000) {
        /* Those that set no flags, and orr with an immediate, may write the stack pointer. */
        to = to_or_sp;
    }
    out->kind = to == LAP_NO_REGISTER ? LAP_FLOW_OTHER : out->kind;
    writes(out, to);
}

static void decode_branch(uint32_t word, struct lap_data_flow *out)
{
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        out->kind = word >> 31 ? LAP_FLOW_CALL : LAP_FLOW_JUMP;
        out->target = out->pc + SIZE * signed_bits(word, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
        out->target = out->pc + SIZE * signed_bits(word, 5, 19); /* b.cond, cbz, cbnz */
    } else if ((word & 0x7e000000) == 0x36000000) {              /* tbz, tbnz */
        out->target = out->pc + SIZE * signed_bits(word, 5, 14);
    } else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret */
        out->kind = bits(word, 21, 1) ? LAP_FLOW_CALL : LAP_FLOW_JUMP;
        out->value = plain_register(word, 5);
    } else if ((word & 0xff000000) == 0xd4000000) { /* svc, brk */
        out->kind = LAP_FLOW_CALL;
    } else if ((word & 0xfffff01f) == 0xd503201f) { /* A hint may sign or authenticate these. */
        writes(out, X17);
        writes(out, LR);
    } else {
        writes(out, plain_register(word, 0));
    }
}

/* `first` and `second` are the registers of a load or a store; `is_whole` if they are pointers. */
static void transfer(struct lap_data_flow *out, bool loads, bool is_whole, int first, int second)
{
    out->writes_memory = !loads;
    if (loads) {
        writes(out, first);
        writes(out, second);
    }
    if (is_whole && out->has_address) {
        out->kind = loads ? LAP_FLOW_LOAD : LAP_FLOW_STORE;
        out->value = first;
        out->second = second;
    }
}

/* The mode is 1 to add the offset to the base afterwards, 3 to do so first, and else even. */
static void set_offset(struct lap_data_flow *out, uint64_t offset, unsigned mode)
{
    out->displacement = mode == 1 ? 0 : offset;
    writes(out, mode & 1 ? out->base : LAP_NO_REGISTER);
}

static void decode_memory(uint32_t word, struct lap_data_flow *out)
{
    bool is_vector = bits(word, 26, 1);
    unsigned size = bits(word, 30, 2), operation = bits(word, 22, 2);
    unsigned shift = is_vector && operation > 1 ? 4 : size;
    int first = is_vector ? LAP_NO_REGISTER : plain_register(word, 0);
    bool loads = is_vector ? operation & 1 : operation != 0;
    bool is_whole = !is_vector && size == 3 && operation < 2;

    out->has_address = true;
    out->base = (int)bits(word, 5, 5);
    if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
        shift = 2 + (is_vector ? size : size / 2);
        set_offset(out, signed_bits(word, 15, 7) << shift, bits(word, 23, 2));
        transfer(out, operation & 1, !is_vector && size == 2, first,
                 is_vector ? LAP_NO_REGISTER : plain_register(word, 10));
        return;
    }
    if ((word & 0x3b000000) == 0x39000000) { /* An unsigned offset. */
        out->displacement = (uint64_t)bits(word, 10, 12) << shift;
    } else if ((word & 0x3b200000) == 0x38000000) { /* A signed one. */
        set_offset(out, signed_bits(word, 12, 9), bits(word, 10, 2));
    } else if ((word & 0x3b200c00) == 0x38200800) { /* An index, which may be half a register. */
        out->has_address = bits(word, 13, 2) == 3;
        out->index = plain_register(word, 16);
        out->scale = UINT64_C(1) << shift * bits(word, 12, 1);
    } else if ((word & 0x3b000000) == 0x18000000) { /* A literal. */
        out->base = LAP_NO_REGISTER;
        out->displacement = out->pc + SIZE * signed_bits(word, 5, 19);
        loads = true;
        is_whole = !is_vector && size == 1;
    } else {
        /* Exclusive, atomic and structure accesses have no offset; the later kinds may have one. */
        out->has_address = (word & 0x3f000000) == 0x08000000 || (word & 0xbe000000) == 0x0c000000 ||
                           (word & 0x3f200c00) == 0x38200000;
        out->writes_memory = true;
        out->written = UINT32_MAX;
        return;
    }
    transfer(out, loads, is_whole, first, LAP_NO_REGISTER);
}

bool lap_data_flow_decode_arm(const uint8_t *bytes, size_t size, struct lap_data_flow *out)
{
    uint32_t word;

    if (size < SIZE || out->pc % SIZE)
        return false;
    memcpy(&word, bytes, SIZE);
    out->size = SIZE;
    if ((word & 0x0a000000) == 0x08000000)
        decode_memory(word, out);
    else if ((word & 0x1c000000) == 0x14000000)
        decode_branch(word, out);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        decode_arithmetic(word, out);
    else /* Vectors and floating point. Some move a result to a general register. */
        writes(out, (int)bits(word, 0, 5));
    return true;
}
