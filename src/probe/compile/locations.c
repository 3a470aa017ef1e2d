/* DWARF's location expressions, as a program's operations. What cannot be translated is null. */
#include "probe/compile/compiler.h"

#include "base/macros.h"

#include <dwarf.h>

#define OPTIMISED_OUT "it is optimised out"

enum {
    MAX_OPS = 128,
    MAX_DEPTH = LAP_PROGRAM_DEPTH / 2,
};

struct translation {
    struct lap_compiler *compiler;
    const struct lap_expression *expression;
    bool is_exact; /* Its registers hold at this very instruction, even in a prologue. */
    bool is_typed; /* Its values have types, whose signs the operations would not follow. */
    bool is_own;
};

static bool translate(struct translation *translation, const Dwarf_Op *ops, size_t count);

/* The register that an operation names or adds to; -1 for any other operation. */
static int64_t register_of(const Dwarf_Op *op, bool based)
{
    unsigned first = based ? DW_OP_breg0 : DW_OP_reg0;

    if (op->atom >= first && op->atom < first + 32)
        return op->atom - first;
    return op->atom == (based ? DW_OP_bregx : DW_OP_regx) ? (int64_t)(op->number & 0xffff) : -1;
}

static uint64_t offset_of(const Dwarf_Op *op)
{
    return op->atom == DW_OP_bregx ? op->number2 : op->number;
}

bool lap_expression_uses_frame(const struct lap_compiler *compiler,
                               const struct lap_expression *expression)
{
    const struct lap_arch_info *arch = compiler->module->arch;

    for (size_t i = 0; i < expression->count; i++) {
        const Dwarf_Op *op = &expression->ops[i];
        int64_t number = register_of(op, true);

        if (op->atom == DW_OP_fbreg || op->atom == DW_OP_call_frame_cfa || number == arch->sp ||
            number == arch->fp)
            return true;
    }
    return false;
}

static bool push_register(struct translation *translation, uint64_t number, uint64_t offset)
{
    struct lap_compiler *compiler = translation->compiler;
    const struct lap_arch_info *arch = compiler->module->arch;
    enum lap_place_kind kind = compiler->point->kind;
    uint64_t vector = number - arch->first_vector;

    /* A tracepoint's variables are read from inside its call, and a return's after the epilogue. */
    if (kind == LAP_PLACE_TRACEPOINT &&
        (number >= arch->pc || !(number == arch->sp || arch->callee_saved >> number & 1)))
        return false;
    if (kind == LAP_PLACE_RETURN && !translation->is_exact)
        return false;
    if (number < arch->pc)
        lap_emit_op(compiler, LAP_OP_REGISTER, (unsigned)number, offset);
    else if (vector < arch->vector_count && !offset)
        lap_emit_op(compiler, LAP_OP_VECTOR, (unsigned)vector, 0);
    else
        return false;
    return true;
}

static uint64_t lookup_address(const struct lap_compiler *compiler)
{
    return compiler->point->address - (compiler->point->kind == LAP_PLACE_TRACEPOINT);
}

/* The canonical frame address, plus an offset. A return has the stack pointer of the entry. */
static bool push_frame(struct translation *translation, uint64_t offset)
{
    struct lap_compiler *compiler = translation->compiler;
    const struct lap_arch_info *arch = compiler->module->arch;
    struct lap_expression rule;
    struct translation inner = {compiler, &rule, .is_exact = true};

    if (compiler->at_entry || compiler->point->kind == LAP_PLACE_RETURN)
        return push_register(&inner, arch->sp, offset + (arch->call_pushes ? sizeof(uint64_t) : 0));
    if (!lap_module_frame_rule(compiler->module, lookup_address(compiler), &rule) ||
        !translate(&inner, rule.ops, rule.count))
        return false;
    lap_emit_op(compiler, LAP_OP_CONSTANT, 0, offset);
    lap_emit_op(compiler, LAP_OP_ADD, 0, 0);
    return true;
}

/* How far the canonical frame address lies above a register in the middle of the function. */
static bool distance_in_body(struct lap_compiler *compiler, int64_t number, uint64_t *out)
{
    Dwarf_Addr base, start, end;
    struct lap_expression rule;

    if (number != compiler->module->arch->fp ||
        dwarf_ranges(&compiler->scope.dies[0], 0, &base, &start, &end) <= 0)
        return false;
    for (uint64_t at = start; at < end && at < start + 64; at++) {
        if (lap_module_frame_rule(compiler->module, at, &rule) && rule.count == 1 &&
            register_of(rule.ops, true) == number) {
            *out = offset_of(rule.ops);
            return true;
        }
    }
    return false;
}

static bool push_frame_base(struct translation *translation, uint64_t offset)
{
    struct lap_compiler *compiler = translation->compiler;
    bool returning = compiler->point->kind == LAP_PLACE_RETURN, pushed;
    struct lap_expression base;
    uint64_t distance;

    if (!compiler->scope.count ||
        !lap_die_expression(&compiler->scope.dies[0], DW_AT_frame_base, lookup_address(compiler),
                            &base) ||
        base.count != 1)
        return false;

    int64_t named = register_of(base.ops, false), based = register_of(base.ops, true);
    if (base.ops->atom == DW_OP_call_frame_cfa)
        pushed = push_frame(translation, offset);
    else if (returning)
        pushed = distance_in_body(compiler, named, &distance) &&
                 push_frame(translation, offset - distance);
    else if (compiler->at_entry || (named < 0 && based < 0))
        pushed = false;
    else
        pushed = named >= 0
                     ? push_register(translation, (uint64_t)named, offset)
                     : push_register(translation, (uint64_t)based, offset + offset_of(base.ops));
    /* The frame is given up by then, and only the red zone is safe from signal handlers. */
    if (pushed && returning)
        lap_emit_op(compiler, LAP_OP_LIVE, 0, compiler->module->arch->red_zone);
    return pushed;
}

static bool push_indexed(struct translation *translation, const Dwarf_Op *op, bool is_address)
{
    Dwarf_Attribute attribute = translation->expression->attribute, entry;
    Dwarf_Addr value;

    if (dwarf_getlocation_attr(&attribute, op, &entry) != 0 ||
        (is_address ? dwarf_formaddr(&entry, &value) : dwarf_formudata(&entry, &value)) != 0)
        return false;
    lap_emit_op(translation->compiler, is_address ? LAP_OP_ADDRESS : LAP_OP_CONSTANT, 0, value);
    return !is_address || value > 1;
}

/* What a register held at the function's entry is known there, and nowhere else. */
static bool push_entry_value(struct translation *translation, const Dwarf_Op *op)
{
    Dwarf_Attribute attribute = translation->expression->attribute, inner;
    Dwarf_Op *ops;
    size_t count;

    return translation->compiler->at_entry && dwarf_getlocation_attr(&attribute, op, &inner) == 0 &&
           dwarf_getlocation(&inner, &ops, &count) == 0 && count == 1 &&
           register_of(ops, false) >= 0 &&
           push_register(translation, (uint64_t)register_of(ops, false), 0);
}

static bool convert(struct translation *translation, const Dwarf_Op *op)
{
    Dwarf_Attribute attribute = translation->expression->attribute;
    Dwarf_Die die;

    if (!op->number) /* To an untyped value. */
        return true;
    if (dwarf_getlocation_die(&attribute, op, &die) != 0)
        return false;

    struct lap_probe_type type = lap_type_from(translation->compiler->module, &die);
    translation->is_typed = true;
    lap_emit_extend(translation->compiler, &type);
    return type.sort == LAP_SORT_INTEGER;
}

static bool translate_arithmetic(struct translation *translation, const Dwarf_Op *op)
{
    static const struct {
        uint8_t atom, code, size, operand;
        bool has_sign;
    } table[] = {
        {DW_OP_plus, LAP_OP_ADD},
        {DW_OP_minus, LAP_OP_SUBTRACT},
        {DW_OP_mul, LAP_OP_MULTIPLY},
        {DW_OP_and, LAP_OP_AND},
        {DW_OP_or, LAP_OP_OR},
        {DW_OP_xor, LAP_OP_XOR},
        {DW_OP_shl, LAP_OP_SHIFT_LEFT},
        {DW_OP_div, LAP_OP_DIVIDE, 0, 1, true},
        {DW_OP_mod, LAP_OP_REMAINDER, 0, 0, true},
        {DW_OP_shr, LAP_OP_SHIFT_RIGHT, 0, 0, true},
        {DW_OP_shra, LAP_OP_SHIFT_RIGHT, 0, 1, true},
        {DW_OP_eq, LAP_OP_COMPARE, LAP_EQUAL, 1, true},
        {DW_OP_ne, LAP_OP_COMPARE, LAP_LESS | LAP_GREATER, 1, true},
        {DW_OP_lt, LAP_OP_COMPARE, LAP_LESS, 1, true},
        {DW_OP_le, LAP_OP_COMPARE, LAP_LESS | LAP_EQUAL, 1, true},
        {DW_OP_gt, LAP_OP_COMPARE, LAP_GREATER, 1, true},
        {DW_OP_ge, LAP_OP_COMPARE, LAP_GREATER | LAP_EQUAL, 1, true},
        {DW_OP_dup, LAP_OP_PICK},
        {DW_OP_over, LAP_OP_PICK, 0, 1},
        {DW_OP_drop, LAP_OP_DROP},
        {DW_OP_swap, LAP_OP_SINK, 0, 1},
        {DW_OP_rot, LAP_OP_SINK, 0, 2},
    };

    for (size_t i = 0; i < LAP_COUNT(table); i++) {
        if (table[i].atom == op->atom && !(table[i].has_sign && translation->is_typed)) {
            lap_emit_op(translation->compiler, table[i].code, table[i].size, table[i].operand);
            return true;
        }
    }
    return false;
}

static bool apply(struct lap_compiler *compiler, enum lap_opcode code, uint64_t constant)
{
    lap_emit_op(compiler, LAP_OP_CONSTANT, 0, constant);
    lap_emit_op(compiler, code, 0, 0);
    return true;
}

static bool translate_op(struct translation *translation, const Dwarf_Op *op)
{
    struct lap_compiler *compiler = translation->compiler;
    uint64_t offset;

    if (register_of(op, true) >= 0)
        return push_register(translation, (uint64_t)register_of(op, true), offset_of(op));
    if ((op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) ||
        (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)) {
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0,
                    op->atom >= DW_OP_lit0 ? (uint64_t)op->atom - DW_OP_lit0 : op->number);
        return true;
    }
    switch (op->atom) {
    case DW_OP_addr: /* Linkers move the data that they discard to 0, 1 or -1. */
        lap_emit_op(compiler, LAP_OP_ADDRESS, 0, op->number);
        return op->number + 1 > 2;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return push_indexed(translation, op, true);
    case DW_OP_constx:
    case DW_OP_GNU_const_index:
        return push_indexed(translation, op, false);
    case DW_OP_fbreg:
        return push_frame_base(translation, op->number);
    case DW_OP_call_frame_cfa:
        return !translation->is_exact && push_frame(translation, 0);
    case DW_OP_form_tls_address:
    case DW_OP_GNU_push_tls_address:
        if (!lap_module_tls_offset(compiler->module, &offset)) {
            compiler->absence = "it is thread-local in a library";
            return false;
        }
        lap_emit_op(compiler, LAP_OP_THREAD, 0, offset);
        lap_emit_op(compiler, LAP_OP_ADD, 0, 0);
        return true;
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return push_entry_value(translation, op);
    case DW_OP_deref:
    case DW_OP_deref_size:
        lap_emit_op(compiler, LAP_OP_LOAD, op->atom == DW_OP_deref ? 8 : (unsigned)op->number, 0);
        return op->atom == DW_OP_deref || op->number - 1 < 8;
    case DW_OP_plus_uconst:
        return apply(compiler, LAP_OP_ADD, op->number);
    case DW_OP_neg:
        return apply(compiler, LAP_OP_MULTIPLY, UINT64_MAX);
    case DW_OP_not:
        return apply(compiler, LAP_OP_XOR, UINT64_MAX);
    case DW_OP_pick:
        lap_emit_op(compiler, LAP_OP_PICK, 0, op->number);
        return op->number < MAX_DEPTH;
    case DW_OP_convert:
    case DW_OP_GNU_convert:
        return convert(translation, op);
    case DW_OP_bra:
    case DW_OP_skip:
        lap_emit_op(compiler, op->atom == DW_OP_bra ? LAP_OP_SKIP_IF : LAP_OP_SKIP, 0, 0);
        return (int16_t)op->number >= 0;
    case DW_OP_nop:
        return true;
    default:
        return translate_arithmetic(translation, op);
    }
}

static bool translate(struct translation *translation, const Dwarf_Op *ops, size_t count)
{
    struct lap_compiler *compiler = translation->compiler;
    size_t starts[MAX_OPS + 1];

    if (!count || count > MAX_OPS)
        return false;
    for (size_t i = 0; i < count; i++) {
        starts[i] = compiler->code.count;
        if (!translate_op(translation, &ops[i]))
            return false;
    }
    starts[count] = compiler->code.count;
    for (size_t i = 0, to; i < count && compiler->status == 0; i++) {
        if (ops[i].atom != DW_OP_bra && ops[i].atom != DW_OP_skip)
            continue;
        for (to = i + 1; to < count && ops[to].offset < ops[i].offset + 3 + ops[i].number;)
            to++;
        compiler->code.items[starts[i]].operand = starts[to] - starts[i] - 1;
    }
    translation->is_own = count == 1 && (ops->atom == DW_OP_fbreg || ops->atom == DW_OP_addr ||
                                         ops->atom == DW_OP_addrx ||
                                         register_of(ops, true) == compiler->module->arch->sp);
    return true;
}

static struct translation begin(struct lap_compiler *compiler, const struct lap_storage *storage)
{
    return (struct translation){compiler, &storage->expression, storage->is_made};
}

bool lap_storage_push_address(struct lap_compiler *compiler, const struct lap_storage *storage,
                              bool *is_own)
{
    struct translation translation = begin(compiler, storage);
    size_t start = compiler->code.count;

    /* Pieces, registers and computed values each have an operation that does not translate. */
    if (!translate(&translation, storage->expression.ops, storage->expression.count)) {
        compiler->code.count = start;
        return false;
    }
    *is_own = translation.is_own;
    return true;
}

static bool push_constant(struct lap_compiler *compiler, const void *bytes, size_t available,
                          uint64_t offset, unsigned size)
{
    uint64_t value = 0;

    if (offset > available || size > available - offset)
        return false;
    memcpy(&value, (const char *)bytes + offset, size);
    lap_emit_op(compiler, LAP_OP_CONSTANT, 0, value);
    return true;
}

/* Pushes bytes of one piece. Those above `size` may be left over from a register. */
static bool push_piece(struct translation *translation, const Dwarf_Op *ops, size_t count,
                       uint64_t offset, unsigned size)
{
    struct lap_compiler *compiler = translation->compiler;
    Dwarf_Attribute attribute = translation->expression->attribute;
    bool is_value = count && ops[count - 1].atom == DW_OP_stack_value;
    Dwarf_Block block;

    if (count == 1 && ops->atom == DW_OP_implicit_value)
        return dwarf_getlocation_implicit_value(&attribute, ops, &block) == 0 &&
               push_constant(compiler, block.data, block.length, offset, size);
    if (count == 1 && register_of(ops, false) >= 0) {
        if (!push_register(translation, (uint64_t)register_of(ops, false), 0))
            return false;
    } else if (count == 2 && is_value &&
               (ops->atom == DW_OP_regval_type || ops->atom == DW_OP_GNU_regval_type)) {
        if (!push_register(translation, ops->number, 0))
            return false;
    } else if (!translate(translation, ops, count - is_value)) {
        return false;
    } else if (!is_value) {
        lap_emit_op(compiler, translation->is_own ? LAP_OP_LOAD_OWN : LAP_OP_LOAD, size, offset);
        return true;
    }
    if (offset)
        apply(compiler, LAP_OP_SHIFT_RIGHT, 8 * offset);
    return offset + size <= sizeof(uint64_t);
}

static bool push_bytes(struct lap_compiler *compiler, const struct lap_storage *storage,
                       uint64_t offset, unsigned size)
{
    struct translation translation = begin(compiler, storage);
    const Dwarf_Op *ops = storage->expression.ops;
    size_t first = 0;

    if (storage->size)
        return push_constant(compiler,
                             storage->bytes ? (const void *)storage->bytes : &storage->constant,
                             storage->size, offset, size);
    for (size_t i = 0; i < storage->expression.count; i++) {
        if (ops[i].atom == DW_OP_bit_piece)
            return false;
        if (ops[i].atom != DW_OP_piece)
            continue;
        if (offset < ops[i].number)
            return offset + size <= ops[i].number &&
                   push_piece(&translation, ops + first, i - first, offset, size);
        offset -= ops[i].number;
        first = i + 1;
    }
    return !first && push_piece(&translation, ops, storage->expression.count, offset, size);
}

void lap_storage_push_bytes(struct lap_compiler *compiler, const struct lap_storage *storage,
                            uint64_t offset, unsigned size)
{
    size_t start = compiler->code.count;

    if (!push_bytes(compiler, storage, offset, size)) {
        compiler->code.count = start;
        lap_emit_null(compiler, OPTIMISED_OUT);
    }
}
