#include "probe/agent/evaluate.h"

#include "probe/agent/guarded.h"

#include <errno.h>
#include <sched.h>

#define SIGN (UINT64_C(1) << 63)
#define INFINITE UINT64_C(0x7ff0000000000000)

struct value {
    uint64_t bits;
    bool is_null;
};

/* The same in every thread. Asking libc at each hit could run into another hook. */
static uintptr_t errno_offset;

static uintptr_t thread_pointer(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

void lap_evaluate_init(void)
{
    errno_offset = (uintptr_t)&errno - thread_pointer();
}

/* clang-format off */
#define EACH_OF_16(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#ifdef __x86_64__
#define EACH_VECTOR(X) EACH_OF_16(X)
#define READ_VECTOR(n) "movq %%xmm" #n ", %0"
#else
#define EACH_VECTOR(X) EACH_OF_16(X) \
    X(16) X(17) X(18) X(19) X(20) X(21) X(22) X(23) X(24) X(25) X(26) X(27) X(28) X(29) X(30) X(31)
#define READ_VECTOR(n) ".arch_extension fp\nfmov %0, d" #n
#endif
/* clang-format on */

static uint64_t read_vector(unsigned number)
{
    uint64_t bits = 0;

    switch (number) {
#define CASE(n)                                                                                    \
    case n:                                                                                        \
        __asm__ volatile(READ_VECTOR(n) : "=r"(bits));                                             \
        break;
        EACH_VECTOR(CASE)
    default:
        break;
    }
    return bits;
}

static void ask_cpu(void *numbers)
{
    getcpu(numbers, (unsigned *)numbers + 1);
}

static uint64_t read_cpu(bool node)
{
    unsigned numbers[2] = {UINT32_MAX, UINT32_MAX};

    lap_hook_shelter(ask_cpu, numbers);
    return (uint64_t)(int)numbers[node];
}

/*
 * Floating-point numbers are handled as bits, which leaves the program's vector registers and
 * exception flags alone. This gives the double magnitude * 2^exponent, rounded towards zero.
 */
static uint64_t make_real(uint64_t sign, uint64_t magnitude, int exponent)
{
    if (!magnitude)
        return sign;

    int zeros = __builtin_clzll(magnitude);
    return sign | (uint64_t)(1023 + 63 - zeros + exponent) << 52 | magnitude << zeros << 1 >> 12;
}

static uint64_t widen(uint64_t single)
{
    uint64_t sign = single << 32 & SIGN, fraction = single & 0x7fffff;
    int exponent = (int)(single >> 23 & 0xff);

    if (exponent == 0xff)
        return sign | INFINITE | fraction << 29;
    return exponent ? make_real(sign, fraction | 0x800000, exponent - 150)
                    : make_real(sign, fraction, -149);
}

static enum lap_order order_of(uint64_t a, uint64_t b, bool is_signed)
{
    if (a == b)
        return LAP_EQUAL;
    return (is_signed ? (int64_t)a < (int64_t)b : a < b) ? LAP_LESS : LAP_GREATER;
}

static enum lap_order order_of_reals(uint64_t a, uint64_t b)
{
    if ((a & ~SIGN) > INFINITE || (b & ~SIGN) > INFINITE)
        return LAP_UNORDERED;
    return order_of(a & SIGN ? SIGN - a : a, b & SIGN ? SIGN - b : b, true);
}

static struct value divide(uint64_t a, uint64_t b, bool is_signed, bool remainder)
{
    bool a_negative = is_signed && a & SIGN, b_negative = is_signed && b & SIGN;

    if (!b)
        return (struct value){0, true};
    a = a_negative ? -a : a;
    b = b_negative ? -b : b;
    if (remainder)
        return (struct value){a_negative ? -(a % b) : a % b};
    return (struct value){a_negative != b_negative ? -(a / b) : a / b};
}

static struct value text_is(uint64_t address, uint64_t limit, const unsigned char *text)
{
    for (uint64_t byte; limit; limit--, text++) {
        if (!lap_guarded_load(address++, 1, false, &byte))
            return (struct value){0, true};
        if (byte != *text || !byte)
            return (struct value){byte == *text};
    }
    return (struct value){!*text};
}

static struct value combine(const struct lap_hit *hit, const struct lap_op *op, struct value left,
                            struct value right)
{
    uint64_t a = left.bits, b = right.bits, settles = op->code == LAP_OP_EITHER;

    /* One known side may settle these, whatever the other is. */
    if (op->code == LAP_OP_BOTH || op->code == LAP_OP_EITHER)
        return (!left.is_null && a == settles) || (!right.is_null && b == settles)
                   ? (struct value){settles}
                   : (struct value){!settles, left.is_null || right.is_null};
    if (left.is_null || right.is_null)
        return (struct value){0, true};
    switch (op->code) {
    case LAP_OP_ADD:
        return (struct value){a + b};
    case LAP_OP_SUBTRACT:
        return (struct value){a - b};
    case LAP_OP_MULTIPLY:
        return (struct value){a * b};
    case LAP_OP_DIVIDE:
    case LAP_OP_REMAINDER:
        return divide(a, b, op->operand, op->code == LAP_OP_REMAINDER);
    case LAP_OP_SHIFT_RIGHT:
        if (op->operand)
            return (struct value){(uint64_t)((int64_t)a >> (b < 64 ? b : 63))};
        return (struct value){b < 64 ? a >> b : 0};
    case LAP_OP_SHIFT_LEFT:
        return (struct value){b < 64 ? a << b : 0};
    case LAP_OP_COMPARE:
        return (struct value){(op->size & order_of(a, b, op->operand)) != 0};
    case LAP_OP_COMPARE_REALS:
        return (struct value){(op->size & order_of_reals(a, b)) != 0};
    case LAP_OP_AND:
        return (struct value){a & b};
    case LAP_OP_OR:
        return (struct value){a | b};
    case LAP_OP_XOR:
        return (struct value){a ^ b};
    default:
        return text_is(a, b, lap_program_part(hit->program, op->operand));
    }
}

/* Returns false for null. */
static bool transform(const struct lap_hit *hit, const struct lap_op *op, uint64_t *value)
{
    unsigned unused = (64 - op->operand) % 64;

    switch (op->code) {
    case LAP_OP_LOAD:
    case LAP_OP_LOAD_OWN:
        return lap_guarded_load(*value + op->operand, op->size, op->code == LAP_OP_LOAD_OWN, value);
    case LAP_OP_LIVE:
        return *value + op->operand >= hit->registers->r[LAP_HOOK_SP];
    case LAP_OP_IF_RETURNED:
        return !hit->is_tail_call;
    case LAP_OP_UNSIGNED:
        *value = *value << unused >> unused;
        break;
    case LAP_OP_SIGNED:
        *value = (uint64_t)((int64_t)(*value << unused) >> unused);
        break;
    case LAP_OP_WIDEN:
        *value = widen(*value);
        break;
    case LAP_OP_TO_REAL:
        *value =
            op->operand && *value & SIGN ? make_real(SIGN, -*value, 0) : make_real(0, *value, 0);
        break;
    default:
        *value = *value != 0;
    }
    return true;
}

static uint64_t produce(const struct lap_hit *hit, const struct lap_op *op)
{
    switch (op->code) {
    case LAP_OP_REGISTER:
        return hit->registers->r[op->size % LAP_HOOK_REGISTERS] + op->operand;
    case LAP_OP_ADDRESS:
        return hit->bias + op->operand;
    case LAP_OP_VECTOR:
        return read_vector(op->size);
    case LAP_OP_THREAD:
        return thread_pointer() + op->operand;
    case LAP_OP_ERRNO:
        return (uint64_t) * (const int *)(thread_pointer() + errno_offset);
    case LAP_OP_CPU:
    case LAP_OP_NUMA_NODE:
        return read_cpu(op->code == LAP_OP_NUMA_NODE);
    default:
        return op->operand;
    }
}

/* How far below the top an operation looks. */
static uint64_t reach_of(const struct lap_op *op)
{
    if (op->code == LAP_OP_PICK || op->code == LAP_OP_SINK)
        return op->operand;
    return op->code >= LAP_OP_ADD && op->code < LAP_OP_DROP;
}

/* The stack is a ring, so that an expression from damaged DWARF cannot reach outside it. */
#define BELOW(n) stack[(depth - 1 - (n)) % LAP_PROGRAM_DEPTH]

void lap_evaluate(const struct lap_hit *hit, uint32_t code, struct lap_outcome *out)
{
    struct value stack[LAP_PROGRAM_DEPTH], top;
    size_t depth = 0;

    *out = (struct lap_outcome){.is_null = true};
    if (hit->is_blind)
        return;
    for (const struct lap_op *op = lap_program_part(hit->program, code); op->code; op++) {
        if (op->code < LAP_OP_PICK) {
            depth++;
            BELOW(0) = (struct value){produce(hit, op), op->code == LAP_OP_NULL};
        } else if (op->code == LAP_OP_SKIP) {
            op += op->operand;
        } else if (depth <= reach_of(op)) {
            return;
        } else if (op->code == LAP_OP_PICK) {
            top = BELOW(op->operand);
            depth++;
            BELOW(0) = top;
        } else if (op->code < LAP_OP_ADD) {
            BELOW(0).is_null = BELOW(0).is_null || !transform(hit, op, &BELOW(0).bits);
        } else if (op->code < LAP_OP_DROP) {
            BELOW(1) = combine(hit, op, BELOW(1), BELOW(0));
            depth--;
        } else if (op->code == LAP_OP_SINK) {
            for (size_t i = 0; i < op->operand; i++) {
                top = BELOW(i);
                BELOW(i) = BELOW(i + 1);
                BELOW(i + 1) = top;
            }
        } else if (op->code == LAP_OP_SETTLED) {
            op += !BELOW(0).is_null && BELOW(0).bits == op->size ? op->operand : 0;
        } else {
            top = BELOW(0);
            depth--;
            if (op->code == LAP_OP_SKIP_IF && top.is_null)
                return;
            op += op->code == LAP_OP_SKIP_IF && top.bits ? op->operand : 0;
        }
    }
    if (depth)
        *out = (struct lap_outcome){BELOW(0).bits, BELOW(depth > 1).bits,
                                    BELOW(0).is_null || BELOW(depth > 1).is_null};
}
