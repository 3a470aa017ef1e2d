/* One field, of any type, as ops. */
#include "ctf/compiler.h"

#include "base/macros.h"
#include "base/scope.h"
#include "ctf/dump.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_RUN_BITS = 1 << 20,
    MAX_EXPONENT_BITS = 15,
};

void lap_ctf_compiler_fail(struct ctf_compiler *compiler, int status, const char *format, ...)
{
    char message[sizeof compiler->error.message];
    va_list args;

    if (compiler->error.status)
        return;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    lap_error_set(&compiler->error, status, LAP_NO_OFFSET, "%s", message);
}

void *lap_ctf_compiler_need(struct ctf_compiler *compiler, void *allocated)
{
    if (!allocated)
        lap_ctf_compiler_fail(compiler, LAP_NO_MEMORY, "out of memory");
    return allocated;
}

static const char *shown_name(struct ctf_compiler *compiler, const struct ctf_node *parent,
                              const char *name)
{
    if (parent && parent->type->kind != CTF_STRUCT)
        return parent->type->kind == CTF_ARRAY ? NULL : parent->shown;
    if (!name || compiler->metadata->version == 2)
        return name;
    name += name[0] == '_';
    if (!compiler->metadata->is_dump)
        return name;
    name = lap_ctf_dump_name(&compiler->metadata->pool, name);
    return name ? name : lap_ctf_compiler_need(compiler, NULL);
}

struct ctf_node *lap_ctf_add_node(struct ctf_compiler *compiler, struct ctf_node *parent,
                                  const char *name, const struct ctf_type *type, uint32_t slot)
{
    if (++compiler->node_count > CTF_MAX_LAYOUT_FIELDS)
        lap_ctf_compiler_fail(compiler, LAP_OVER_LIMIT, "there are more than %d fields",
                              CTF_MAX_LAYOUT_FIELDS);
    if (compiler->metadata->pool.total > CTF_MAX_MODEL)
        lap_ctf_compiler_fail(compiler, LAP_OVER_LIMIT, "the types take over 256 MiB");
    if (compiler->error.status)
        return NULL;

    struct ctf_node *node = LAP_POOL_NEW(compiler->nodes, struct ctf_node, 1);
    if (!lap_ctf_compiler_need(compiler, node))
        return NULL;
    *node = (struct ctf_node){
        .name = name,
        .shown = shown_name(compiler, parent, name),
        .type = type,
        .frame = compiler->frame,
        .slot = slot,
        .parent = parent,
        .previous = parent ? parent->last_child : NULL,
    };
    node->roles = lap_ctf_roles(compiler, node);
    if (parent)
        parent->last_child = node;
    return node;
}

static size_t append(struct ctf_compiler *compiler, struct ctf_op op)
{
    if (!LAP_VEC_PUSH(&compiler->ops, op))
        lap_ctf_compiler_need(compiler, NULL);
    return compiler->ops.count - 1;
}

static void end_run(struct ctf_compiler *compiler)
{
    struct ctf_op run = compiler->run;

    run.code = CTF_OP_RUN;
    run.count = (uint32_t)compiler->run_numbers.count;
    run.is_plain = run.padding >= 7;
    LAP_VEC_FOR (number, &compiler->run_numbers)
        run.is_plain &= number->offset % 8 == 0 && !number->roles;
    if (run.count)
        run.numbers = lap_ctf_compiler_need(
            compiler, CTF_KEEP(&compiler->metadata->pool, &compiler->run_numbers));
    if (run.count || run.padding)
        append(compiler, run);
    compiler->run = (struct ctf_op){0};
    compiler->run_numbers.count = 0;
}

size_t lap_ctf_emit(struct ctf_compiler *compiler, struct ctf_op op)
{
    /* An op that aligns at least as much makes a run of nothing but padding needless. */
    if (!compiler->run_numbers.count && compiler->run.padding <= op.padding)
        compiler->run.padding = 0;
    end_run(compiler);
    return append(compiler, op);
}

/* Within a run, offsets are known only up to the alignment with which it began. */
void lap_ctf_align(struct ctf_compiler *compiler, uint32_t alignment)
{
    struct ctf_op *run = &compiler->run;
    uint64_t padding = alignment - 1;

    if (run->bits && (padding > run->padding || run->bits + padding > MAX_RUN_BITS))
        end_run(compiler);
    run->padding = LAP_MAX(run->padding, padding);
    run->bits = (run->bits + padding) & ~padding;
}

static const struct lap_field_class *new_class(struct ctf_compiler *compiler,
                                               const struct ctf_node *node, enum lap_type as)
{
    struct lap_field_class *class =
        LAP_POOL_NEW(&compiler->metadata->pool, struct lap_field_class, 1);
    const struct ctf_type *type = node->type;

    if (!lap_ctf_compiler_need(compiler, class))
        return NULL;
    *class = (struct lap_field_class){.name = node->shown, .type = as};
    if (as == LAP_TYPE_UINT || as == LAP_TYPE_INT) {
        class->labels = type->labels;
        class->label_count = type->label_count;
        class->label_bits = type->label_bits;
    }
    if (as >= LAP_TYPE_BOOL && as <= LAP_TYPE_FLOAT) {
        class->bits = (uint8_t)type->bits;
        class->radix = type->radix == 10 ? 0 : type->radix;
    }
    return class;
}

static bool is_big_endian(const struct ctf_compiler *compiler, const struct ctf_type *type)
{
    return type->order == CTF_TRACE_ORDER ? compiler->metadata->big_endian
                                          : type->order == CTF_BIG_ENDIAN;
}

static struct ctf_op op_for(struct ctf_compiler *compiler, const struct ctf_node *node,
                            enum ctf_opcode code, enum lap_type as)
{
    return (struct ctf_op){
        .code = code,
        .slot = node->slot,
        .padding = node->type->alignment - 1,
        .class = new_class(compiler, node, as),
        .type = node->type,
        .big_endian = is_big_endian(compiler, node->type),
    };
}

/* Whether one little-endian load, a shift and a mask give the value. */
static bool fits_a_run(const struct ctf_compiler *compiler, const struct ctf_type *type)
{
    bool whole_bytes = type->alignment >= 8;
    bool is_double = type->kind == CTF_FLOAT && type->bits == 64 && type->exponent_bits == 11;

    if ((type->kind != CTF_INTEGER && !is_double) || type->reversed)
        return false;
    if (is_big_endian(compiler, type))
        return type->bits == 8 && whole_bytes;
    return type->bits <= (whole_bytes ? 64 : 57);
}

static enum lap_type number_type(const struct ctf_compiler *compiler, const struct ctf_type *type)
{
    if (type->kind == CTF_FLOAT)
        return LAP_TYPE_FLOAT;
    if (type->kind == CTF_BOOLEAN)
        return LAP_TYPE_BOOL;
    if (type->is_signed)
        return LAP_TYPE_INT;
    return compiler->metadata->is_dump ? lap_ctf_dump_unsigned_type(type) : LAP_TYPE_UINT;
}

static struct ctf_number number_for(struct ctf_compiler *compiler, const struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    unsigned bits = type->kind == CTF_VARINT ? 64 : LAP_MIN(type->bits, 64);
    unsigned roles = type->kind == CTF_FLOAT ? 0 : node->roles;

    compiler->roles |= roles;
    return (struct ctf_number){
        .class = new_class(compiler, node, number_type(compiler, type)),
        .mask = UINT64_MAX >> (64 - bits),
        .sign = type->is_signed && type->kind != CTF_FLOAT ? 1ULL << (bits - 1) : 0,
        .slot = node->slot,
        .roles = roles,
    };
}

static const struct ctf_number *keep_number(struct ctf_compiler *compiler,
                                            const struct ctf_node *node)
{
    struct ctf_number number = number_for(compiler, node);

    return lap_ctf_compiler_need(compiler,
                                 lap_pool_copy(&compiler->metadata->pool, &number, sizeof number));
}

static bool has_a_value_type(const struct ctf_type *type)
{
    if (type->kind != CTF_FLOAT)
        return type->bits <= 64;
    return type->exponent_bits >= 2 && type->exponent_bits <= MAX_EXPONENT_BITS &&
           type->exponent_bits < type->bits &&
           (type->bits <= 64 || (type->bits == 128 && !type->reversed));
}

static void compile_number(struct ctf_compiler *compiler, const struct ctf_node *node)
{
    const struct ctf_type *type = node->type;

    if (fits_a_run(compiler, type)) {
        struct ctf_number number = number_for(compiler, node);

        lap_ctf_align(compiler, type->alignment);
        number.offset = (uint32_t)compiler->run.bits;
        compiler->run.bits += type->bits;
        if (!LAP_VEC_PUSH(&compiler->run_numbers, number))
            lap_ctf_compiler_need(compiler, NULL);
    } else if (has_a_value_type(type)) {
        enum ctf_opcode code = type->kind == CTF_VARINT ? CTF_OP_VARINT : CTF_OP_NUMBER;
        struct ctf_op op = op_for(compiler, node, code, LAP_TYPE_NULL);

        op.numbers = keep_number(compiler, node);
        op.bits = type->bits;
        lap_ctf_emit(compiler, op);
    } else {
        /* Too wide for any number of ours, so its bytes are shown as they are stored. */
        struct ctf_op op = op_for(compiler, node, CTF_OP_BYTES, LAP_TYPE_BYTES);

        op.length = 1;
        op.bits = type->bits;
        lap_ctf_emit(compiler, op);
    }
}

static void set_length(struct ctf_compiler *compiler, const struct ctf_node *node,
                       struct ctf_op *op)
{
    const struct ctf_location *location = &node->type->location;
    const struct ctf_env_entry *constant = NULL;
    const struct ctf_type *type;

    if (compiler->metadata->version == 1 && location->origin == CTF_RELATIVE &&
        location->count == 2 && strcmp(location->path[0], "env") == 0)
        constant = lap_ctf_env(compiler->metadata, location->path[1]);
    op->length = constant ? (uint64_t)constant->number : node->type->length;
    if (location->count && !constant)
        op->place = lap_ctf_locate(compiler, node, &type);
}

static void compile_bytes(struct ctf_compiler *compiler, const struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    struct ctf_op op;

    if (type->kind == CTF_STRING || type->kind == CTF_TEXT) {
        enum ctf_opcode code = type->kind == CTF_STRING ? CTF_OP_STRING : CTF_OP_TEXT;

        op = op_for(compiler, node, type->bits > 8 ? CTF_OP_WIDE : code, LAP_TYPE_STRING);
    } else {
        op = op_for(compiler, node, CTF_OP_BYTES, LAP_TYPE_BYTES);
    }
    op.bits = type->element ? type->element->bits : 8;
    if (type->kind == CTF_STRING && compiler->metadata->is_dump)
        op.composite = LAP_STORED_STRING;
    set_length(compiler, node, &op);
    lap_ctf_emit(compiler, op);
}

/* A dump's field that may be null. Its value, or the null, takes its slot and its name. */
static void compile_nullable(struct ctf_compiler *compiler, struct ctf_node *node)
{
    const struct ctf_member *selector = node->type->members, *choice = selector + 1;

    lap_ctf_align(compiler, node->type->alignment);
    lap_ctf_compile_node(compiler, lap_ctf_add_node(compiler, node, selector->name, selector->type,
                                                    compiler->slots++));

    struct ctf_node *variant =
        lap_ctf_add_node(compiler, node, choice->name, choice->type, node->slot);
    if (variant)
        variant->shown = node->shown;
    lap_ctf_compile_node(compiler, variant);
}

static bool is_null_option(const struct ctf_node *node)
{
    return !node->type->member_count && node->parent && node->parent->parent &&
           lap_ctf_dump_may_be_null(node->parent->parent->type);
}

static void compile_struct(struct ctf_compiler *compiler, struct ctf_node *node)
{
    const struct ctf_type *type = node->type;
    struct ctf_op op = op_for(compiler, node, CTF_OP_STRUCT, LAP_TYPE_STRUCT);
    bool raw_arrays = compiler->raw_arrays;

    op.composite =
        compiler->metadata->is_dump ? lap_ctf_dump_structure_of(type) : LAP_STORED_UNKNOWN;
    op.jump = compiler->slots;
    op.count = (uint32_t)type->member_count;
    compiler->slots += op.count;
    /* It reads nothing, so the run need not end for it. */
    if (!op.composite)
        append(compiler, op);
    lap_ctf_align(compiler, type->alignment);
    compiler->raw_arrays = op.composite != LAP_STORED_UNKNOWN;
    for (uint32_t i = 0; i < op.count && !compiler->error.status; i++) {
        const struct ctf_member *member = &type->members[i];

        lap_ctf_compile_node(
            compiler, lap_ctf_add_node(compiler, node, member->name, member->type, op.jump + i));
    }
    compiler->raw_arrays = raw_arrays;
    if (op.composite) {
        op.code = CTF_OP_COMPOSITE;
        op.padding = 0;
        op.class = new_class(compiler, node, lap_stored_types[op.composite].read_as);
        lap_ctf_emit(compiler, op);
    }
}

static void compile_numbers(struct ctf_compiler *compiler, struct ctf_node *node, struct ctf_op op)
{
    const struct ctf_type *element = node->type->element;
    struct ctf_node *child = lap_ctf_add_node(compiler, node, NULL, element, 0);
    struct ctf_number *number = child ? (struct ctf_number *)keep_number(compiler, child) : NULL;
    struct lap_field_class *classes =
        LAP_POOL_NEW(&compiler->metadata->pool, struct lap_field_class, 2);

    if (!number || !op.class || !lap_ctf_compiler_need(compiler, classes))
        return;
    /* The second class is for an array of bytes that is too long to give one by one. */
    classes[0] = classes[1] = *op.class;
    classes[1].type = LAP_TYPE_BYTES;
    op.code = CTF_OP_NUMBERS;
    op.class = classes;
    op.numbers = number;
    op.bits = LAP_ROUND_UP((uint64_t)element->bits, element->alignment);
    lap_ctf_emit(compiler, op);
}

static void compile_array(struct ctf_compiler *compiler, struct ctf_node *node)
{
    const struct ctf_type *element = node->type->element;
    struct ctf_op op = op_for(compiler, node, CTF_OP_ARRAY, LAP_TYPE_ARRAY);
    uint32_t outer_slots = compiler->slots;

    set_length(compiler, node, &op);
    if (fits_a_run(compiler, element) && !element->roles) {
        compile_numbers(compiler, node, op);
        return;
    }
    op.bits = element->least_bits;
    op.frame = compiler->frame = (uint8_t)(LAP_MAX(compiler->frame, CTF_FRAME_BODY) + 1);
    compiler->slots = 1;

    size_t start = lap_ctf_emit(compiler, op);
    lap_ctf_compile_node(compiler, lap_ctf_add_node(compiler, node, NULL, element, 0));
    size_t end = lap_ctf_emit(compiler, (struct ctf_op){.code = CTF_OP_END});
    if (!compiler->error.status) {
        compiler->ops.items[start].count = compiler->slots;
        compiler->ops.items[start].jump = (uint32_t)(end + 1 - start);
    }
    compiler->frame = node->frame;
    compiler->slots = outer_slots;
}

typedef LAP_VEC(struct ctf_choice) choice_list;

static void add_choice(struct ctf_compiler *compiler, choice_list *choices,
                       const struct lap_label *range, uint32_t jump)
{
    if (!LAP_VEC_PUSH(choices, (struct ctf_choice){range->low, range->high - range->low, jump}))
        lap_ctf_compiler_need(compiler, NULL);
}

/* CTF 1.8: a label of the tag chooses the option of its name, underscore or not. */
static void choose_by_labels(struct ctf_compiler *compiler, const struct ctf_type *type,
                             const struct ctf_type *tag, uint32_t *starts, choice_list *choices)
{
    LAP_SCOPED(lap_map_free) struct lap_map by_name = {0};

    for (int exact = 0; exact < 2; exact++)
        for (size_t i = 0; i < type->member_count; i++) {
            const char *name = type->members[i].name;

            if (!lap_map_put(&by_name, lap_ctf_name_key(name + (!exact && name[0] == '_')),
                             &starts[i]))
                lap_ctf_compiler_need(compiler, NULL);
        }
    for (const struct lap_label *label = tag->labels; label != tag->labels + tag->label_count;
         label++) {
        const uint32_t *start = lap_map_get(&by_name, lap_ctf_name_key(label->name));

        if (!start && label->name[0] == '_')
            start = lap_map_get(&by_name, lap_ctf_name_key(label->name + 1));
        if (start)
            add_choice(compiler, choices, label, *start);
    }
}

/* starts[i] is where option i begins; the one after the last is where an absent value does. */
static void choose(struct ctf_compiler *compiler, const struct ctf_type *type,
                   const struct ctf_type *tag, uint32_t *starts, struct ctf_op *select)
{
    static const struct lap_label is_true = {.low = 1, .high = 1}, any = {.high = UINT64_MAX};
    choice_list choices = {0};

    if (compiler->metadata->version == 1 && !tag->label_count)
        lap_ctf_compiler_fail(compiler, LAP_BAD_DATA, "a variant's tag is no enumeration");
    else if (compiler->metadata->version == 1)
        choose_by_labels(compiler, type, tag, starts, &choices);
    for (size_t i = 0; i < type->member_count; i++)
        for (size_t k = 0; k < type->members[i].range_count; k++)
            add_choice(compiler, &choices, &type->members[i].ranges[k], starts[i]);
    if (type->kind == CTF_OPTIONAL && tag->kind == CTF_BOOLEAN)
        add_choice(compiler, &choices, &is_true, starts[0]);
    if (type->kind == CTF_OPTIONAL)
        add_choice(compiler, &choices, &any, starts[type->member_count]);
    select->choices =
        lap_ctf_compiler_need(compiler, CTF_KEEP(&compiler->metadata->pool, &choices));
    select->count = (uint32_t)choices.count;
    LAP_VEC_FREE(&choices);
}

static void compile_variant(struct ctf_compiler *compiler, struct ctf_node *node)
{
    const struct ctf_type *type = node->type, *tag;
    struct ctf_op op = op_for(compiler, node, CTF_OP_SELECT, LAP_TYPE_NULL);
    LAP_AUTO_FREE uint32_t *starts = calloc(type->member_count + 1, sizeof *starts);

    op.place = lap_ctf_locate(compiler, node, &tag);
    if (!tag || !lap_ctf_compiler_need(compiler, starts))
        return;

    size_t select = lap_ctf_emit(compiler, op);
    starts[0] = 1;
    for (size_t i = 0; i < type->member_count && !compiler->error.status; i++) {
        const struct ctf_member *option = &type->members[i];

        lap_ctf_compile_node(
            compiler, lap_ctf_add_node(compiler, node, option->name, option->type, node->slot));
        starts[i + 1] =
            (uint32_t)(lap_ctf_emit(compiler, (struct ctf_op){.code = CTF_OP_JUMP}) + 1 - select);
    }
    if (type->kind == CTF_OPTIONAL)
        lap_ctf_emit(compiler, op_for(compiler, node, CTF_OP_NULL, LAP_TYPE_NULL));
    if (compiler->error.status)
        return;
    for (size_t i = 1; i <= type->member_count; i++) {
        size_t jump = select + starts[i] - 1;

        compiler->ops.items[jump].jump = (uint32_t)(compiler->ops.count - jump);
    }
    choose(compiler, type, tag, starts, &compiler->ops.items[select]);
}

void lap_ctf_compile_node(struct ctf_compiler *compiler, struct ctf_node *node)
{
    if (!node)
        return;
    switch (node->type->kind) {
    case CTF_INTEGER:
    case CTF_BOOLEAN:
    case CTF_FLOAT:
    case CTF_VARINT:
        compile_number(compiler, node);
        break;
    case CTF_STRING:
    case CTF_TEXT:
    case CTF_BLOB:
        compile_bytes(compiler, node);
        break;
    case CTF_STRUCT:
        if (compiler->metadata->is_dump && lap_ctf_dump_may_be_null(node->type))
            compile_nullable(compiler, node);
        else if (compiler->metadata->is_dump && is_null_option(node))
            lap_ctf_emit(compiler, op_for(compiler, node, CTF_OP_NULL, LAP_TYPE_NULL));
        else
            compile_struct(compiler, node);
        break;
    case CTF_ARRAY:
        if (compiler->raw_arrays && node->type->element->kind == CTF_INTEGER)
            compile_bytes(compiler, node);
        else
            compile_array(compiler, node);
        break;
    case CTF_VARIANT:
    case CTF_OPTIONAL:
        compile_variant(compiler, node);
        break;
    }
    node->finished = true;
}
