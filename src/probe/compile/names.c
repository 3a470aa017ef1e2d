/* What a name means at a point: a variable, an argument, the result or an enumerator. */
#include "probe/compile/compiler.h"

#include "base/macros.h"

#include <dwarf.h>

static const struct lap_probe_type register_type = {LAP_SORT_INTEGER, sizeof(uint64_t), true};

void lap_compiler_enter_scope(struct lap_compiler *compiler)
{
    const struct lap_point *point = compiler->point;
    Dwarf_Addr base, entry = 0, end;

    if (compiler->has_scope)
        return;
    compiler->has_scope = true;
    lap_point_scope(compiler->module, point, &compiler->scope);
    if (compiler->scope.count) {
        dwarf_ranges(&compiler->scope.dies[0], 0, &base, &entry, &end);
        if (!lap_scope_variables(&compiler->scope, &compiler->variables))
            compiler->status = lap_fail_memory(compiler->err);
    }
    compiler->at_entry =
        point->kind != LAP_PLACE_RETURN &&
        (point->address == entry ||
         (point->kind == LAP_PLACE_ENTRY && !point->is_inlined && !point->is_after_prologue));
}

static struct lap_storage constant_storage(Dwarf_Die *variable)
{
    struct lap_storage storage = {0};
    Dwarf_Attribute attribute;
    Dwarf_Block block;

    if (!dwarf_attr_integrate(variable, DW_AT_const_value, &attribute))
        return storage;
    if (dwarf_formblock(&attribute, &block) == 0)
        return (struct lap_storage){.bytes = block.data, .size = block.length};
    if (dwarf_formudata(&attribute, &storage.constant) == 0)
        storage.size = sizeof storage.constant;
    return storage;
}

struct lap_storage lap_variable_storage(struct lap_compiler *compiler, Dwarf_Die *variable)
{
    const struct lap_point *point = compiler->point;
    struct lap_storage storage = {0};

    if (!dwarf_hasattr_integrate(variable, DW_AT_location))
        return constant_storage(variable);

    bool found = lap_die_expression(variable, DW_AT_location,
                                    point->address - (point->kind == LAP_PLACE_TRACEPOINT),
                                    &storage.expression);
    bool in_frame = found && lap_expression_uses_frame(compiler, &storage.expression);

    /* One program serves all of a function's returns, so it cannot go by their addresses. */
    if (point->kind == LAP_PLACE_RETURN && storage.expression.is_listed)
        return (struct lap_storage){0};
    if (point->is_after_prologue && in_frame && dwarf_tag(variable) != DW_TAG_formal_parameter)
        return (struct lap_storage){0};
    if (!compiler->at_entry || (found && !in_frame))
        return found ? storage : (struct lap_storage){0};
    if (dwarf_tag(variable) == DW_TAG_formal_parameter && !lap_scope_function(&compiler->scope) &&
        lap_convention_holds(compiler))
        return lap_convention_parameter(compiler, variable);
    return found && storage.expression.is_listed && storage.expression.ops->atom == DW_OP_fbreg
               ? storage
               : (struct lap_storage){0};
}

static struct lap_operand use(struct lap_compiler *compiler, Dwarf_Die *variable)
{
    return lap_operand_stored(compiler, lap_type_of(compiler->module, variable),
                              lap_variable_storage(compiler, variable));
}

/* The program may have its own copy of a library's variable, and then that is the one in use. */
static bool push_symbol(struct lap_compiler *compiler, const char *name, bool if_moved)
{
    const struct lap_module_symbol *symbol = lap_module_variable(compiler->module, name);
    uint64_t slot = lap_module_slot_of(compiler->module, name), offset;

    if (slot) {
        lap_emit_op(compiler, LAP_OP_ADDRESS, 0, slot);
        lap_emit_op(compiler, LAP_OP_LOAD_OWN, sizeof(uint64_t), 0);
    } else if (!symbol || if_moved) {
        return false;
    } else if (symbol->type != STT_TLS) {
        lap_emit_op(compiler, LAP_OP_ADDRESS, 0, symbol->address);
    } else if (lap_module_tls_offset(compiler->module, &offset)) {
        lap_emit_op(compiler, LAP_OP_THREAD, 0, offset + symbol->address);
    } else {
        lap_emit_null(compiler, "it is thread-local in a library");
    }
    return true;
}

static struct lap_operand use_global(struct lap_compiler *compiler, Dwarf_Die *variable)
{
    const char *symbol = lap_die_string(variable, DW_AT_linkage_name);

    if (dwarf_hasattr_integrate(variable, DW_AT_external) &&
        push_symbol(compiler, symbol ? symbol : lap_die_string(variable, DW_AT_name),
                    dwarf_hasattr(variable, DW_AT_location)))
        return (struct lap_operand){lap_type_of(compiler->module, variable), LAP_IN_MEMORY};
    return use(compiler, variable);
}

/*
 * As the compiler would choose: this file's own before an external one, and a definition before a
 * declaration. Another file's static variable comes last, and only if it is the only one.
 */
static const struct lap_module_name *find_global(struct lap_compiler *compiler, const char *name,
                                                 bool *is_ambiguous)
{
    const struct lap_module_name *best = NULL;
    unsigned best_rank = 0;

    LAP_NAMES_LIKE (global, &lap_module_get_index(compiler->module)->variables, name) {
        if (!lap_name_ends_with(global->name, name))
            continue;

        bool is_defined = dwarf_hasattr(&global->die, DW_AT_location) ||
                          dwarf_hasattr(&global->die, DW_AT_const_value);
        bool is_external = dwarf_hasattr_integrate(&global->die, DW_AT_external);
        bool is_near = compiler->scope.count && global->die.cu == compiler->scope.dies[0].cu;
        unsigned rank = 1 + is_defined +
                        2 * (is_external ? 1
                             : is_near   ? 2
                                         : 0) +
                        8 * (strcmp(global->name, name) == 0 && (is_external || is_near));

        if (rank == best_rank && is_defined &&
            (!is_external || strcmp(global->name, best->name) != 0))
            *is_ambiguous = true;
        if (rank > best_rank) {
            best = global;
            best_rank = rank;
            *is_ambiguous = false;
        }
    }
    return best;
}

/* Without DWARF a variable's size is all that is known of it. */
static bool use_symbol(struct lap_compiler *compiler, const char *name, struct lap_operand *out)
{
    const struct lap_module_symbol *symbol = lap_module_variable(compiler->module, name);

    if (!symbol)
        return false;
    *out = (struct lap_operand){lap_type_integer(symbol->size, true), LAP_IN_MEMORY};
    if (!symbol->size || symbol->size > sizeof(uint64_t) || (symbol->size & (symbol->size - 1))) {
        out->type = lap_type_pointer_to(compiler->module, lap_type_integer(1, false));
        out->type.sort = LAP_SORT_ARRAY;
        out->type.size = symbol->size;
    }
    return push_symbol(compiler, name, false);
}

static struct lap_variable *find_local(struct lap_compiler *compiler, const char *name,
                                       struct lap_nearest *nearest)
{
    LAP_VEC_FOR (variable, &compiler->variables) {
        if (variable->name && strcmp(variable->name, name) == 0)
            return variable;
        if (nearest && variable->name && strncmp(variable->name, "lap_", 4) != 0)
            lap_nearest_offer(nearest, variable->name);
    }
    return NULL;
}

static bool is_member_of(struct lap_compiler *compiler, struct lap_variable *object,
                         struct lap_nearest *nearest)
{
    struct lap_probe_type pointer = lap_type_of(compiler->module, &object->die);
    struct lap_probe_type class = lap_type_target(compiler->module, &pointer);
    struct lap_record_member member;

    return lap_type_member(compiler->module, &class, nearest->wanted, &member, nearest);
}

/* A local that is not in scope here must not be taken for a global, nor called unknown. */
static bool is_in_a_block(Dwarf_Die *parent, const char *name, unsigned depth)
{
    Dwarf_Die die;

    for (int end = dwarf_child(parent, &die); !end && depth < LAP_MAX_SCOPES;
         end = dwarf_siblingof(&die, &die))
        if (dwarf_tag(&die) == DW_TAG_lexical_block
                ? is_in_a_block(&die, name, depth + 1)
                : dwarf_tag(&die) == DW_TAG_variable &&
                      lap_text_is(lap_text_of(lap_die_string(&die, DW_AT_name)), name))
            return true;
    return false;
}

/* The nearest of thousands of globals would crowd out the locals, unless it is very near. */
static void offer_globals(struct lap_compiler *compiler, struct lap_nearest *nearest)
{
    struct lap_nearest globals = {nearest->wanted};

    LAP_VEC_FOR (global, &lap_module_get_index(compiler->module)->variables)
        lap_nearest_offer(&globals, *global->name ? global->name : NULL);
    LAP_VEC_FOR (symbol, lap_module_get_symbols(compiler->module, true))
        if (symbol->type == STT_OBJECT && !compiler->scope.count)
            lap_nearest_offer(&globals, symbol->name);
    if (!nearest->count)
        *nearest = globals;
    else if (lap_nearest_is_typo(&globals))
        lap_nearest_offer(nearest, globals.names[0].name);
}

struct lap_operand lap_compile_variable(struct lap_compiler *compiler, const struct lap_term *term)
{
    struct lap_nearest nearest = {term->text};
    struct lap_scope *scope = &compiler->scope;
    struct lap_operand operand;
    bool is_ambiguous = false;

    lap_compiler_enter_scope(compiler);

    struct lap_variable *local = find_local(compiler, term->text, &nearest);
    if (local)
        return use(compiler, &local->die);
    if ((local = find_local(compiler, "this", NULL)) && is_member_of(compiler, local, &nearest))
        return lap_operand_member(compiler, term, use(compiler, &local->die));

    const struct lap_module_name *global = find_global(compiler, term->text, &is_ambiguous);
    if (is_ambiguous)
        return lap_compile_fail(compiler, term, "several variables in %s are named '%s'",
                                compiler->module->name, term->text);
    if (global) {
        Dwarf_Die die = global->die;

        return use_global(compiler, &die);
    }
    if (use_symbol(compiler, term->text, &operand))
        return operand;
    if (compiler->wants_hints)
        offer_globals(compiler, &nearest);
    if (!scope->count)
        return lap_compile_fail(compiler, term,
                                "no variable '%s': %s has no DWARF for %s, so use $1, $2 and so "
                                "on, or install its debug file%s",
                                term->text, compiler->module->name, compiler->point->name,
                                lap_nearest_is_typo(&nearest) ? lap_nearest_hint(&nearest) : "");
    if (is_in_a_block(&scope->dies[lap_scope_function(scope)], term->text, 0))
        return lap_compile_fail(compiler, term,
                                "'%s' is in another block than %s; probe a line there", term->text,
                                compiler->point->name);
    return lap_compile_fail(compiler, term, "no variable '%s' at %s%s", term->text,
                            compiler->point->name, lap_nearest_hint(&nearest));
}

static bool use_built_in(struct lap_compiler *compiler, const char *word, struct lap_operand *out)
{
    static const struct {
        const char *word;
        enum lap_opcode code;
        unsigned operand;
    } words[] = {
        {"errno", LAP_OP_ERRNO},    {"cpu", LAP_OP_CPU},          {"numa_node", LAP_OP_NUMA_NODE},
        {"null", LAP_OP_CONSTANT},  {"nullptr", LAP_OP_CONSTANT}, {"true", LAP_OP_CONSTANT, 1},
        {"false", LAP_OP_CONSTANT},
    };

    for (size_t i = 0; i < LAP_COUNT(words); i++) {
        if (strcasecmp(word, words[i].word) == 0) {
            lap_emit_op(compiler, words[i].code, 0, words[i].operand);
            *out = lap_operand_value(lap_type_integer(sizeof(int), true));
            return true;
        }
    }
    return false;
}

struct lap_operand lap_compile_word(struct lap_compiler *compiler, const struct lap_term *term)
{
    static const char *const words[] = {"backtrace", "cpu", "numa_node", "errno"};
    const struct lap_module_name *found = NULL;
    struct lap_nearest nearest = {term->text};
    struct lap_operand operand;
    uint64_t value;

    if (use_built_in(compiler, term->text, &operand))
        return operand;
    lap_compiler_enter_scope(compiler);
    const struct lap_module_names *enumerators =
        &lap_module_get_index(compiler->module)->enumerators;
    LAP_NAMES_LIKE (name, enumerators, term->text)
        if (lap_name_ends_with(name->name, term->text) &&
            (!found || (compiler->scope.count && name->die.cu == compiler->scope.dies[0].cu)))
            found = name;
    if (found) {
        Dwarf_Die die = found->die, parent = found->parent;
        struct lap_probe_type type = lap_type_from(compiler->module, &parent);

        if (lap_type_is_whole(&type) && lap_die_constant(&die, &type, &value)) {
            lap_emit_op(compiler, LAP_OP_CONSTANT, 0, value);
            return lap_operand_value(type);
        }
    }
    if (find_local(compiler, term->text, NULL) || lap_module_variable(compiler->module, term->text))
        return lap_compile_fail(compiler, term, "a variable takes a dollar: $%s", term->text);
    for (size_t i = 0; i < LAP_COUNT(words); i++)
        lap_nearest_offer(&nearest, words[i]);
    for (size_t i = 0; compiler->wants_hints && i < enumerators->count; i++)
        lap_nearest_offer(&nearest, enumerators->items[i].name);
    return lap_compile_fail(compiler, term, "'%s' is no enumerator or built-in value%s", term->text,
                            lap_nearest_hint(&nearest));
}

/* The parameter that is the nth of its class, if no struct before it makes that uncertain. */
static Dwarf_Die *nth_parameter(struct lap_compiler *compiler, uint64_t number, bool real,
                                bool *is_past_last)
{
    Dwarf_Die *function = &compiler->scope.dies[lap_scope_function(&compiler->scope)], die;

    *is_past_last = false;
    if (!compiler->scope.count || lap_type_of(compiler->module, function).sort == LAP_SORT_RECORD)
        return NULL;
    LAP_VEC_FOR (variable, &compiler->variables) {
        if (!variable->is_parameter)
            continue;

        struct lap_probe_type type = lap_type_of(compiler->module, &variable->die);
        if (!lap_type_is_scalar(&type))
            return NULL;
        if ((type.sort == LAP_SORT_FLOAT) == real && --number == 0)
            return &variable->die;
    }
    *is_past_last = dwarf_hasattr_integrate(function, DW_AT_prototyped);
    for (int end = dwarf_child(function, &die); !end; end = dwarf_siblingof(&die, &die))
        *is_past_last &= dwarf_tag(&die) != DW_TAG_unspecified_parameters;
    return NULL;
}

/* DWARF narrows $1 to its true width, but arithmetic on it must not depend on a debug file. */
static struct lap_probe_type untyped(struct lap_probe_type type)
{
    return type.sort == LAP_SORT_POINTER ? (struct lap_probe_type){LAP_SORT_POINTER, type.size}
                                         : type;
}

struct lap_operand lap_compile_argument(struct lap_compiler *compiler, const struct lap_term *term,
                                        const struct lap_probe_type *real)
{
    struct lap_probe_type type = real ? *real : register_type;
    struct lap_storage storage = {0};
    bool is_past_last;

    if (compiler->point->kind == LAP_PLACE_MARKER)
        return lap_compile_marker_argument(compiler, term);
    if (compiler->point->kind != LAP_PLACE_ENTRY)
        return lap_compile_fail(compiler, term,
                                "$%s is known only at a function's entry or a marker", term->text);
    lap_compiler_enter_scope(compiler);

    Dwarf_Die *parameter = nth_parameter(compiler, term->integer, real, &is_past_last);
    if (is_past_last)
        return lap_compile_fail(compiler, term, "%s has no %s argument $%s", compiler->point->name,
                                real ? "floating-point" : "integer or pointer", term->text);
    if (parameter) {
        type = untyped(lap_type_of(compiler->module, parameter));
        storage = lap_variable_storage(compiler, parameter);
    }
    if (!storage.expression.count && !storage.size && lap_convention_holds(compiler))
        storage = lap_convention_argument(compiler, (unsigned)term->integer - 1, real);
    return lap_operand_stored(compiler, type, storage);
}

/* gcc drops a result that no caller uses, in a clone that it calls NAME.isra.N. */
static bool may_lack_result(struct lap_compiler *compiler)
{
    const char *clone = lap_module_clone_at(compiler->module, compiler->point->address);
    Dwarf_Die *function = &compiler->scope.dies[0];

    if (clone && strstr(clone, ".isra"))
        return true;
    return compiler->scope.count &&
           lap_die_number(function, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal;
}

struct lap_operand lap_compile_result(struct lap_compiler *compiler, const struct lap_term *term,
                                      const struct lap_probe_type *real)
{
    struct lap_probe_type type = real ? *real : register_type;

    if (compiler->point->kind != LAP_PLACE_RETURN)
        return lap_compile_fail(compiler, term, "$return is known only at FUNCTION.return");
    lap_compiler_enter_scope(compiler);
    if (compiler->scope.count && dwarf_hasattr_integrate(compiler->scope.dies, DW_AT_type))
        type = lap_type_of(compiler->module, compiler->scope.dies);
    else if (compiler->scope.count &&
             dwarf_hasattr_integrate(compiler->scope.dies, DW_AT_decl_line))
        return lap_compile_fail(compiler, term, "%s returns nothing", compiler->point->name);

    struct lap_storage storage = {0};
    if (!may_lack_result(compiler))
        storage = lap_convention_result(compiler, &type);

    bool is_reference = type.is_reference;
    type.is_reference = false;

    struct lap_operand operand = lap_operand_stored(compiler, type, storage);
    if (operand.where == LAP_IN_MEMORY)
        lap_emit_op(compiler, LAP_OP_IF_RETURNED, 0, 0);
    operand.is_result = operand.where == LAP_IN_STORAGE;
    return is_reference ? lap_operand_follow(compiler, term, operand) : operand;
}
