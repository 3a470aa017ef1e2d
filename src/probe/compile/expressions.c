/* Operators and casts, with C's conversions. A value on the stack is extended to 64 bits. */
#include "probe/compile/compiler.h"

#include "base/macros.h"

static const struct lap_probe_type boolean = {LAP_SORT_BOOLEAN, 1};
static const struct lap_probe_type real = {LAP_SORT_FLOAT, sizeof(double)};

static bool is(const struct lap_term *term, const char *text)
{
    return strcmp(term->text, text) == 0;
}

static void apply(struct lap_compiler *compiler, enum lap_opcode code, uint64_t constant)
{
    lap_emit_op(compiler, LAP_OP_CONSTANT, 0, constant);
    lap_emit_op(compiler, code, 0, 0);
}

static void make_real(struct lap_compiler *compiler, const struct lap_probe_type *type)
{
    if (type->sort != LAP_SORT_FLOAT)
        lap_emit_op(compiler, LAP_OP_TO_REAL, 0, type->is_signed);
    else if (type->size == sizeof(float))
        lap_emit_op(compiler, LAP_OP_WIDEN, 0, 0);
}

static struct lap_probe_type promoted(const struct lap_probe_type *type)
{
    return type->size < sizeof(int) ? lap_type_integer(sizeof(int), true)
                                    : lap_type_integer(type->size, type->is_signed);
}

static struct lap_probe_type common(const struct lap_probe_type *left,
                                    const struct lap_probe_type *right)
{
    struct lap_probe_type a = promoted(left), b = promoted(right);

    if (a.size == b.size)
        return lap_type_integer(a.size, a.is_signed && b.is_signed);
    return a.size > b.size ? a : b;
}

struct lap_operand lap_compile_value(struct lap_compiler *compiler, const struct lap_term *term)
{
    return lap_operand_load(compiler, term, lap_compile_term(compiler, term));
}

void lap_compile_truth(struct lap_compiler *compiler, const struct lap_term *term)
{
    struct lap_operand operand = lap_compile_term(compiler, term);
    struct lap_probe_type type = lap_operand_load(compiler, term, operand).type;

    if (operand.where == LAP_IN_VALUE && type.sort == LAP_SORT_BOOLEAN)
        return;
    if (type.sort == LAP_SORT_FLOAT) /* -0.0 is false too. */
        lap_emit_op(compiler, LAP_OP_UNSIGNED, 0, 8 * type.size - 1);
    lap_emit_op(compiler, LAP_OP_TRUTH, 0, 0);
}

static struct lap_operand compile_unary(struct lap_compiler *compiler, const struct lap_term *term)
{
    if (is(term, "*"))
        return lap_operand_follow(compiler, term, lap_compile_term(compiler, term->left));
    if (is(term, "&"))
        return lap_operand_address(compiler, term, lap_compile_term(compiler, term->left));
    if (is(term, "!")) {
        lap_compile_truth(compiler, term->left);
        apply(compiler, LAP_OP_XOR, 1);
        return lap_operand_value(boolean);
    }

    struct lap_probe_type type = lap_compile_value(compiler, term->left).type;
    if (type.sort == LAP_SORT_FLOAT && is(term, "-")) {
        apply(compiler, LAP_OP_XOR, UINT64_C(1) << (8 * type.size - 1));
        return lap_operand_value(type);
    }
    if (!lap_type_is_whole(&type))
        return lap_compile_fail(compiler, term, "'%s' needs an integer", term->text);
    type = promoted(&type);
    apply(compiler, is(term, "-") ? LAP_OP_MULTIPLY : LAP_OP_XOR, UINT64_MAX);
    lap_emit_extend(compiler, &type);
    return lap_operand_value(type);
}

static struct lap_operand compile_logic(struct lap_compiler *compiler, const struct lap_term *term)
{
    bool either = is(term, "||");

    lap_compile_truth(compiler, term->left);

    size_t jump = compiler->code.count;
    lap_emit_op(compiler, LAP_OP_SETTLED, either, 0);
    lap_compile_truth(compiler, term->right);
    lap_emit_op(compiler, either ? LAP_OP_EITHER : LAP_OP_BOTH, 0, 0);
    if (compiler->status == 0)
        compiler->code.items[jump].operand = compiler->code.count - jump - 1;
    return lap_operand_value(boolean);
}

/* The orders for which a comparison holds; 0 for any other operator. */
static unsigned orders_of(const struct lap_term *term)
{
    if (is(term, "!="))
        return LAP_LESS | LAP_GREATER | LAP_UNORDERED;
    if (is(term, "<<") || is(term, ">>"))
        return 0;
    return (*term->text == '<' ? LAP_LESS : 0) | (*term->text == '>' ? LAP_GREATER : 0) |
           (strchr(term->text, '=') ? LAP_EQUAL : 0);
}

static struct lap_operand compare_text(struct lap_compiler *compiler, const struct lap_term *term)
{
    bool text_is_first = term->left->kind == LAP_TERM_STRING;
    const char *text = (text_is_first ? term->left : term->right)->text;

    if (!is(term, "==") && !is(term, "!="))
        return lap_compile_fail(compiler, term, "strings are compared with '==' or '!='");
    lap_compile_string(compiler, text_is_first ? term->right : term->left);
    lap_emit_op(compiler, LAP_OP_TEXT_IS, 0, lap_emit_text(compiler, text));
    if (is(term, "!="))
        apply(compiler, LAP_OP_XOR, 1);
    return lap_operand_value(boolean);
}

static void swap(struct lap_compiler *compiler)
{
    lap_emit_op(compiler, LAP_OP_SINK, 0, 1);
}

/* Only an int that meets an unsigned int changes its bits. */
static void convert_both(struct lap_compiler *compiler, const struct lap_probe_type *left,
                         const struct lap_probe_type *right, const struct lap_probe_type *to)
{
    if (to->is_signed || to->size == sizeof(uint64_t))
        return;
    if (right->is_signed)
        lap_emit_extend(compiler, to);
    if (left->is_signed) {
        swap(compiler);
        lap_emit_extend(compiler, to);
        swap(compiler);
    }
}

static struct lap_operand compare(struct lap_compiler *compiler, const struct lap_probe_type *left,
                                  const struct lap_probe_type *right, unsigned orders)
{
    struct lap_probe_type type = common(left, right);

    if (left->sort == LAP_SORT_FLOAT || right->sort == LAP_SORT_FLOAT) {
        make_real(compiler, right);
        swap(compiler);
        make_real(compiler, left);
        swap(compiler);
        lap_emit_op(compiler, LAP_OP_COMPARE_REALS, orders, 0);
    } else {
        convert_both(compiler, left, right, &type);
        lap_emit_op(compiler, LAP_OP_COMPARE, orders, type.is_signed);
    }
    return lap_operand_value(boolean);
}

static struct lap_operand move_pointer(struct lap_compiler *compiler, bool adds,
                                       const struct lap_probe_type *left,
                                       const struct lap_probe_type *right)
{
    const struct lap_probe_type *pointer = left->sort == LAP_SORT_POINTER ? left : right;
    uint64_t size = lap_type_target(compiler->module, pointer).size;

    if (left->sort == right->sort) {
        lap_emit_op(compiler, LAP_OP_SUBTRACT, 0, 0);
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, LAP_MAX(size, 1));
        lap_emit_op(compiler, LAP_OP_DIVIDE, 0, true);
        return lap_operand_value(lap_type_integer(sizeof(uint64_t), true));
    }
    if (pointer == right)
        swap(compiler);
    apply(compiler, LAP_OP_MULTIPLY, LAP_MAX(size, 1));
    lap_emit_op(compiler, adds ? LAP_OP_ADD : LAP_OP_SUBTRACT, 0, 0);
    return lap_operand_value(*pointer);
}

static struct lap_operand compile_binary(struct lap_compiler *compiler, const struct lap_term *term)
{
    static const char signs[] = "+-*/%&|^<>";
    static const uint8_t codes[] = {
        LAP_OP_ADD, LAP_OP_SUBTRACT, LAP_OP_MULTIPLY, LAP_OP_DIVIDE,     LAP_OP_REMAINDER,
        LAP_OP_AND, LAP_OP_OR,       LAP_OP_XOR,      LAP_OP_SHIFT_LEFT, LAP_OP_SHIFT_RIGHT,
    };

    if (is(term, "&&") || is(term, "||"))
        return compile_logic(compiler, term);
    if (term->left->kind == LAP_TERM_STRING || term->right->kind == LAP_TERM_STRING)
        return compare_text(compiler, term);

    struct lap_probe_type left = lap_compile_value(compiler, term->left).type;
    struct lap_probe_type right = lap_compile_value(compiler, term->right).type;
    bool left_points = left.sort == LAP_SORT_POINTER, right_points = right.sort == LAP_SORT_POINTER;
    if (orders_of(term))
        return compare(compiler, &left, &right, orders_of(term));
    if (left.sort == LAP_SORT_FLOAT || right.sort == LAP_SORT_FLOAT)
        return lap_compile_fail(compiler, term, "floating-point numbers can only be compared");
    if (is(term, "+") ? left_points != right_points : is(term, "-") && left_points)
        return move_pointer(compiler, is(term, "+"), &left, &right);

    bool shifts = strchr("<>", *term->text);
    struct lap_probe_type type = common(&left, shifts ? &left : &right);
    if (!shifts)
        convert_both(compiler, &left, &right, &type);
    lap_emit_op(compiler, codes[strchr(signs, *term->text) - signs], 0, type.is_signed);
    lap_emit_extend(compiler, &type);
    return lap_operand_value(type);
}

static struct lap_operand compile_cast(struct lap_compiler *compiler, const struct lap_term *term)
{
    struct lap_nearest nearest = {term->text};
    struct lap_probe_type type;
    struct lap_operand operand;

    if (!lap_type_named(compiler->module, term->text, &type, &nearest))
        return lap_compile_fail(compiler, term, "%s has no type '%s'%s", compiler->module->name,
                                term->text, lap_nearest_hint(&nearest));
    for (uint64_t i = 0; i < term->integer; i++)
        type = lap_type_pointer_to(compiler->module, type);
    if (!lap_type_is_scalar(&type))
        return lap_compile_fail(compiler, term, "a cast must be to a number or a pointer");
    if (type.sort == LAP_SORT_FLOAT && term->left->kind == LAP_TERM_ARGUMENT)
        operand = lap_compile_argument(compiler, term->left, &type);
    else if (type.sort == LAP_SORT_FLOAT && term->left->kind == LAP_TERM_RETURN)
        operand = lap_compile_result(compiler, term->left, &type);
    else
        operand = lap_compile_term(compiler, term->left);

    struct lap_probe_type from = lap_operand_load(compiler, term->left, operand).type;
    if (type.sort == LAP_SORT_FLOAT) {
        if (from.sort == type.sort && from.size == type.size)
            return lap_operand_value(from);
        make_real(compiler, &from);
        return lap_operand_value(real);
    }
    if (from.sort == LAP_SORT_FLOAT)
        return lap_compile_fail(compiler, term, "floating-point numbers can only be compared");
    /* A register that holds a bool may have anything above its low byte. */
    if (type.sort != LAP_SORT_BOOLEAN || term->left->kind == LAP_TERM_ARGUMENT ||
        term->left->kind == LAP_TERM_RETURN)
        lap_emit_extend(compiler, &type);
    if (type.sort == LAP_SORT_BOOLEAN)
        lap_emit_op(compiler, LAP_OP_TRUTH, 0, 0);
    return lap_operand_value(type);
}

struct lap_operand lap_compile_term(struct lap_compiler *compiler, const struct lap_term *term)
{
    switch (term->kind) {
    case LAP_TERM_INTEGER:
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, term->integer);
        return lap_operand_value(
            lap_type_integer(term->integer > INT32_MAX ? 8 : 4, term->integer <= INT64_MAX));
    case LAP_TERM_REAL:
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, term->integer);
        return lap_operand_value(real);
    case LAP_TERM_STRING:
        return lap_compile_fail(compiler, term, "a string can only be compared with a value");
    case LAP_TERM_WORD:
        return lap_compile_word(compiler, term);
    case LAP_TERM_VARIABLE:
        return lap_compile_variable(compiler, term);
    case LAP_TERM_ARGUMENT:
        return lap_compile_argument(compiler, term, NULL);
    case LAP_TERM_RETURN:
        return lap_compile_result(compiler, term, NULL);
    case LAP_TERM_MEMBER:
        return lap_operand_member(compiler, term, lap_compile_term(compiler, term->left));
    case LAP_TERM_INDEX:
        return lap_operand_element(compiler, term);
    case LAP_TERM_UNARY:
        return compile_unary(compiler, term);
    case LAP_TERM_BINARY:
        return compile_binary(compiler, term);
    case LAP_TERM_CAST:
        return compile_cast(compiler, term);
    default:
        return lap_compile_fail(compiler, term, "%s() must be a whole field", term->text);
    }
}
