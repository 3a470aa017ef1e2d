/* The DWARF expressions of call frame information: PLT entries, realigned stacks, assembly. */
#include "record/unwind/cfi.h"

/* DW_OP_* */
enum {
    ADDRESS = 0x03,
    DEREFERENCE = 0x06,
    CONSTANT_U8 = 0x08, /* Then signed and unsigned in turn, doubling in size. */
    CONSTANT_I64 = 0x0f,
    CONSTANT_ULEB = 0x10,
    CONSTANT_SLEB = 0x11,
    DUPLICATE = 0x12,
    DROP = 0x13,
    OVER = 0x14,
    PICK = 0x15,
    SWAP = 0x16,
    ROTATE = 0x17,
    ABSOLUTE = 0x19,
    AND = 0x1a,
    DIVIDE = 0x1b,
    MINUS = 0x1c,
    MODULO = 0x1d,
    MULTIPLY = 0x1e,
    NEGATE = 0x1f,
    NOT = 0x20,
    OR = 0x21,
    PLUS = 0x22,
    PLUS_CONSTANT = 0x23,
    SHIFT_LEFT = 0x24,
    SHIFT_RIGHT = 0x25,
    SHIFT_RIGHT_SIGNED = 0x26,
    XOR = 0x27,
    BRANCH = 0x28,
    EQUAL = 0x29,
    AT_LEAST = 0x2a,
    GREATER = 0x2b,
    AT_MOST = 0x2c,
    LESS = 0x2d,
    UNEQUAL = 0x2e,
    SKIP = 0x2f,
    LITERAL_0 = 0x30,
    LITERAL_31 = 0x4f,
    REGISTER_0 = 0x70,
    REGISTER_31 = 0x8f,
    REGISTER_EXTENDED = 0x92,
    DEREFERENCE_SIZE = 0x94,
    NOP = 0x96,
};

#define MAX_DEPTH 16
#define MAX_STEPS 256 /* A branch may go backwards. */

/* Any failure sets code.overrun. */
struct evaluator {
    struct lap_cursor code;
    struct lap_stack_window *stack;
    struct lap_unwind_registers *registers;
    uintptr_t values[MAX_DEPTH];
    unsigned depth;
};

static uintptr_t fail(struct evaluator *state)
{
    state->code.overrun = true;
    return 0;
}

static void push(struct evaluator *state, uintptr_t value)
{
    if (state->depth < MAX_DEPTH)
        state->values[state->depth++] = value;
    else
        fail(state);
}

static uintptr_t pop(struct evaluator *state)
{
    return state->depth ? state->values[--state->depth] : fail(state);
}

static uintptr_t peek(struct evaluator *state, unsigned below_top)
{
    return below_top < state->depth ? state->values[state->depth - 1 - below_top] : fail(state);
}

/* Moves the top value down past `count` others. */
static void sink(struct evaluator *state, unsigned count)
{
    uintptr_t top = peek(state, 0);

    if (count >= state->depth) {
        fail(state);
        return;
    }
    for (unsigned i = 1; i <= count; i++)
        state->values[state->depth - i] = state->values[state->depth - i - 1];
    state->values[state->depth - count - 1] = top;
}

static uintptr_t dereference(struct evaluator *state, unsigned size)
{
    uintptr_t value;

    if (size < 1 || size > sizeof(value) || !lap_stack_read(state->stack, pop(state), &value))
        return fail(state);
    return value & (UINTPTR_MAX >> (64 - 8 * size));
}

static uintptr_t register_plus_offset(struct evaluator *state, uint64_t number)
{
    uintptr_t value;

    if (!lap_unwind_register(state->registers, number, &value))
        return fail(state);
    return value + lap_dwarf_sleb(&state->code);
}

static uintptr_t combine(struct evaluator *state, uint8_t opcode)
{
    uintptr_t right = pop(state), left = pop(state);
    intptr_t signed_right = (intptr_t)right, signed_left = (intptr_t)left;

    switch (opcode) {
    case AND:
        return left & right;
    case OR:
        return left | right;
    case XOR:
        return left ^ right;
    case PLUS:
        return left + right;
    case MINUS:
        return left - right;
    case MULTIPLY:
        return left * right;
    case DIVIDE:
        if (signed_right == -1)
            return -left;
        return right ? (uintptr_t)(signed_left / signed_right) : fail(state);
    case MODULO:
        return right ? left % right : fail(state);
    case SHIFT_LEFT:
        return right < 64 ? left << right : 0;
    case SHIFT_RIGHT:
        return right < 64 ? left >> right : 0;
    case SHIFT_RIGHT_SIGNED:
        return (uintptr_t)(signed_left >> LAP_MIN(right, 63));
    case EQUAL:
        return left == right;
    case UNEQUAL:
        return left != right;
    case AT_LEAST:
        return signed_left >= signed_right;
    case GREATER:
        return signed_left > signed_right;
    case AT_MOST:
        return signed_left <= signed_right;
    case LESS:
        return signed_left < signed_right;
    default:
        return fail(state);
    }
}

/* The result of an operation that pushes one. */
static uintptr_t compute(struct evaluator *state, uint8_t opcode)
{
    struct lap_cursor *code = &state->code;

    switch (opcode) {
    case LITERAL_0 ... LITERAL_31:
        return opcode - LITERAL_0;
    case CONSTANT_U8 ... CONSTANT_I64: {
        size_t width = 1U << (opcode - CONSTANT_U8) / 2;

        return opcode & 1 ? (uintptr_t)lap_dwarf_signed(code, width) : lap_cursor_uint(code, width);
    }
    case ADDRESS:
        return lap_cursor_u64(code);
    case CONSTANT_ULEB:
        return lap_dwarf_uleb(code);
    case CONSTANT_SLEB:
        return lap_dwarf_sleb(code);
    case REGISTER_0 ... REGISTER_31:
        return register_plus_offset(state, opcode - REGISTER_0);
    case REGISTER_EXTENDED:
        return register_plus_offset(state, lap_dwarf_uleb(code));
    case DEREFERENCE:
        return dereference(state, sizeof(uintptr_t));
    case DEREFERENCE_SIZE:
        return dereference(state, lap_cursor_u8(code));
    case DUPLICATE:
        return peek(state, 0);
    case OVER:
        return peek(state, 1);
    case PICK:
        return peek(state, lap_cursor_u8(code));
    case ABSOLUTE:
        return (intptr_t)peek(state, 0) < 0 ? -pop(state) : pop(state);
    case NEGATE:
        return -pop(state);
    case NOT:
        return ~pop(state);
    case PLUS_CONSTANT:
        return pop(state) + lap_dwarf_uleb(code);
    default:
        return combine(state, opcode);
    }
}

static void run_operation(struct evaluator *state)
{
    uint8_t opcode = lap_cursor_u8(&state->code);

    if (opcode == SKIP || opcode == BRANCH) {
        int64_t distance = lap_dwarf_signed(&state->code, 2);

        if (opcode == SKIP || pop(state))
            lap_cursor_seek(&state->code, state->code.position + distance);
    } else if (opcode == SWAP || opcode == ROTATE) {
        sink(state, opcode == SWAP ? 1 : 2);
    } else if (opcode == DROP) {
        pop(state);
    } else if (opcode != NOP) {
        push(state, compute(state, opcode));
    }
}

bool lap_cfi_evaluate(struct lap_cursor code, const uintptr_t *cfa, struct lap_stack_window *stack,
                      struct lap_unwind_registers *registers, uintptr_t *out)
{
    struct evaluator state = {.code = code, .stack = stack, .registers = registers};

    if (cfa)
        push(&state, *cfa);
    for (unsigned steps = 0; lap_cursor_left(&state.code); steps++) {
        if (steps == MAX_STEPS || state.code.overrun)
            return false;
        run_operation(&state);
    }
    *out = pop(&state);
    return !state.code.overrun;
}
