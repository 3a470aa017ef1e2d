/* Values that have a place: members, elements and what pointers point to, and loading them. */
#include "probe/compile/compiler.h"

struct lap_operand lap_operand_value(struct lap_probe_type type)
{
    return (struct lap_operand){type, LAP_IN_VALUE};
}

/* C++ follows a reference by itself. */
static struct lap_operand settle(struct lap_compiler *compiler, struct lap_operand operand)
{
    return operand.type.is_reference ? lap_operand_follow(compiler, NULL, operand) : operand;
}

struct lap_operand lap_operand_stored(struct lap_compiler *compiler, struct lap_probe_type type,
                                      struct lap_storage storage)
{
    struct lap_operand operand = {type, LAP_IN_STORAGE, .storage = storage};

    if (lap_storage_push_address(compiler, &storage, &operand.is_own))
        operand.where = LAP_IN_MEMORY;
    return settle(compiler, operand);
}

void lap_emit_extend(struct lap_compiler *compiler, const struct lap_probe_type *type)
{
    if (type->size < sizeof(uint64_t))
        lap_emit_op(compiler, type->is_signed ? LAP_OP_SIGNED : LAP_OP_UNSIGNED, 0, 8 * type->size);
}

struct lap_operand lap_operand_address(struct lap_compiler *compiler, const struct lap_term *term,
                                       struct lap_operand operand)
{
    if (operand.where == LAP_IN_VALUE || operand.bits)
        return lap_compile_fail(compiler, term, "this value has no address");
    if (operand.where == LAP_IN_STORAGE) {
        lap_emit_null(compiler, "it is not in memory");
    } else if (operand.offset) {
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, operand.offset);
        lap_emit_op(compiler, LAP_OP_ADD, 0, 0);
    }
    return lap_operand_value(lap_type_pointer_to(compiler->module, operand.type));
}

static struct lap_operand refuse(struct lap_compiler *compiler, const struct lap_term *term,
                                 const struct lap_probe_type *type)
{
    const char *name = lap_type_name(compiler->module, type);
    struct lap_nearest members = {""};
    struct lap_record_member member;

    if (type->sort != LAP_SORT_RECORD)
        return lap_compile_fail(compiler, term, "this is %s, which only bytes(&...) can record",
                                name);
    lap_type_member(compiler->module, type, "", &member, &members);
    return lap_compile_fail(compiler, term, "this is a whole %s: name a member%s%s, or use ref()",
                            name, members.count ? " such as " : "", members.names[0].name);
}

struct lap_operand lap_operand_load(struct lap_compiler *compiler, const struct lap_term *term,
                                    struct lap_operand operand)
{
    struct lap_probe_type type = operand.type;
    unsigned size = operand.bits ? (operand.first_bit + operand.bits + 7) / 8 : (unsigned)type.size;

    if (operand.where == LAP_IN_VALUE)
        return operand;
    if (type.sort == LAP_SORT_ARRAY) {
        operand.type = lap_type_target(compiler->module, &type);
        return lap_operand_address(compiler, term, operand);
    }
    if (!lap_type_is_scalar(&type) || size > sizeof(uint64_t))
        return refuse(compiler, term, &type);
    if (operand.where == LAP_IN_MEMORY)
        lap_emit_op(compiler, operand.is_own ? LAP_OP_LOAD_OWN : LAP_OP_LOAD, size, operand.offset);
    else
        lap_storage_push_bytes(compiler, &operand.storage, operand.offset, size);
    if (operand.first_bit) {
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, operand.first_bit);
        lap_emit_op(compiler, LAP_OP_SHIFT_RIGHT, 0, 0);
    }
    if (operand.bits)
        lap_emit_op(compiler, type.is_signed ? LAP_OP_SIGNED : LAP_OP_UNSIGNED, 0, operand.bits);
    else if (type.is_signed || operand.where == LAP_IN_STORAGE)
        lap_emit_extend(compiler, &type);
    if (operand.is_result)
        lap_emit_op(compiler, LAP_OP_IF_RETURNED, 0, 0);
    return lap_operand_value(type);
}

struct lap_operand lap_operand_follow(struct lap_compiler *compiler, const struct lap_term *term,
                                      struct lap_operand pointer)
{
    pointer = lap_operand_load(compiler, term, pointer);

    struct lap_probe_type target = lap_type_target(compiler->module, &pointer.type);
    if (pointer.type.sort != LAP_SORT_POINTER || target.sort == LAP_SORT_VOID)
        return lap_compile_fail(compiler, term,
                                "it is not known what this points to, since it is %s; cast it, as "
                                "in *(u32 *)$1",
                                lap_type_name(compiler->module, &pointer.type));
    return (struct lap_operand){target, LAP_IN_MEMORY};
}

/* As in a debugger, "." and "->" both do. */
struct lap_operand lap_operand_member(struct lap_compiler *compiler, const struct lap_term *term,
                                      struct lap_operand record)
{
    struct lap_nearest nearest = {term->text};
    struct lap_record_member member;

    if (record.type.sort == LAP_SORT_POINTER || record.type.sort == LAP_SORT_ARRAY)
        record = lap_operand_follow(compiler, term, record);

    const char *name = lap_type_name(compiler->module, &record.type);
    if (record.type.sort != LAP_SORT_RECORD)
        return lap_compile_fail(compiler, term, "%s has no members", name);
    if (!lap_type_member(compiler->module, &record.type, term->text, &member, &nearest))
        return lap_compile_fail(compiler, term, "%s has no member '%s'%s", name, term->text,
                                record.type.size ? lap_nearest_hint(&nearest)
                                                 : ", for DWARF only declares it");
    if (member.is_virtual)
        return lap_compile_fail(compiler, term, "'%s' is in a virtual base, which is not supported",
                                term->text);
    record.type = lap_type_of(compiler->module, &member.die);
    record.offset += member.first_bit / 8;
    record.first_bit = member.bits ? member.first_bit % 8 : 0;
    record.bits = member.bits < 128 ? (unsigned)member.bits : 128;
    return settle(compiler, record);
}

struct lap_operand lap_operand_element(struct lap_compiler *compiler, const struct lap_term *term)
{
    struct lap_operand array = lap_compile_term(compiler, term->left);
    struct lap_probe_type element = lap_type_target(compiler->module, &array.type);
    bool is_fixed = term->right->kind == LAP_TERM_INTEGER;

    /* An array may be in registers, where its elements have no address. */
    if (array.type.sort == LAP_SORT_ARRAY && is_fixed && element.size &&
        term->right->integer < array.type.size / element.size)
        array.type = element;
    else
        array = lap_operand_follow(compiler, term, array);
    if (!array.type.size)
        return lap_compile_fail(compiler, term, "the size of an element is not known");
    if (is_fixed) {
        array.offset += term->right->integer * array.type.size;
        return array;
    }

    struct lap_operand index = lap_compile_value(compiler, term->right);
    if (!lap_type_is_whole(&index.type))
        return lap_compile_fail(compiler, term->right, "a subscript must be an integer");
    lap_emit_op(compiler, LAP_OP_CONSTANT, 0, array.type.size);
    lap_emit_op(compiler, LAP_OP_MULTIPLY, 0, 0);
    lap_emit_op(compiler, LAP_OP_ADD, 0, 0);
    return array;
}
