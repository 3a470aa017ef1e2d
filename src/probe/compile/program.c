#include "probe/compile/program.h"

#include "probe/compile/compiler.h"

#include <lastlap.h>

#include <stdarg.h>
#include <stdio.h>

void lap_emit_op(struct lap_compiler *compiler, enum lap_opcode code, unsigned size,
                 uint64_t operand)
{
    if (!LAP_VEC_PUSH(&compiler->code, (struct lap_op){code, (uint8_t)size, .operand = operand}))
        compiler->status = lap_fail_memory(compiler->err);
}

void lap_emit_null(struct lap_compiler *compiler, const char *absence)
{
    lap_emit_op(compiler, LAP_OP_NULL, 0, 0);
    compiler->absence = compiler->absence ? compiler->absence : absence;
}

uint32_t lap_emit_text(struct lap_compiler *compiler, const char *text)
{
    size_t start = compiler->texts.count, size = strlen(text) + 1;

    if (!LAP_VEC_RESERVE(&compiler->texts, start + size)) {
        compiler->status = lap_fail_memory(compiler->err);
        return 0;
    }
    memcpy(compiler->texts.items + start, text, size);
    compiler->texts.count += size;
    return (uint32_t)start;
}

struct lap_operand lap_compile_fail(struct lap_compiler *compiler, const struct lap_term *term,
                                    const char *format, ...)
{
    char message[sizeof compiler->err->message];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (compiler->status == 0)
        compiler->status =
            lap_mistake(compiler->err, (term ? term : compiler->whole)->position, "%s", message);
    return lap_operand_value(lap_type_integer(sizeof(uint64_t), true));
}

static int effect_on_stack(enum lap_opcode code)
{
    if (code >= LAP_OP_NULL && code <= LAP_OP_PICK)
        return 1;
    return (code >= LAP_OP_ADD && code <= LAP_OP_DROP) || code == LAP_OP_SKIP_IF ? -1 : 0;
}

static bool can_give_null(enum lap_opcode code)
{
    return code == LAP_OP_NULL || code == LAP_OP_LOAD || code == LAP_OP_LOAD_OWN ||
           code == LAP_OP_LIVE || code == LAP_OP_IF_RETURNED || code == LAP_OP_DIVIDE ||
           code == LAP_OP_REMAINDER || code == LAP_OP_TEXT_IS;
}

/* Ends the operations of a field or the condition. Returns whether they can give null. */
static bool finish_code(struct lap_compiler *compiler, size_t start)
{
    bool may_be_null = false;
    int depth = 0;

    for (size_t i = start; i < compiler->code.count; i++) {
        may_be_null |= can_give_null(compiler->code.items[i].code);
        if ((depth += effect_on_stack(compiler->code.items[i].code)) > LAP_PROGRAM_DEPTH)
            lap_compile_fail(compiler, NULL, "this is nested too deeply");
    }
    lap_emit_op(compiler, LAP_OP_END, 0, 0);
    return may_be_null;
}

/* Notes how it went, and forgets a mistake. Returns whether there was none. */
static bool judge(struct lap_compiler *compiler, struct lap_verdict *verdict)
{
    bool compiled = compiler->status == 0;

    verdict->compiled |= compiled;
    verdict->has_value |= compiled && !compiler->absence;
    if (compiled && compiler->absence)
        verdict->absence = compiler->absence;
    if (compiler->status == LAP_BAD_ARGUMENT && !verdict->mistake) {
        if ((verdict->mistake = malloc(sizeof *verdict->mistake)))
            *verdict->mistake = *compiler->err;
        else
            compiler->status = lap_fail_memory(compiler->err);
    }
    compiler->absence = NULL;
    if (compiler->status == LAP_BAD_ARGUMENT)
        compiler->status = 0;
    return compiled;
}

/* Its offsets count operations, and bytes of the texts, until the program is assembled. */
static struct lap_program_field compile_field(struct lap_compiler *compiler,
                                              const struct lap_probe_field *source,
                                              struct lap_verdict *verdict)
{
    struct lap_program_field field = {.code = (uint32_t)compiler->code.count};
    const char *detail = "";

    compiler->whole = source->value;
    compiler->wants_hints = !verdict->mistake;
    lap_compile_field(compiler, source->value, &field, &detail);
    field.may_be_null = finish_code(compiler, field.code) || field.type == LAP_FIELD_STR_ ||
                        field.type == LAP_FIELD_BYTES_ || field.type == LAP_FIELD_REF_;
    if (!judge(compiler, verdict)) {
        compiler->code.count = field.code;
        field = (struct lap_program_field){LAP_FIELD_U8_, true, .code = field.code};
        detail = "";
        lap_emit_op(compiler, LAP_OP_NULL, 0, 0);
        lap_emit_op(compiler, LAP_OP_END, 0, 0);
    }
    field.name = lap_emit_text(compiler, source->name);
    field.detail = lap_emit_text(compiler, detail);
    return field;
}

static struct lap_program *assemble(struct lap_compiler *compiler, const struct lap_program *head,
                                    const struct lap_program_field *fields, size_t *size)
{
    size_t code = sizeof *head + head->field_count * sizeof *fields;
    size_t texts = code + compiler->code.count * sizeof(struct lap_op);
    struct lap_program *program =
        lap_pool_alloc(&compiler->module->pool, 1, *size = texts + compiler->texts.count);

    if (!program)
        return NULL;
    *program = *head;
    program->condition = head->condition ? (uint32_t)code : 0;
    program->name += texts;
    program->source += texts;
    for (size_t i = 0; i < head->field_count; i++) {
        program->fields[i] = fields[i];
        program->fields[i].code = (uint32_t)(code + fields[i].code * sizeof(struct lap_op));
        program->fields[i].name += texts;
        program->fields[i].detail += texts;
    }
    LAP_VEC_FOR (op, &compiler->code)
        op->operand += op->code == LAP_OP_TEXT_IS ? texts : 0;
    if (compiler->code.count)
        memcpy((char *)program + code, compiler->code.items, texts - code);
    memcpy((char *)program + texts, compiler->texts.items, compiler->texts.count);
    return program;
}

void lap_compiler_release(struct lap_compiler *compiler)
{
    LAP_VEC_FREE(&compiler->variables);
    LAP_VEC_FREE(&compiler->code);
    LAP_VEC_FREE(&compiler->texts);
}

int lap_program_compile(struct lap_probe_module *module, const struct lap_probe *probe,
                        const struct lap_point *point, struct lap_verdicts *verdicts,
                        const struct lap_program **out, size_t *size, struct lap_error *err)
{
    LAP_SCOPED(lap_compiler_release) struct lap_compiler compiler = {module, point, .err = err};
    struct lap_program_field fields[LAP_PROBE_FIELDS];
    bool is_extra = point->kind == LAP_PLACE_TRACEPOINT, has_chance = true;
    const char *name = is_extra ? point->name
                                : lap_pool_format(&module->pool, "probe.%s%s", point->name,
                                                  point->kind == LAP_PLACE_RETURN ? ".return" : "");
    struct lap_program head = {
        .version = LAP_PROGRAM_VERSION,
        .field_count = (uint8_t)probe->field_count,
        .is_extra = is_extra,
        .condition = probe->condition != NULL,
        .name = lap_emit_text(&compiler, name ? name : ""),
        .source = lap_emit_text(&compiler, probe->source),
        .anchor = point->marker ? point->marker->semaphore : point->site,
    };

    if ((compiler.whole = probe->condition)) {
        compiler.wants_hints = !verdicts->items[LAP_PROBE_FIELDS].mistake;
        lap_compile_truth(&compiler, probe->condition);
        finish_code(&compiler, 0);
        has_chance = judge(&compiler, &verdicts->items[LAP_PROBE_FIELDS]);
    }
    for (size_t i = 0; i < probe->field_count; i++)
        fields[i] = compile_field(&compiler, &probe->fields[i], &verdicts->items[i]);
    *out = NULL;
    if (compiler.status < 0 || !name ||
        (has_chance && !(*out = assemble(&compiler, &head, fields, size))))
        return lap_fail_memory(err);
    return 0;
}

void lap_verdicts_free(struct lap_verdicts *verdicts)
{
    for (size_t i = 0; i <= LAP_PROBE_FIELDS; i++)
        free(verdicts->items[i].mistake);
    *verdicts = (struct lap_verdicts){0};
}
