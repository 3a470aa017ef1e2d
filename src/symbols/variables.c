#include "symbols/variables.h"

#include "base/macros.h"
#include "symbols/binary.h"
#include "symbols/machine.h"

#include <dwarf.h>

enum {
    LARGEST_VALUE = 64 << 10,
    LONGEST_TEXT = 200,
    MOST_CALLERS = 8, /* That an argument may have been passed through unchanged. */
};

struct evaluation {
    struct lap_dwarf_machine machine;
    struct lap_variable_target *target;
    const struct lap_stopped_frame *frame;
    Dwarf_Attribute *attribute; /* That the expression came from. */
    unsigned depth;
};

static bool operand(struct lap_dwarf_machine *machine, const Dwarf_Op *op, uint64_t *value);

static struct evaluation evaluation_in(struct lap_variable_target *target,
                                       const struct lap_stopped_frame *frame,
                                       Dwarf_Attribute *attribute, unsigned depth)
{
    uint64_t cfa = 0;

    if (frame->caller)
        lap_register_get(frame->caller->registers, lap_arch_info(target->unwind.arch)->sp, &cfa);
    return (struct evaluation){
        {&target->unwind, frame->registers, cfa, operand}, target, frame, attribute, depth};
}

/* Evaluates another attribute, in the same frame or in a caller. */
static bool evaluate_other(struct evaluation *self, const struct lap_stopped_frame *frame,
                           Dwarf_Die *die, unsigned name, uint64_t *value)
{
    struct lap_expression expression;

    if (self->depth == 2 * MOST_CALLERS ||
        !lap_die_expression(die, name, frame->address, &expression))
        return false;

    struct evaluation other =
        evaluation_in(self->target, frame, &expression.attribute, self->depth + 1);
    bool known = lap_dwarf_evaluate(&other.machine, expression.ops, expression.count, value);
    self->machine.absent = other.machine.absent;
    return known;
}

/* The DWARF number of the register that an expression consists of; -1 if it is anything else. */
static int64_t register_in(const Dwarf_Op *ops, size_t count)
{
    if (count == 1 && ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31)
        return ops->atom - DW_OP_reg0;
    return count == 1 && ops->atom == DW_OP_regx ? (int64_t)ops->number : -1;
}

/* What a register held when the function was called, from what the call site says that it passed.
 */
static bool entry_value(struct evaluation *self, const Dwarf_Op *op, uint64_t *value)
{
    const struct lap_stopped_frame *frame = self->frame, *caller = frame->caller;
    struct lap_expression place;
    Dwarf_Attribute inner;
    Dwarf_Die site, passed;

    if (!caller || caller->binary != frame->binary ||
        dwarf_getlocation_attr(self->attribute, op, &inner) != 0 ||
        dwarf_getlocation(&inner, &place.ops, &place.count) != 0)
        return false;

    int64_t wanted = register_in(place.ops, place.count);
    if (wanted < 0 ||
        !lap_binary_direct_call(frame->binary, caller->address + 1, frame->address, &site) ||
        dwarf_child(&site, &passed) != 0)
        return false;

    unsigned name =
        dwarf_tag(&site) == DW_TAG_call_site ? DW_AT_call_value : DW_AT_GNU_call_site_value;
    do {
        if (lap_die_expression(&passed, DW_AT_location, caller->address, &place) &&
            register_in(place.ops, place.count) == wanted)
            return evaluate_other(self, caller, &passed, name, value);
    } while (dwarf_siblingof(&passed, &passed) == 0);
    return false;
}

static bool operand(struct lap_dwarf_machine *machine, const Dwarf_Op *op, uint64_t *value)
{
    struct evaluation *self = LAP_CONTAINER(machine, struct evaluation, machine);
    const struct lap_stopped_frame *frame = self->frame;
    Dwarf_Attribute indexed;
    Dwarf_Die function;

    switch (op->atom) {
    case DW_OP_addr:
        *value = op->number + frame->bias;
        return true;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        if (dwarf_getlocation_attr(self->attribute, op, &indexed) != 0 ||
            dwarf_formaddr(&indexed, value) != 0)
            return false;
        *value += frame->bias;
        return true;
    case DW_OP_fbreg:
        if (!lap_binary_function_at(frame->binary, frame->address, &function) ||
            !evaluate_other(self, frame, &function, DW_AT_frame_base, value))
            return false;
        *value += op->number;
        return true;
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return entry_value(self, op, value);
    default:
        return false;
    }
}

/* Copies up to `size` bytes from a location of one piece. Returns how many are known. */
static size_t read_piece(struct evaluation *self, const Dwarf_Op *ops, size_t count, uint8_t *out,
                         size_t size)
{
    const struct lap_arch_info *arch = lap_arch_info(self->target->unwind.arch);
    int64_t number = register_in(ops, count);
    Dwarf_Block block;
    uint64_t value;

    /* Those from the program counter's number on are other registers to DWARF than to a dump. */
    if (number >= arch->pc) {
        self->machine.absent = true;
        return 0;
    }
    if (count == 1 && ops->atom == DW_OP_implicit_value &&
        dwarf_getlocation_implicit_value(self->attribute, ops, &block) == 0) {
        memcpy(out, block.data, LAP_MIN(size, block.length));
        return LAP_MIN(size, block.length);
    }
    if (!count || !lap_dwarf_evaluate(&self->machine, ops, count, &value))
        return 0;
    if (number >= 0 || ops[count - 1].atom == DW_OP_stack_value) {
        memcpy(out, &value, LAP_MIN(size, sizeof value));
        return LAP_MIN(size, sizeof value);
    }

    size_t got = self->target->memory.read(&self->target->memory, value, out, size);
    self->machine.absent = got < size;
    return got;
}

/* The same for any location. What follows a missing piece counts as missing too. */
static size_t read_location(struct evaluation *self, const struct lap_expression *location,
                            uint8_t *out, size_t size)
{
    size_t done = 0, first = 0;

    for (size_t i = 0; i < location->count; i++) {
        if (location->ops[i].atom != DW_OP_piece)
            continue;

        size_t wanted = LAP_MIN(location->ops[i].number, size - done);
        size_t got = read_piece(self, location->ops + first, i - first, out + done, wanted);
        done += got;
        first = i + 1;
        if (got < wanted)
            return done;
    }
    return first ? done : read_piece(self, location->ops, location->count, out, size);
}

static size_t read_constant(Dwarf_Die *variable, uint8_t *out, size_t size)
{
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    Dwarf_Word number;

    if (!dwarf_attr_integrate(variable, DW_AT_const_value, &attribute))
        return 0;
    if (dwarf_formblock(&attribute, &block) != 0) {
        if (dwarf_formudata(&attribute, &number) != 0)
            return 0;
        block = (Dwarf_Block){sizeof number, (unsigned char *)&number};
    }
    memcpy(out, block.data, LAP_MIN(size, block.length));
    return LAP_MIN(size, block.length);
}

/* How many bytes to read for a type; 0 if its size is not a constant. */
static size_t size_of(Dwarf_Die *type)
{
    Dwarf_Word size;

    return dwarf_aggregate_size(type, &size) == 0 ? LAP_MIN(size, LARGEST_VALUE) : 0;
}

/* Sets out->target for a pointer to text, to a structure or to a number. */
static bool follow(struct lap_variable_target *target, Dwarf_Die *pointer, size_t limit,
                   struct lap_pool *pool, struct lap_variable_value *out)
{
    struct lap_c_type type;

    if (!lap_die_type(pointer, &type.die) || !size_of(&type.die))
        return true;

    const char *name = dwarf_diename(&type.die);
    bool is_text = name && strcmp(name, "char") == 0;
    size_t size = is_text ? LONGEST_TEXT : size_of(&type.die);
    uint8_t *bytes = LAP_POOL_NEW(pool, uint8_t, size);
    if (!bytes)
        return false;
    size = target->memory.read(&target->memory, out->value->uint, bytes, size);
    if (!size)
        return true;

    size_t length = strnlen((const char *)bytes, size);
    struct lap_value text = {
        .kind = LAP_VALUE_TEXT, .bytes = bytes, .size = length, .cut = length == size};
    out->target = is_text ? lap_pool_copy(pool, &text, sizeof text)
                          : lap_value_decode(&type, bytes, size, &target->memory, limit, pool);
    return out->target != NULL;
}

bool lap_variable_read(struct lap_variable_target *target, const struct lap_stopped_frame *frame,
                       const struct lap_variable *variable, size_t limit, struct lap_pool *pool,
                       struct lap_variable_value *out)
{
    Dwarf_Die die = variable->die;
    struct lap_expression location;
    struct evaluation evaluation = evaluation_in(target, frame, &location.attribute, 0);
    struct lap_c_type type;
    size_t size = lap_die_type(&die, &type.die) ? size_of(&type.die) : 0;
    uint8_t *bytes = LAP_POOL_NEW(pool, uint8_t, size + 1);

    *out = (struct lap_variable_value){variable->name, variable->is_parameter,
                                       LAP_VARIABLE_NOT_CAPTURED};
    if (!bytes || !size)
        return bytes != NULL;
    size = lap_die_expression(&die, DW_AT_location, frame->address, &location)
               ? read_location(&evaluation, &location, bytes, size)
               : read_constant(&die, bytes, size);
    if (!size) {
        out->gap =
            evaluation.machine.absent ? LAP_VARIABLE_NOT_CAPTURED : LAP_VARIABLE_OPTIMISED_OUT;
        return true;
    }
    out->gap = LAP_VARIABLE_KNOWN;
    out->value = lap_value_decode(&type, bytes, size, &target->memory, limit, pool);
    return out->value &&
           (out->value->kind != LAP_VALUE_POINTER || follow(target, &type.die, limit, pool, out));
}
