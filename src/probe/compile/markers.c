/*
 * The arguments of a USDT marker. Its note lists them as the assembler was given them, each after
 * its size, which is negative if it has a sign: "-4@%edi 8@-16(%rbp)", or "-4@x0 8@[sp, 16]".
 */
#include "probe/compile/compiler.h"

#include <ctype.h>

#define SYMBOL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$"

/* Takes the next argument. Spaces in brackets do not end it. */
static struct lap_text next_argument(const char **at)
{
    const char *start = *at += strspn(*at, " ");

    for (int open = 0; **at && (**at != ' ' || open > 0); ++*at)
        open += (**at == '[' || **at == '(') - (**at == ']' || **at == ')');
    return (struct lap_text){start, (size_t)(*at - start)};
}

static bool take(const char **at, char wanted)
{
    *at += strspn(*at, " ");
    return **at == wanted && ++*at;
}

static bool take_number(const char **at, uint64_t *out)
{
    char *end;

    if (!isdigit((unsigned char)(*at)[**at == '-']))
        return false;
    *out = strtoull(*at, &end, 0);
    *at = end;
    return true;
}

/* Pushes the register that is named next. */
static bool take_register(struct lap_compiler *compiler, const char **at)
{
    const struct lap_arch_info *arch = compiler->module->arch;
    char name[8] = "";
    unsigned shift = 0;

    take(at, '%');

    size_t size = strspn(*at, "abcdefghijklmnopqrstuvwxyz0123456789");
    if (size >= sizeof name)
        return false;
    memcpy(name, *at, size);
    *at += size;

    int number = arch->assembler_register(name, &shift);
    if (number < 0)
        return false;
    if ((unsigned)number >= arch->first_vector)
        lap_emit_op(compiler, LAP_OP_VECTOR, (unsigned)number - arch->first_vector, 0);
    else
        lap_emit_op(compiler, LAP_OP_REGISTER, (unsigned)number, 0);
    if (shift) {
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, shift);
        lap_emit_op(compiler, LAP_OP_SHIFT_RIGHT, 0, 0);
    }
    return true;
}

/* Pushes a sum of numbers and symbols, which may be empty: "8+table". */
static bool take_sum(struct lap_compiler *compiler, const char **at, bool *has_symbol)
{
    uint64_t sum = 0, number;

    for (*has_symbol = false; **at && **at != '(' && **at != ']'; take(at, '+')) {
        size_t size = strspn(*at, SYMBOL_CHARACTERS);

        if (take_number(at, &number)) {
            sum += number;
            continue;
        }

        const char *name = lap_pool_copy(&compiler->module->pool, *at, size);
        const struct lap_module_symbol *symbol =
            name && size ? lap_module_variable(compiler->module, name) : NULL;
        if (!symbol || symbol->type == STT_TLS || *has_symbol)
            return false;
        *has_symbol = true;
        sum += symbol->address;
        *at += size;
    }
    lap_emit_op(compiler, *has_symbol ? LAP_OP_ADDRESS : LAP_OP_CONSTANT, 0, sum);
    return true;
}

/* OFFSET(BASE,INDEX,SCALE), where any part may be missing. */
static bool take_x86_address(struct lap_compiler *compiler, const char **at)
{
    uint64_t scale = 1;
    bool has_symbol;

    if (!take_sum(compiler, at, &has_symbol))
        return false;
    if (!take(at, '('))
        return true;
    if (strcmp(*at, "%rip)") == 0) {
        *at += strlen(*at);
        return has_symbol;
    }
    if (**at != ',') {
        if (!take_register(compiler, at))
            return false;
        lap_emit_op(compiler, LAP_OP_ADD, 0, 0);
    }
    if (take(at, ',')) {
        if (!take_register(compiler, at) || (take(at, ',') && !take_number(at, &scale)))
            return false;
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, scale);
        lap_emit_op(compiler, LAP_OP_MULTIPLY, 0, 0);
        lap_emit_op(compiler, LAP_OP_ADD, 0, 0);
    }
    return take(at, ')');
}

/*
 * A number, a register, or ":lo12:SYMBOL", which is the symbol's offset in its page. gcc may name a
 * label there, such as .LANCHOR0, of which the file keeps no trace.
 */
static bool take_arm_offset(struct lap_compiler *compiler, const char **at)
{
    static const char low_bits[] = ":lo12:";
    uint64_t number;
    bool has_symbol;

    take(at, '#');
    if (take_number(at, &number)) {
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, number);
        return true;
    }
    if (strncmp(*at, low_bits, strlen(low_bits)) != 0)
        return **at == 'x' && take_register(compiler, at);
    *at += strlen(low_bits);
    if (!take_sum(compiler, at, &has_symbol))
        return false;
    lap_emit_op(compiler, LAP_OP_UNSIGNED, 0, 12);
    return true;
}

/* [BASE], [BASE, OFFSET], [BASE, INDEX] or [BASE, INDEX, lsl SHIFT], after the bracket. */
static bool take_arm_address(struct lap_compiler *compiler, const char **at)
{
    uint64_t number;

    if (!take_register(compiler, at))
        return false;
    if (!take(at, ','))
        return take(at, ']');
    if (!take_arm_offset(compiler, at))
        return false;
    if (strncmp(*at, ", lsl", 5) == 0) {
        *at += 5;
        take(at, '#');
        if (!take_number(at, &number))
            return false;
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, number);
        lap_emit_op(compiler, LAP_OP_SHIFT_LEFT, 0, 0);
    }
    lap_emit_op(compiler, LAP_OP_ADD, 0, 0);
    return take(at, ']');
}

static bool push_operand(struct lap_compiler *compiler, const char *at, unsigned size)
{
    const char *start = at;
    bool has_symbol, in_memory = false, parsed;

    if (take(&at, '[')) {
        parsed = in_memory = take_arm_address(compiler, &at);
    } else if (take(&at, '$') || take(&at, '#') || !at[strspn(at, "-0123456789")]) {
        parsed = take_sum(compiler, &at, &has_symbol);
    } else if (!(parsed = take_register(compiler, &at))) {
        at = start;
        parsed = in_memory = take_x86_address(compiler, &at);
    }
    if (in_memory)
        lap_emit_op(compiler, LAP_OP_LOAD, size, 0);
    return parsed && !*at;
}

struct lap_operand lap_compile_marker_argument(struct lap_compiler *compiler,
                                               const struct lap_term *term)
{
    const struct lap_module_marker *marker = compiler->point->marker;
    struct lap_probe_type type = lap_type_integer(sizeof(uint64_t), false);
    const char *rest = marker->arguments;
    struct lap_text text = {0};

    for (unsigned count = 0; count < term->integer; count++)
        if (!(text = next_argument(&rest)).size)
            return lap_compile_fail(compiler, term, "%s:%s has %u argument%s", marker->provider,
                                    marker->name, count, count == 1 ? "" : "s");

    const char *argument = lap_pool_copy(&compiler->module->pool, text.start, text.size);
    const char *at = argument ? strchr(argument, '@') : NULL;
    if (at) {
        type.is_signed = *argument == '-';
        type.size = strtoull(argument + type.is_signed, NULL, 10);
    }
    if (!type.size || type.size > sizeof(uint64_t) || (type.size & (type.size - 1)))
        return lap_compile_fail(compiler, term, "no field can hold the argument '%s'", argument);
    if (at && at > argument && at[-1] == 'f' && type.size >= sizeof(float))
        type = (struct lap_probe_type){LAP_SORT_FLOAT, type.size};

    size_t start = compiler->code.count;
    if (!argument || !push_operand(compiler, at ? at + 1 : argument, (unsigned)type.size)) {
        compiler->code.count = start;
        lap_emit_null(compiler, "the marker's note gives a place that cannot be found");
    }
    lap_emit_extend(compiler, &type);
    return lap_operand_value(type);
}
