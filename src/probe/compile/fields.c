/* A field: a value, or str(), bytes(), ref() or backtrace. */
#include "probe/compile/compiler.h"

#include "arena/schema.h"
#include "base/macros.h"

#include <dwarf.h>

static bool is_call(const struct lap_term *term, const char *name)
{
    return term->kind == LAP_TERM_CALL && strcasecmp(term->text, name) == 0;
}

/* Memory that a field names: by a pointer, or as an array or a struct. Pushes its address. */
struct memory {
    struct lap_probe_type target;
    uint64_t size; /* 0 if it is unknown. */
    bool is_array;
};

static struct memory push_memory(struct lap_compiler *compiler, const struct lap_term *term,
                                 struct lap_operand operand)
{
    struct memory memory = {operand.type, operand.type.size, operand.type.sort == LAP_SORT_ARRAY};

    if (operand.type.sort == LAP_SORT_RECORD || operand.type.sort == LAP_SORT_OTHER) {
        lap_operand_address(compiler, term, operand);
        return memory;
    }
    operand = lap_operand_load(compiler, term, operand);
    if (operand.type.size != sizeof(uint64_t) || operand.type.sort == LAP_SORT_FLOAT)
        lap_compile_fail(compiler, term, "expected an address, but this is %s",
                         lap_type_name(compiler->module, &operand.type));
    memory.target = operand.type.sort == LAP_SORT_POINTER
                        ? lap_type_target(compiler->module, &operand.type)
                        : (struct lap_probe_type){LAP_SORT_VOID};
    memory.size = memory.is_array ? memory.size : memory.target.size;
    return memory;
}

static void push_length(struct lap_compiler *compiler, const struct lap_term *term)
{
    struct lap_operand length = lap_compile_value(compiler, term);

    if (!lap_type_is_whole(&length.type))
        lap_compile_fail(compiler, term, "a length must be an integer");
}

static void refuse_more(struct lap_compiler *compiler, const struct lap_term *call)
{
    if (call->left->next && call->left->next->next)
        lap_compile_fail(compiler, call->left->next->next, "%s() takes an address and a length",
                         call->text);
}

static void push_string(struct lap_compiler *compiler, const struct lap_term *term,
                        struct lap_operand operand, const struct lap_term *length)
{
    struct memory memory = push_memory(compiler, term, operand);

    if (operand.type.sort == LAP_SORT_RECORD)
        lap_compile_fail(compiler, term, "this is a whole %s: name the member that holds its text",
                         lap_type_name(compiler->module, &operand.type));
    /* An array of one element or none, at a struct's end, stands for a longer one. */
    if (length)
        push_length(compiler, length);
    else
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0,
                    memory.is_array && memory.size > 1 ? memory.size : INT64_MAX);
}

void lap_compile_string(struct lap_compiler *compiler, const struct lap_term *term)
{
    const struct lap_term *value = is_call(term, "str") ? term->left : term;

    push_string(compiler, value, lap_compile_term(compiler, value),
                value == term ? NULL : value->next);
    if (value != term)
        refuse_more(compiler, term);
}

/* "fresh", "LAP_FRESH", "keep_head(128)", and any of them joined by '|'. 0 for anything else. */
static unsigned flags_of(const struct lap_term *term)
{
    static const struct {
        const char *name;
        unsigned flag;
    } flags[] = {
        {"fresh", LAP_FRESH}, {"keep_head", LAP_KEEP_HEAD}, {"keep_head_of", LAP_KEEP_HEAD},
        {"check", LAP_CHECK}, {"ethernet", LAP_ETHERNET},
    };

    if (term->kind == LAP_TERM_BINARY && strcmp(term->text, "|") == 0) {
        unsigned left = flags_of(term->left), right = flags_of(term->right);

        return left && right ? left | right : 0;
    }
    if (term->kind != LAP_TERM_WORD && term->kind != LAP_TERM_CALL)
        return 0;

    const char *name = term->text + (strncasecmp(term->text, "lap_", 4) == 0 ? 4 : 0);
    for (size_t i = 0; i < LAP_COUNT(flags); i++) {
        if (strcasecmp(name, flags[i].name) != 0)
            continue;
        if (term->kind == LAP_TERM_WORD)
            return flags[i].flag;
        if (flags[i].flag == LAP_KEEP_HEAD && term->left->kind == LAP_TERM_INTEGER &&
            term->left->integer - 1 < 4080 && !term->left->next)
            return LAP_KEEP_HEAD_OF(term->left->integer);
    }
    return 0;
}

static void compile_memory(struct lap_compiler *compiler, const struct lap_term *call,
                           struct lap_program_field *out, const char **detail)
{
    struct memory memory =
        push_memory(compiler, call->left, lap_compile_term(compiler, call->left));
    const struct lap_term *rest = call->left->next;
    bool is_reference = is_call(call, "ref");

    out->type = is_reference ? LAP_FIELD_REF_ : LAP_FIELD_BYTES_;
    if (rest && !(is_reference && flags_of(rest))) {
        push_length(compiler, rest);
        rest = rest->next;
    } else if (is_reference && !rest && !memory.is_array && lap_type_is_character(&memory.target)) {
        out->type = LAP_FIELD_REF_STR_;
    } else if (memory.size) {
        lap_emit_op(compiler, LAP_OP_CONSTANT, 0, memory.size);
        if (is_reference && !memory.is_array && memory.target.die.addr &&
            !strpbrk(lap_type_name(compiler->module, &memory.target), "{*["))
            *detail = lap_type_name(compiler->module, &memory.target);
    } else {
        lap_compile_fail(compiler, call, "the size is not known: write %s(ADDRESS, LENGTH)",
                         call->text);
    }
    if (!is_reference)
        refuse_more(compiler, call);
    for (; rest; rest = rest->next) {
        out->flags |= flags_of(rest);
        if (!flags_of(rest))
            lap_compile_fail(compiler, rest,
                             "the flags of ref() are fresh, keep_head, keep_head(1 to 4080), check "
                             "and ethernet");
    }
}

/* An array of char is text, and any other array its bytes. */
static void compile_array(struct lap_compiler *compiler, const struct lap_term *term,
                          struct lap_operand array, struct lap_program_field *out)
{
    struct lap_probe_type element = lap_type_target(compiler->module, &array.type);

    if (element.die.addr && lap_text_is(lap_text_of(dwarf_diename(&element.die)), "char")) {
        out->type = LAP_FIELD_STR_;
        push_string(compiler, term, array, NULL);
        return;
    }
    out->type = LAP_FIELD_BYTES_;
    lap_emit_op(compiler, LAP_OP_CONSTANT, 0, push_memory(compiler, term, array).size);
    if (!array.type.size)
        lap_compile_fail(compiler, term,
                         "the array's size is not known: use an element or bytes()");
}

static uint8_t field_type(const struct lap_probe_type *type)
{
    switch (type->sort) {
    case LAP_SORT_BOOLEAN:
        return LAP_FIELD_BOOL_;
    case LAP_SORT_FLOAT:
        return type->size == sizeof(float) ? LAP_FIELD_F32_ : LAP_FIELD_F64_;
    case LAP_SORT_POINTER:
        return LAP_FIELD_PTR_;
    default:
        return (uint8_t)((type->is_signed ? LAP_FIELD_I8_ : LAP_FIELD_U8_) +
                         __builtin_ctzll(type->size));
    }
}

void lap_compile_field(struct lap_compiler *compiler, const struct lap_term *term,
                       struct lap_program_field *out, const char **detail)
{
    if (term->kind == LAP_TERM_WORD && strcasecmp(term->text, "backtrace") == 0) {
        out->type = LAP_FIELD_BACKTRACE_;
    } else if (is_call(term, "str")) {
        out->type = LAP_FIELD_STR_;
        lap_compile_string(compiler, term);
    } else if (is_call(term, "bytes") || is_call(term, "ref")) {
        compile_memory(compiler, term, out, detail);
    } else if (term->kind == LAP_TERM_CALL) {
        lap_compile_fail(compiler, term, "no function '%s': there are str, bytes and ref",
                         term->text);
    } else {
        struct lap_operand operand = lap_compile_term(compiler, term);

        if (operand.type.sort == LAP_SORT_ARRAY) {
            compile_array(compiler, term, operand, out);
            return;
        }
        operand = lap_operand_load(compiler, term, operand);
        out->type = field_type(&operand.type);
        *detail = lap_type_enumerators(compiler->module, &operand.type, LAP_MAX_DETAIL);
    }
}
