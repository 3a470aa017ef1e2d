#include "ctf/roles.h"

#include "base/macros.h"
#include "base/parse.h"
#include "format/spans.h"

/* The first glob that matches counts. */
static const struct {
    const char *globs;
    enum lap_role role;
} dump_roles[] = {
    {"lastlap.lost", LAP_ROLE_LOSS},
    {"calls.switched_off", LAP_ROLE_CALLS_OFF},
    {"lastlap.cause", LAP_ROLE_DUMP_CAUSE},
    {"lastlap.thread", LAP_ROLE_DUMP_THREAD},
    {"lastlap.module,lastlap.registers,lastlap.stack,lastlap.frames,lastlap.tls,"
     "lastlap.region",
     LAP_ROLE_DUMP_TABLE},
    {"lastlap.*", LAP_ROLE_DUMP_FACT},
};

/* What liblttng-ust-cyg-profile records. In its fast form, a return does not name its function. */
static const struct {
    const char *name, *span;
    enum lap_event_kind kind;
    bool pairs_by_address;
} lttng_calls[] = {
    {"lttng_ust_cyg_profile:func_entry", "cyg_profile", LAP_EVENT_BEGIN, true},
    {"lttng_ust_cyg_profile:func_exit", "cyg_profile", LAP_EVENT_END, true},
    {"lttng_ust_cyg_profile_fast:func_entry", "cyg_profile_fast", LAP_EVENT_BEGIN},
    {"lttng_ust_cyg_profile_fast:func_exit", "cyg_profile_fast", LAP_EVENT_END},
};

/* The place, from 1, of the payload's integer of that name; or 0. */
static uint16_t find_integer(const struct ctf_event_class *event, const char *name)
{
    size_t count = event->payload ? LAP_MIN(event->payload->member_count, UINT16_MAX) : 0;

    for (size_t i = 0; i < count; i++) {
        const struct ctf_member *member = &event->payload->members[i];

        if (member->type->kind == CTF_INTEGER && member->type->bits <= 64 &&
            strcmp(member->name + (member->name[0] == '_'), name) == 0)
            return (uint16_t)(i + 1);
    }
    return 0;
}

/* The same among the fields that the reader gives out. */
static uint16_t find_field(const struct ctf_event_class *event, const struct ctf_body *body,
                           const char *name)
{
    uint16_t place = find_integer(event, name);

    return place && (uint32_t)place - body->has_scope <= body->field_count ? place - body->has_scope
                                                                           : 0;
}

static void describe_span(struct ctf_event_class *event, struct ctf_body *body)
{
    static const char call_prefix[] = "call.";
    struct lap_event_class *class = &event->base;

    if ((class->kind == LAP_EVENT_BEGIN || class->kind == LAP_EVENT_END) && body->field_count) {
        if (find_integer(event, LAP_SCOPE_FIELD) == 1)
            class->pairing = LAP_PAIR_SCOPE;
        else if (find_integer(event, LAP_FRAME_FIELD) == 1)
            class->pairing = LAP_PAIR_FRAME;
    }
    body->has_scope = class->pairing != LAP_PAIR_NESTED;
    body->has_more = body->has_scope;
    body->fields += body->has_scope;
    body->field_count -= body->has_scope;

    class->id_field = find_field(event, body, LAP_SPAN_ID_FIELD);
    if (class->id_field && !body->has_scope)
        class->pairing = LAP_PAIR_ID;
    if (class->kind == LAP_EVENT_BEGIN)
        class->start_field = find_field(event, body, LAP_SPAN_START_FIELD);
    if (class->pairing == LAP_PAIR_FRAME) {
        class->role = LAP_ROLE_CALL;
        if (strncmp(class->name, call_prefix, strlen(call_prefix)) == 0)
            class->span = class->name + strlen(call_prefix);
    }
}

static bool has_caller(const struct ctf_event_class *event)
{
    for (size_t i = 0; event->payload && i < event->payload->member_count; i++) {
        const struct ctf_member *member = &event->payload->members[i];

        if (strcmp(member->name + (member->name[0] == '_'), LAP_RECORDED_CALLER) == 0)
            return member->type->kind == CTF_STRUCT;
    }
    return false;
}

void lap_ctf_find_role(const struct ctf_metadata *metadata, struct ctf_event_class *event,
                       struct ctf_body *body)
{
    struct lap_event_class *class = &event->base;

    body->has_more = body->format != NULL;
    for (size_t i = 0; metadata->is_dump && i < LAP_COUNT(dump_roles); i++)
        if (lap_globs_select(lap_text_of(dump_roles[i].globs), class->name)) {
            class->role = dump_roles[i].role;
            return;
        }
    if (metadata->is_dump && !body->format)
        describe_span(event, body);
    if (metadata->is_dump && has_caller(event))
        class->recorded = lap_recorded_named(class->name);

    for (size_t i = 0; !metadata->is_dump && i < LAP_COUNT(lttng_calls); i++)
        if (strcmp(class->name, lttng_calls[i].name) == 0) {
            class->role = LAP_ROLE_CALL;
            class->kind = lttng_calls[i].kind;
            class->span = lttng_calls[i].span;
            class->function_field = find_field(event, body, "addr");
            class->id_field = lttng_calls[i].pairs_by_address ? class->function_field : 0;
        }
}
