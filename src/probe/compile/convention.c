/*
 * Where the calling convention puts arguments and results: System V's for x86-64, and AAPCS64.
 *
 * At a function's entry DWARF often names a slot in the frame that the prologue has yet to fill,
 * and it never says where a result is. The answers here are DWARF expressions too.
 */
#include "probe/compile/compiler.h"

#include "base/macros.h"
#include "probe/compile/program.h"

#include <dwarf.h>

enum {
    WORD = 8,
    MAX_PARTS = 4,
    LARGEST_IN_REGISTERS = 2 * WORD,
    MAX_NESTING = 16,
};

/* How a value is passed. */
struct passing {
    enum {
        UNCERTAIN,
        IN_REGISTERS,
        ON_STACK,
        BY_ADDRESS
    } way;
    size_t count, part_size;
    bool is_real[MAX_PARTS];
};

/* What the numbers inside a value add up to. */
struct survey {
    bool uncertain, is_nontrivial, is_mixed;
    bool has_integer[2]; /* In each of the first two words. */
    uint64_t numbers, real_size, alignment;
};

/* What the arguments so far have taken. */
struct usage {
    unsigned integers, reals;
    uint64_t stack;
    bool uncertain;
};

/* C++ passes a class by its address if copying or destroying it runs code. */
static bool runs_code(Dwarf_Die *record, Dwarf_Die *method, bool *uncertain)
{
    const char *name = dwarf_diename(method), *class_name = dwarf_diename(record);
    Dwarf_Die parameter, type;

    if (lap_die_number(method, DW_AT_virtuality, 0))
        return true;
    if (!name || !class_name || dwarf_hasattr(method, DW_AT_artificial) ||
        lap_die_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
        return false;
    if (*name == '~')
        return true;
    if (strncmp(name, class_name, strlen(name)) != 0 || dwarf_child(method, &parameter) != 0 ||
        dwarf_siblingof(&parameter, &parameter) != 0 || !lap_die_type(&parameter, &type) ||
        dwarf_tag(&type) == DW_TAG_pointer_type || !lap_die_type(&type, &type) ||
        type.addr != record->addr)
        return false;
    *uncertain |= dwarf_hasattr(method, DW_AT_deleted);
    return true;
}

static void survey_type(struct lap_probe_module *module, const struct lap_probe_type *type,
                        uint64_t offset, unsigned depth, struct survey *survey);

static void survey_record(struct lap_probe_module *module, Dwarf_Die record, uint64_t offset,
                          unsigned depth, struct survey *survey)
{
    uint64_t stated = lap_die_number(&record, DW_AT_calling_convention, 0), first_bit, bits;
    Dwarf_Die die;

    survey->is_nontrivial |= stated == DW_CC_pass_by_reference;
    survey->uncertain |= dwarf_hasattr(&record, DW_AT_declaration);
    survey->alignment = LAP_MAX(survey->alignment, lap_die_number(&record, DW_AT_alignment, 1));
    for (int end = dwarf_child(&record, &die); !end; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_subprogram && !stated)
            survey->is_nontrivial |= runs_code(&record, &die, &survey->uncertain);
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_hasattr(&die, DW_AT_declaration))
            continue;

        struct lap_probe_type type = lap_type_of(module, &die);
        survey->is_nontrivial |= !lap_die_member_place(&die, &type.die, &first_bit, &bits);
        if (bits)
            type.size = 1;
        survey_type(module, &type, offset + first_bit / 8, depth + 1, survey);
    }
}

static void survey_type(struct lap_probe_module *module, const struct lap_probe_type *type,
                        uint64_t offset, unsigned depth, struct survey *survey)
{
    Dwarf_Die die = type->die;

    survey->uncertain |= depth > MAX_NESTING || survey->numbers > 4096;
    if (survey->uncertain)
        return;
    if (type->sort == LAP_SORT_RECORD) {
        survey_record(module, die, offset, depth, survey);
    } else if (type->sort == LAP_SORT_ARRAY && !dwarf_hasattr(&die, DW_AT_GNU_vector)) {
        struct lap_probe_type element = lap_type_target(module, type);

        for (uint64_t at = 0; element.size && at < type->size && at / element.size < 16;
             at += element.size)
            survey_type(module, &element, offset + at, depth + 1, survey);
    } else if (lap_type_is_scalar(type) && offset % type->size == 0) {
        bool is_real = type->sort == LAP_SORT_FLOAT;

        survey->is_mixed |= !is_real || (survey->numbers && survey->real_size != type->size);
        survey->real_size = type->size;
        survey->numbers++;
        if (!is_real && offset < LARGEST_IN_REGISTERS)
            survey->has_integer[offset / WORD] = true;
    } else {
        survey->uncertain = true;
    }
}

static struct passing classify(struct lap_probe_module *module, const struct lap_probe_type *type)
{
    struct survey survey = {.alignment = WORD};
    struct passing passing = {IN_REGISTERS, (type->size + WORD - 1) / WORD, WORD};
    bool by_words = module->arch->passes_records_by_words;

    survey_type(module, type, 0, 0, &survey);
    if (survey.uncertain || survey.alignment > WORD || (!survey.numbers && !by_words))
        return (struct passing){UNCERTAIN};
    if (survey.is_nontrivial)
        return (struct passing){BY_ADDRESS, 1, WORD};
    if (!survey.numbers)
        return (struct passing){IN_REGISTERS};
    if (!by_words && !survey.is_mixed && type->size <= MAX_PARTS * survey.real_size)
        return (struct passing){IN_REGISTERS,
                                type->size / survey.real_size,
                                survey.real_size,
                                {true, true, true, true}};
    if (type->size > LARGEST_IN_REGISTERS)
        return by_words ? (struct passing){ON_STACK} : (struct passing){BY_ADDRESS, 1, WORD};
    for (size_t i = 0; i < passing.count; i++)
        passing.is_real[i] = by_words && !survey.has_integer[i];
    return passing;
}

static struct lap_storage make(struct lap_compiler *compiler, const Dwarf_Op *ops, size_t count)
{
    Dwarf_Op *copy = LAP_POOL_NEW(&compiler->module->pool, Dwarf_Op, count + 1);

    if (copy)
        memcpy(copy, ops, count * sizeof *ops);
    return (struct lap_storage){{copy, copy ? count : 0}, .is_made = true};
}

static struct lap_storage in_registers(struct lap_compiler *compiler, const struct passing *passing,
                                       const uint8_t *integers, struct usage *usage)
{
    Dwarf_Op ops[2 * MAX_PARTS];

    for (size_t i = 0; i < passing->count; i++) {
        unsigned number = passing->is_real[i]
                              ? compiler->module->arch->first_vector + usage->reals++
                              : integers[usage->integers++];

        if (passing->way == BY_ADDRESS)
            return make(compiler, &(Dwarf_Op){DW_OP_bregx, number}, 1);
        ops[2 * i] = (Dwarf_Op){DW_OP_regx, number};
        ops[2 * i + 1] = (Dwarf_Op){DW_OP_piece, passing->part_size};
    }
    return make(compiler, ops, 2 * passing->count);
}

static struct lap_storage place(struct lap_compiler *compiler, const struct lap_probe_type *type,
                                struct usage *usage)
{
    const struct lap_arch_info *arch = compiler->module->arch;
    struct passing passing = classify(compiler->module, type);
    unsigned reals = 0;

    usage->uncertain |= passing.way == UNCERTAIN;
    if (usage->uncertain)
        return (struct lap_storage){0};
    for (size_t i = 0; i < passing.count; i++)
        reals += passing.is_real[i];
    if (passing.way != ON_STACK && usage->reals + reals <= arch->vector_arguments &&
        usage->integers + passing.count - reals <= arch->argument_count)
        return in_registers(compiler, &passing, arch->arguments, usage);

    /* With AAPCS64, the registers that were too few for one argument go to no later one. */
    if (!arch->passes_records_by_words && reals)
        usage->reals = arch->vector_arguments;
    else if (!arch->passes_records_by_words)
        usage->integers = arch->argument_count;

    Dwarf_Op ops[] = {{DW_OP_bregx, arch->sp, usage->stack + (arch->call_pushes ? WORD : 0)},
                      {DW_OP_deref}};
    usage->stack += passing.way == BY_ADDRESS ? WORD : LAP_ROUND_UP(type->size, WORD);
    return make(compiler, ops, passing.way == BY_ADDRESS ? 2 : 1);
}

/* gcc describes a constructor once for all its forms, with parameters that only some have. */
static bool is_passed(struct lap_variable *variable)
{
    return variable->is_parameter &&
           (dwarf_hasattr(&variable->die, DW_AT_location) || !variable->name ||
            (strcmp(variable->name, "__in_chrg") != 0 &&
             strcmp(variable->name, "__vtt_parm") != 0));
}

struct lap_storage lap_convention_parameter(struct lap_compiler *compiler, Dwarf_Die *parameter)
{
    struct lap_probe_type result = lap_type_of(compiler->module, &compiler->scope.dies[0]);
    struct usage usage = {0};

    /* On x86-64 the address for a large result is the first argument. */
    if (result.sort == LAP_SORT_RECORD && compiler->module->arch->passes_records_by_words) {
        struct passing passing = classify(compiler->module, &result);

        usage.uncertain = passing.way == UNCERTAIN;
        usage.integers = passing.way != IN_REGISTERS;
    }
    LAP_VEC_FOR (variable, &compiler->variables) {
        if (!is_passed(variable))
            continue;

        struct lap_probe_type type = lap_type_of(compiler->module, &variable->die);
        struct lap_storage storage = place(compiler, &type, &usage);
        if (variable->die.addr == parameter->addr)
            return storage;
    }
    return (struct lap_storage){0};
}

struct lap_storage lap_convention_argument(struct lap_compiler *compiler, unsigned index, bool real)
{
    struct lap_probe_type type = {real ? LAP_SORT_FLOAT : LAP_SORT_INTEGER, WORD};
    struct lap_storage storage = {0};
    struct usage usage = {0};

    for (unsigned i = 0; i <= index && !(real && index >= compiler->module->arch->vector_arguments);
         i++)
        storage = place(compiler, &type, &usage);
    return storage;
}

struct lap_storage lap_convention_result(struct lap_compiler *compiler,
                                         const struct lap_probe_type *type)
{
    const struct lap_arch_info *arch = compiler->module->arch;
    struct passing passing = classify(compiler->module, type);
    struct usage usage = {0};

    /* Only x86-64 gives back the address of a result that is in memory. */
    if (passing.way == ON_STACK)
        passing = (struct passing){BY_ADDRESS, 1, WORD};
    if (passing.way == UNCERTAIN || (passing.way == BY_ADDRESS && !arch->passes_records_by_words))
        return (struct lap_storage){0};
    return in_registers(compiler, &passing, arch->results, &usage);
}

static bool agrees(struct lap_compiler *compiler, Dwarf_Die *parameter)
{
    struct lap_expression stated;

    if (!dwarf_hasattr(parameter, DW_AT_location))
        return false;
    if (!lap_die_expression(parameter, DW_AT_location, compiler->point->address, &stated) ||
        lap_expression_uses_frame(compiler, &stated))
        return true;

    struct lap_expression usual = lap_convention_parameter(compiler, parameter).expression;
    uint64_t number = stated.ops->atom == DW_OP_regx ? stated.ops->number
                                                     : (uint64_t)stated.ops->atom - DW_OP_reg0;
    return usual.count && usual.ops->number == number;
}

/* A compiler that sees every call of a function may drop arguments, or pass them otherwise. */
bool lap_convention_holds(struct lap_compiler *compiler)
{
    Dwarf_Die *function = &compiler->scope.dies[0], unit;

    if (compiler->point->is_inlined || compiler->point->is_after_prologue ||
        lap_module_clone_at(compiler->module, compiler->point->address))
        return false;
    if (!compiler->scope.count)
        return true;

    int language = dwarf_srclang(dwarf_diecu(function, &unit, NULL, NULL));
    if (language == DW_LANG_Go || language == DW_LANG_Rust ||
        lap_die_number(function, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal)
        return false;
    if (dwarf_hasattr_integrate(function, DW_AT_external))
        return true;
    LAP_VEC_FOR (variable, &compiler->variables)
        if (is_passed(variable) && !agrees(compiler, &variable->die))
            return false;
    return true;
}

/* Where clang says that the function's body begins; 0 if it does not say. */
static uint64_t end_of_prologue(Dwarf_Die *function)
{
    Dwarf_Addr base, start, end, address;
    Dwarf_Lines *lines;
    Dwarf_Die unit;
    size_t count;

    if (dwarf_ranges(function, 0, &base, &start, &end) <= 0 ||
        dwarf_getsrclines(dwarf_diecu(function, &unit, NULL, NULL), &lines, &count) != 0)
        return 0;
    for (size_t i = 0; i < count; i++) {
        bool is_end = false;

        if (dwarf_lineprologueend(dwarf_onesrcline(lines, i), &is_end) == 0 && is_end &&
            dwarf_lineaddr(dwarf_onesrcline(lines, i), &address) == 0 && address > start &&
            address < end)
            return address;
    }
    return 0;
}

void lap_point_settle(struct lap_probe_module *module, struct lap_point *point)
{
    LAP_SCOPED(lap_compiler_release) struct lap_compiler compiler = {module, point};
    bool is_uncertain = false;
    uint64_t body;

    if (point->kind != LAP_PLACE_ENTRY || point->is_inlined || !point->function.addr)
        return;
    /* clang describes the calls of every function that it has optimised. */
    if (dwarf_hasattr(&point->function, DW_AT_call_all_calls) ||
        dwarf_hasattr(&point->function, DW_AT_GNU_all_call_sites))
        return;
    lap_compiler_enter_scope(&compiler);
    LAP_VEC_FOR (variable, &compiler.variables)
        is_uncertain |= variable->is_parameter && variable->name &&
                        !lap_convention_parameter(&compiler, &variable->die).expression.count;
    if (is_uncertain && (body = end_of_prologue(&point->function))) {
        point->address = body;
        point->is_after_prologue = true;
    }
}
