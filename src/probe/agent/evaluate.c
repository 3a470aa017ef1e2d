#include "probe/agent/evaluate.h"

#include "os/libc.h"
#include "probe/agent/guarded.h"

#include <lastlap.h>

#include <errno.h>
#include <sched.h>

#define SIGN (UINT64_C(1) << 63)
#define INFINITE UINT64_C(0x7ff0000000000000)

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

static uint64_t divide(uint64_t a, uint64_t b, bool is_signed, bool remainder)
{
    bool a_negative = is_signed && a & SIGN, b_negative = is_signed && b & SIGN;

    a = a_negative ? -a : a;
    b = b_negative ? -b : b;
    if (!b)
        return 0;
    if (remainder)
        return a_negative ? -(a % b) : a % b;
    return a_negative != b_negative ? -(a / b) : a / b;
}

/* 1 or 0; -1 if the string cannot be read. */
static int text_is(uint64_t address, uint64_t limit, const unsigned char *text)
{
    for (uint64_t byte; limit; limit--, text++) {
        if (!lap_guarded_load(address++, 1, false, &byte))
            return -1;
        if (byte != *text || !byte)
            return byte == *text;
    }
    return !*text;
}

/*
 * The stack. It is a ring that starts full of nulls, so that an expression from damaged DWARF can
 * neither reach outside it nor give a number.
 */
struct machine {
    uint64_t top;
    uint64_t known; /* Bit n: the value n below the top is not null. */
    size_t depth;
    uint64_t *below;
    bool is_lost; /* It is not known which way the program should go on. */
};

LAP_INLINE_ void push(struct machine *machine, uint64_t value, bool is_known)
{
    machine->below[machine->depth++ % LAP_PROGRAM_DEPTH] = machine->top;
    machine->top = value;
    machine->known = machine->known << 1 | is_known;
}

LAP_INLINE_ void pop(struct machine *machine)
{
    machine->known >>= 1;
    machine->top =
        machine->known & 1 ? machine->below[(machine->depth - 1) % LAP_PROGRAM_DEPTH] : 0;
    machine->depth--;
}

LAP_INLINE_ void keep_if(struct machine *machine, bool is_known)
{
    machine->known &= ~UINT64_C(1) | is_known;
}

/* Pops the right operand of two. The left one, now on top, becomes null if that was. */
LAP_INLINE_ uint64_t take_right(struct machine *machine)
{
    uint64_t right = machine->top;
    bool is_known = machine->known & 1;

    pop(machine);
    keep_if(machine, is_known);
    return right;
}

/* One known side may settle "and" or "or", whatever the other is. */
LAP_INLINE_ void join(struct machine *machine, uint64_t settling)
{
    bool both_known = (machine->known & 3) == 3;
    bool is_settled = machine->known & 1 && machine->top == settling;

    pop(machine);
    is_settled |= machine->known & 1 && machine->top == settling;
    machine->top = is_settled ? settling : !settling;
    machine->known |= 1;
    keep_if(machine, is_settled || both_known);
}

/* For LAP_OP_PICK and LAP_OP_SINK, which take the values off and put them back. */
LAP_INLINE_ void shuffle(struct machine *machine, size_t places, bool copies)
{
    uint64_t values[LAP_PROGRAM_DEPTH], known = machine->known;

    for (size_t i = 0; i <= places; i++) {
        values[i] = machine->top;
        pop(machine);
    }
    if (!copies)
        push(machine, values[0], known & 1);
    for (size_t i = places + 1; i-- > !copies;)
        push(machine, values[i], known >> i & 1);
    if (copies)
        push(machine, values[places], known >> places & 1);
}

LAP_INLINE_ void combine(struct machine *machine, const struct lap_hit *hit,
                         const struct lap_op *op)
{
    uint64_t b = take_right(machine), a = machine->top;
    int same;

    switch (op->code) {
    case LAP_OP_ADD:
        machine->top = a + b;
        break;
    case LAP_OP_SUBTRACT:
        machine->top = a - b;
        break;
    case LAP_OP_MULTIPLY:
        machine->top = a * b;
        break;
    case LAP_OP_DIVIDE:
    case LAP_OP_REMAINDER:
        machine->top = divide(a, b, op->operand, op->code == LAP_OP_REMAINDER);
        keep_if(machine, b);
        break;
    case LAP_OP_SHIFT_RIGHT:
        machine->top = op->operand ? (uint64_t)((int64_t)a >> (b < 64 ? b : 63))
                       : b < 64    ? a >> b
                                   : 0;
        break;
    case LAP_OP_SHIFT_LEFT:
        machine->top = b < 64 ? a << b : 0;
        break;
    case LAP_OP_COMPARE_REALS:
        machine->top = (op->size & order_of_reals(a, b)) != 0;
        break;
    case LAP_OP_AND:
        machine->top = a & b;
        break;
    case LAP_OP_OR:
        machine->top = a | b;
        break;
    case LAP_OP_XOR:
        machine->top = a ^ b;
        break;
    default:
        same = machine->known & 1 ? text_is(a, b, lap_program_part(hit->program, op->operand)) : -1;
        machine->top = same > 0;
        keep_if(machine, same >= 0);
    }
}

static uint64_t produce(const struct lap_hit *hit, const struct lap_op *op)
{
    switch (op->code) {
    case LAP_OP_ADDRESS:
        return hit->bias + op->operand;
    case LAP_OP_VECTOR:
        return read_vector(op->size);
    case LAP_OP_THREAD:
        return thread_pointer() + op->operand;
    case LAP_OP_ERRNO:
        return (uint64_t)((const int *)(thread_pointer() + errno_offset))[0];
    default:
        return read_cpu(op->code == LAP_OP_NUMA_NODE);
    }
}

/* Returns how many operations to skip. */
LAP_INLINE_ uint64_t step(struct machine *machine, const struct lap_hit *hit,
                          const struct lap_op *op)
{
    uint64_t value = machine->top, n = op->operand, loaded = 0;
    bool is_known = machine->known & 1;

    switch (op->code) {
    case LAP_OP_NULL:
    case LAP_OP_CONSTANT:
        push(machine, n, op->code == LAP_OP_CONSTANT);
        break;
    case LAP_OP_REGISTER:
        push(machine, hit->registers->r[op->size % LAP_HOOK_REGISTERS] + n, true);
        break;
    case LAP_OP_ADDRESS ... LAP_OP_NUMA_NODE:
        push(machine, produce(hit, op), true);
        break;
    case LAP_OP_LOAD:
    case LAP_OP_LOAD_OWN:
        keep_if(machine, is_known && lap_guarded_load(value + n, op->size,
                                                      op->code == LAP_OP_LOAD_OWN, &loaded));
        machine->top = loaded;
        break;
    case LAP_OP_LIVE:
        keep_if(machine, value + n >= hit->registers->r[LAP_HOOK_SP]);
        break;
    case LAP_OP_IF_RETURNED:
        keep_if(machine, !hit->is_tail_call);
        break;
    case LAP_OP_UNSIGNED:
        machine->top = value << -n % 64 >> -n % 64;
        break;
    case LAP_OP_SIGNED:
        machine->top = (uint64_t)((int64_t)(value << -n % 64) >> -n % 64);
        break;
    case LAP_OP_WIDEN:
        machine->top = widen(value);
        break;
    case LAP_OP_TO_REAL:
        machine->top = n && value & SIGN ? make_real(SIGN, -value, 0) : make_real(0, value, 0);
        break;
    case LAP_OP_TRUTH:
        machine->top = value != 0;
        break;
    case LAP_OP_COMPARE:
        value = take_right(machine);
        machine->top = (op->size & order_of(machine->top, value, n)) != 0;
        break;
    case LAP_OP_BOTH:
    case LAP_OP_EITHER:
        join(machine, op->code == LAP_OP_EITHER);
        break;
    case LAP_OP_PICK:
    case LAP_OP_SINK:
        shuffle(machine, n % LAP_PROGRAM_DEPTH, op->code == LAP_OP_PICK);
        break;
    case LAP_OP_DROP:
        pop(machine);
        break;
    case LAP_OP_SKIP:
        return n;
    case LAP_OP_SKIP_IF:
        pop(machine);
        machine->is_lost |= !is_known;
        return value ? n : 0;
    case LAP_OP_SETTLED:
        return is_known && value == op->size ? n : 0;
    default:
        combine(machine, hit, op);
    }
    return 0;
}

void lap_evaluate(const struct lap_hit *hit, uint32_t code, struct lap_outcome *out)
{
    uint64_t below[LAP_PROGRAM_DEPTH];
    struct machine machine = {.below = below, .is_lost = hit->is_blind};

    for (const struct lap_op *op = lap_program_part(hit->program, code);
         op->code && !machine.is_lost; op++)
        op += step(&machine, hit, op);
    out->first = out->last = machine.top;
    if (machine.depth > 1) {
        take_right(&machine);
        out->first = machine.top;
    }
    out->is_null = machine.is_lost || !(machine.known & 1);
}
