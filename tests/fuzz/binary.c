/*
 * Takes the input as a binary and asks it everything: names, types and, with the same bytes for a
 * stack, unwinding. This covers what we do with the answers of libelf and libdw.
 */
#include "base/macros.h"
#include "symbols/types.h"
#include "symbols/unwind.h"

#include "fuzz/input_file.h"

#define STACK 0x7000000

struct thread {
    struct lap_unwind_target target;
    struct lap_binary *binary;
    const uint8_t *stack;
    size_t size;
};

static bool read_stack(struct lap_unwind_target *target, uint64_t address, uint64_t *value)
{
    const struct thread *thread = LAP_CONTAINER(target, struct thread, target);

    if (address - STACK > thread->size - sizeof *value)
        return false;
    memcpy(value, thread->stack + (address - STACK), sizeof *value);
    return true;
}

static bool find_module(struct lap_unwind_target *target, uint64_t address,
                        struct lap_binary **binary, uint64_t *bias)
{
    *binary = LAP_CONTAINER(target, struct thread, target)->binary;
    *bias = 0;
    return address < STACK;
}

static void unwind_from(struct thread *thread, uint64_t address)
{
    const struct lap_arch_info *arch = lap_arch_info(thread->target.arch);
    struct lap_registers registers = {.known = UINT64_MAX};
    struct lap_unwound unwound = {0};

    registers.values[arch->pc] = address;
    registers.values[arch->sp] = registers.values[arch->fp] = STACK + address % 512 * 8;
    lap_symbols_unwind(&thread->target, &registers, 8, &unwound, NULL);
    LAP_VEC_FREE(&unwound.frames);
}

static size_t touch(const struct lap_value *value)
{
    size_t sum = 0;

    for (; value; value = value->next) {
        sum += (value->name ? strlen(value->name) : 0) + (value->label ? strlen(value->label) : 0);
        if (value->kind == LAP_VALUE_STRUCT || value->kind == LAP_VALUE_ARRAY)
            sum += touch(value->first);
        else if ((value->kind == LAP_VALUE_TEXT || value->kind == LAP_VALUE_BYTES) && value->size)
            sum += value->bytes[value->size - 1];
    }
    return sum;
}

static size_t read_any(struct lap_value_memory *memory, uint64_t address, void *out, size_t size)
{
    (void)memory;
    memset(out, (int)address, size);
    return size;
}

/* The seeds define this type. Its bytes end where the input does, to catch a read beyond. */
static void decode(struct lap_binary *binary, const uint8_t *data, size_t size)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    const struct lap_c_type *type;
    size_t taken = size % 64;

    if (lap_binary_find_type(binary, "struct sample", 64, &type) == LAP_TYPE_FOUND) {
        volatile size_t sum = touch(lap_value_decode(
            type, data + size - taken, taken, &(struct lap_value_memory){read_any}, 8, &pool));

        (void)sum;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    struct thread thread = {{LAP_ARCH_X86_64, read_stack, find_module}, NULL, data, size};
    const struct lap_location *locations;
    const struct lap_tail_call *calls;
    struct lap_segment segment;

    if (size < 64 || lap_symbols_open(NULL, &symbols, NULL) < 0)
        return 0;
    thread.binary = lap_symbols_find(symbols, input_file(data, size), NULL, 0);
    if (!thread.binary)
        return 0;
    if (lap_arch_of_elf(data[18]) == LAP_ARCH_AARCH64)
        thread.target.arch = LAP_ARCH_AARCH64;
    for (size_t i = 0; i < 4 && lap_binary_segment(thread.binary, i, &segment); i++)
        for (uint64_t back = 1; segment.code && back < 512; back += back < 128 ? 1 : 24) {
            lap_binary_locate(thread.binary, segment.address + segment.size - back, &locations);
            lap_binary_tail_calls(thread.binary, segment.address + segment.size - back, 0, &calls);
            unwind_from(&thread, segment.address + segment.size - back);
        }
    lap_binary_may_mention(thread.binary, "struct sample");
    decode(thread.binary, data, size);
    return 0;
}
