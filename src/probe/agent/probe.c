#include "probe/agent/probe.h"

#include "base/macros.h"
#include "probe/agent/extra.h"
#include "probe/agent/guarded.h"

LAP_API extern struct lap_probe_link *lap_probe_list_;
struct lap_probe_link *lap_probe_list_;

__attribute__((noinline)) static void evaluate(struct lap_hook *hook,
                                               const struct lap_hook_registers *registers)
{
    struct lap_probe_state *state = hook->state;
    struct lap_hit hit = {hook->data, registers, hook->bias, hook->is_tail_call};

    lap_probe_record(&state->site, &hit, hook->return_address);
}

/* Each store is of 8 bytes, and the next overwrites what was too much, so the last needs room. */
LAP_INLINE_ bool open_direct(const struct lap_probe_state *state, struct lap_draft_ *draft)
{
    const struct lap_site_ *site = &state->site.site;
    uint32_t word = __atomic_load_n(site->word, __ATOMIC_RELAXED);

    return lap_open_(draft, lap_thread_writer_, site, word, LAP_KIND_POINT_,
                     state->site.fixed_size) &&
           (LAP_LIKELY(lap_spare_room_(draft) >= (ptrdiff_t)sizeof(uint64_t)) ||
            lap_resize_(draft, NULL, -1));
}

/* A load that fails is left to the evaluator, which knows how to record a null. */
__attribute__((noinline)) static void load_and_record(struct lap_hook *hook,
                                                      const struct lap_hook_registers *registers)
{
    const struct lap_probe_state *state = hook->state;
    uint64_t values[LAP_PROBE_FIELDS];
    size_t count = 0, total = state->count;
    struct lap_draft_ draft;

    for (; state->way == LAP_BY_LOADS && count < total && *state->site.site.word; count++) {
        const struct lap_direct_field *field = &state->fields[count];

        values[count] = registers->r[field->number];
        if (field->load_size &&
            !lap_guarded_load(values[count] + field->displacement, field->load_size,
                              field->is_mapped, &values[count]))
            break;
    }
    if (!count || count < total || !open_direct(state, &draft)) {
        evaluate(hook, registers);
        return;
    }
    lap_put_(draft.fields, 0, sizeof(uint16_t)); /* None is null. */
    for (size_t i = 0; i < count; i++)
        lap_put_(draft.fields + state->fields[i].offset, values[i], sizeof *values);
    lap_commit_(&draft);
}

LAP_INLINE_ void store(const struct lap_direct_field *field,
                       const struct lap_hook_registers *registers, unsigned char *fields)
{
    lap_put_(fields + field->offset, registers->r[field->number], sizeof(uint64_t));
}

static void on_hit(struct lap_hook *hook, const struct lap_hook_registers *registers)
{
    const struct lap_probe_state *state = hook->state;
    struct lap_draft_ draft;

    if (LAP_UNLIKELY(state->way != LAP_BY_REGISTERS) || !open_direct(state, &draft)) {
        load_and_record(hook, registers);
        return;
    }
    /* Two stores cost less than asking. One that is too many lands past the record's end. */
    store(&state->fields[0], registers, draft.fields);
    store(&state->fields[1], registers, draft.fields);
    for (size_t i = 2; LAP_UNLIKELY(i < state->count); i++)
        store(&state->fields[i], registers, draft.fields);
    lap_commit_(&draft);
}

static bool find_direct(const struct lap_op *op, size_t width, struct lap_direct_field *out)
{
    uint64_t displacement = op->operand;

    if (op->code != LAP_OP_REGISTER || op->size >= LAP_HOOK_REGISTERS || !width)
        return false;
    out->number = op++->size;
    if ((op->code == LAP_OP_LOAD || op->code == LAP_OP_LOAD_OWN) && op->size == width) {
        out->load_size = op->size;
        out->is_mapped = op->code == LAP_OP_LOAD_OWN;
        displacement += op++->operand;
        out->displacement = (int32_t)displacement;
    }
    while ((op->code == LAP_OP_SIGNED || op->code == LAP_OP_UNSIGNED) && op->operand >= 8 * width)
        op++;
    return op->code == LAP_OP_END && displacement == (uint64_t)out->displacement;
}

static void choose_way(const struct lap_program *program, struct lap_probe_state *state)
{
    size_t offset = state->site.has_nulls ? sizeof(uint16_t) : 0;

    state->fields[0].offset = state->fields[1].offset = (uint8_t)state->site.fixed_size;
    for (; state->count < program->field_count; state->count++) {
        const struct lap_program_field *field = &program->fields[state->count];
        struct lap_direct_field *direct = &state->fields[state->count];

        if (!find_direct(lap_program_part(program, field->code), lap_width_(field->type), direct))
            return;
        direct->offset = (uint8_t)offset;
        offset += lap_width_(field->type);
    }
    if (!program->condition)
        state->way = state->site.has_nulls ? LAP_BY_LOADS : LAP_BY_REGISTERS;
}

/* A marker's arguments are worked out only while its semaphore counts a listener. */
static void count_listener(const struct lap_hook *hook, int change)
{
    const struct lap_program *program = hook->data;

    if (program->anchor && !hook->is_unloaded)
        __atomic_add_fetch((uint16_t *)(hook->bias + program->anchor), (uint16_t)change,
                           __ATOMIC_RELAXED);
}

static bool attach(struct lap_hook *hook)
{
    const struct lap_program *program = hook->data;
    struct lap_probe_state *state = hook->state;

    if (hook->data_size < sizeof *program || program->version != LAP_PROGRAM_VERSION)
        return false;
    if (!state->site.site.word) {
        lap_probe_site_init(&state->site, program);
        choose_way(program, state);
    }
    if (!program->is_extra)
        count_listener(hook, 1);
    else if (!lap_extra_attach(hook, &state->site))
        return false;

    const char *source = lap_program_part(program, program->source);
    state->link =
        (struct lap_probe_link){lap_probe_list_, &lap_probe_list_,         source,
                                hook->bias,      (uint32_t)strlen(source), program->is_extra};
    if (lap_probe_list_)
        lap_probe_list_->previous = &state->link.next;
    /* Release: `lastlap probe` may be reading the list from outside. */
    __atomic_store_n(&lap_probe_list_, &state->link, __ATOMIC_RELEASE);
    return true;
}

static void detach(struct lap_hook *hook)
{
    struct lap_probe_link *link = &((struct lap_probe_state *)hook->state)->link;

    if (!link->previous)
        return;
    if (link->is_extra)
        lap_extra_detach(hook);
    else
        count_listener(hook, -1);
    *link->previous = link->next;
    if (link->next)
        link->next->previous = link->previous;
    link->previous = NULL;
}

const struct lap_hook_handler lap_probe_handler = {on_hit, true, attach, detach};
