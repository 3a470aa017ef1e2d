#include "probe/agent/probe.h"

#include "base/macros.h"
#include "probe/agent/extra.h"

LAP_API extern struct lap_probe_link *lap_probe_list_;
struct lap_probe_link *lap_probe_list_;

__attribute__((noinline)) static void evaluate(struct lap_hook *hook,
                                               const struct lap_hook_registers *registers)
{
    struct lap_probe_state *state = hook->state;
    struct lap_hit hit = {hook->data, registers, hook->bias, hook->is_tail_call};

    lap_probe_record(&state->site, &hit, hook->return_address);
}

static void on_hit(struct lap_hook *hook, const struct lap_hook_registers *registers)
{
    const struct lap_probe_state *state = hook->state;
    const struct lap_site_ *site = &state->site.site;
    uint32_t word = __atomic_load_n(site->word, __ATOMIC_RELAXED);
    struct lap_draft_ draft;

    /* Each store is of a whole register, and the next one overwrites what was too much. */
    if (LAP_UNLIKELY(!state->is_direct) ||
        !lap_open_(&draft, lap_thread_writer_, site, word, LAP_KIND_POINT_,
                   state->site.fixed_size) ||
        (LAP_UNLIKELY(lap_spare_room_(&draft) < (ptrdiff_t)sizeof(uint64_t)) &&
         !lap_resize_(&draft, NULL, -1))) {
        evaluate(hook, registers);
        return;
    }
    for (size_t i = 0, count = state->count; i < count; i++) {
        size_t width = state->registers[i].width;

        lap_put_(draft.fields, registers->r[state->registers[i].number], sizeof(uint64_t));
        draft.fields += width;
    }
    lap_commit_(&draft);
}

static bool find_registers(const struct lap_program *program, struct lap_probe_state *state)
{
    for (state->count = 0; state->count < program->field_count; state->count++) {
        const struct lap_program_field *field = &program->fields[state->count];
        const struct lap_op *first = lap_program_part(program, field->code), *op = first + 1;
        size_t width = lap_width_(field->type);

        if (first->code != LAP_OP_REGISTER || first->operand || first->size >= LAP_HOOK_REGISTERS)
            return false;
        while ((op->code == LAP_OP_SIGNED || op->code == LAP_OP_UNSIGNED) &&
               op->operand >= 8 * width)
            op++;
        if (op->code != LAP_OP_END || !width)
            return false;
        state->registers[state->count].number = first->size;
        state->registers[state->count].width = (uint8_t)width;
    }
    return !program->condition && !state->site.has_nulls;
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
        state->is_direct = find_registers(program, state);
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
