/* Whole scopes as programs: which field goes to which slot, and what the event model takes. */
#include "ctf/compiler.h"

#include "base/macros.h"
#include "ctf/ctf.h"
#include "ctf/dump.h"
#include "ctf/roles.h"

#include <stddef.h>

static const struct ctf_identity nobody = {CTF_NO_SLOT, CTF_NO_SLOT, CTF_NO_SLOT, CTF_NO_SLOT};

#define IN(scope) (1U << (scope))
#define IN_CONTEXTS (IN(CTF_PACKET_CONTEXT) | IN(CTF_COMMON_CONTEXT) | IN(CTF_SPECIFIC_CONTEXT))

/* What producers call the fields that say who made an event. The first that is there wins. */
static const struct identity_name {
    const char *name;
    size_t offset;
    unsigned scopes;
} identity_names[] = {
    {"pid", offsetof(struct ctf_identity, pid), IN_CONTEXTS},
    {"vpid", offsetof(struct ctf_identity, pid), IN_CONTEXTS},
    {"perf_pid", offsetof(struct ctf_identity, pid), IN(CTF_PAYLOAD)},
    {"tid", offsetof(struct ctf_identity, tid), IN_CONTEXTS},
    {"vtid", offsetof(struct ctf_identity, tid), IN_CONTEXTS},
    {"perf_tid", offsetof(struct ctf_identity, tid), IN(CTF_PAYLOAD)},
    {"cpu_id", offsetof(struct ctf_identity, cpu), IN_CONTEXTS},
    {"comm", offsetof(struct ctf_identity, comm), IN_CONTEXTS},
    {"procname", offsetof(struct ctf_identity, comm), IN_CONTEXTS},
    {"name", offsetof(struct ctf_identity, comm), IN(CTF_PACKET_CONTEXT)}, /* DPDK */
};

static uint32_t *part_of(struct ctf_identity *identity, const struct identity_name *name)
{
    return (uint32_t *)(void *)((char *)identity + name->offset);
}

static bool can_identify(const struct ctf_metadata *metadata, const struct ctf_member *member,
                         const struct identity_name *name)
{
    enum ctf_kind kind = member->type->kind;
    const char *shown = member->name + (metadata->version == 1 && member->name[0] == '_');

    if (strcmp(shown, name->name) != 0)
        return false;
    if (name->offset == offsetof(struct ctf_identity, comm))
        return kind == CTF_STRING || kind == CTF_TEXT;
    return kind == CTF_VARINT || (kind == CTF_INTEGER && member->type->bits <= 64);
}

/* Which of a scope's members say who made the event, by their index. */
static struct ctf_identity identify(const struct ctf_metadata *metadata, enum ctf_scope scope,
                                    const struct ctf_type *type)
{
    struct ctf_identity found = nobody;

    for (size_t n = 0; type && n < LAP_COUNT(identity_names); n++) {
        const struct identity_name *name = &identity_names[n];

        for (uint32_t i = 0; name->scopes & IN(scope) && i < type->member_count; i++)
            if (*part_of(&found, name) == CTF_NO_SLOT &&
                can_identify(metadata, &type->members[i], name))
                *part_of(&found, name) = i;
    }
    return found;
}

static bool identifies(const struct ctf_identity *identity, uint32_t index)
{
    return index == identity->pid || index == identity->tid || index == identity->cpu ||
           index == identity->comm;
}

/* The member at `index` went to `slot`. */
static void note_slot(struct ctf_identity *slots, struct ctf_identity indexes, uint32_t index,
                      uint32_t slot)
{
    for (size_t n = 0; n < LAP_COUNT(identity_names); n++)
        if (*part_of(&indexes, &identity_names[n]) == index)
            *part_of(slots, &identity_names[n]) = slot;
}

static uint32_t member_count(const struct ctf_type *type)
{
    return type ? (uint32_t)type->member_count : 0;
}

/*
 * Members go to the slots from *next on. In an event's contexts, those that the event model takes
 * go elsewhere, so that what is left is in one piece.
 */
static void compile_scope(struct ctf_compiler *compiler, enum ctf_scope scope,
                          const struct ctf_type *type, uint32_t *next,
                          struct ctf_identity *identity)
{
    bool is_event_context = scope == CTF_COMMON_CONTEXT || scope == CTF_SPECIFIC_CONTEXT;
    struct ctf_identity indexes = identify(compiler->metadata, scope, type);

    compiler->scope = scope;

    struct ctf_node *root = type ? lap_ctf_add_node(compiler, NULL, NULL, type, 0) : NULL;
    if (!root)
        return;
    compiler->roots[scope] = root;
    lap_ctf_align(compiler, type->alignment);
    for (uint32_t i = 0; i < type->member_count && !compiler->error.status; i++) {
        const struct ctf_member *member = &type->members[i];
        uint32_t slot = is_event_context && identifies(&indexes, i) ? compiler->slots++ : (*next)++;

        if (identity)
            note_slot(identity, indexes, i, slot);
        lap_ctf_compile_node(compiler,
                             lap_ctf_add_node(compiler, root, member->name, member->type, slot));
    }
}

static struct ctf_program finish_program(struct ctf_compiler *compiler)
{
    lap_ctf_emit(compiler, (struct ctf_op){.code = CTF_OP_END});
    for (size_t i = compiler->ops.count; !compiler->error.status && i-- > 0;) {
        struct ctf_op *op = &compiler->ops.items[i];

        if (op->code == CTF_OP_JUMP && op[op->jump].code == CTF_OP_END)
            op->code = CTF_OP_END;
    }

    struct ctf_program program = {
        .ops = lap_ctf_compiler_need(compiler, CTF_KEEP(&compiler->metadata->pool, &compiler->ops)),
        .slots = compiler->slots,
        .frame = compiler->frame,
        .roles = compiler->roles,
    };
    compiler->ops.count = 0;
    compiler->roles = 0;
    return program;
}

/* A scope before the event's body, which has a frame to itself. */
static struct ctf_program compile_alone(struct ctf_compiler *compiler, enum ctf_scope scope,
                                        const struct ctf_type *type, struct ctf_identity *identity)
{
    uint32_t next = 0;

    compiler->frame = (uint8_t)scope;
    compiler->slots = member_count(type);
    compile_scope(compiler, scope, type, &next, identity);
    return finish_program(compiler);
}

static int close_compiler(struct ctf_compiler *compiler, struct lap_error *err)
{
    LAP_VEC_FREE(&compiler->ops);
    LAP_VEC_FREE(&compiler->run_numbers);
    if (compiler->error.status && err)
        *err = compiler->error;
    return compiler->error.status;
}

static void find_marks(const struct ctf_metadata *metadata, struct ctf_trace_layout *layout)
{
    for (const struct ctf_node *node = layout->root->last_child; node; node = node->previous) {
        const struct ctf_type *type = node->type;

        if (node->roles & CTF_ROLE(UUID) && metadata->has_uuid)
            layout->uuid = node->slot;
        if (node->roles & CTF_ROLE(MAGIC) && node->slot == 0 && type->kind == CTF_INTEGER &&
            type->bits == 32 && !type->reversed) {
            bool big = type->order ? type->order == CTF_BIG_ENDIAN : metadata->big_endian;
            uint32_t stored = big ? __builtin_bswap32(LAP_CTF_MAGIC) : LAP_CTF_MAGIC;

            memcpy(layout->magic, &stored, sizeof stored);
            layout->has_magic = true;
        }
    }
}

int lap_ctf_compile_trace(struct ctf_metadata *metadata, struct ctf_trace_layout *out,
                          struct lap_error *err)
{
    struct ctf_compiler compiler = {.metadata = metadata, .nodes = &metadata->pool};

    *out = (struct ctf_trace_layout){.uuid = CTF_NO_SLOT};
    out->packet_header = compile_alone(&compiler, CTF_PACKET_HEADER, metadata->packet_header, NULL);
    out->root = compiler.roots[CTF_PACKET_HEADER];
    if (out->root)
        find_marks(metadata, out);
    return close_compiler(&compiler, err);
}

/*
 * Adds a run to the header, unless it holds more than an id and a timestamp, or has no fixed place.
 */
static bool add_to_short_header(struct ctf_short_header *header, const struct ctf_op *run)
{
    if (header->bits && run->padding > header->padding)
        return false;
    header->padding = LAP_MAX(header->padding, run->padding);

    uint64_t start = (header->bits + run->padding) & ~run->padding;
    for (size_t i = 0; i < run->count; i++) {
        const struct ctf_number *number = &run->numbers[i];

        if (number->roles == CTF_ROLE(EVENT_ID) && !header->id_mask && !number->sign) {
            header->id_offset = start + number->offset;
            header->id_mask = number->mask;
        } else if (number->roles == CTF_ROLE(CLOCK) && !header->clock_mask) {
            header->clock_offset = start + number->offset;
            header->clock_mask = number->mask;
        } else {
            return false;
        }
    }
    header->bits = start + run->bits;
    return true;
}

/* Follows the header's program along the way that the smallest ids take. */
static struct ctf_short_header shorten(const struct ctf_op *op, uint64_t id_limit)
{
    struct ctf_short_header header = {.id_limit = id_limit};
    uint32_t id_slot = CTF_NO_SLOT;

    while (op->code != CTF_OP_END) {
        if (op->code == CTF_OP_SELECT && op->count && op->choices[0].low == 0 &&
            op->place.frame == CTF_FRAME_EVENT_HEADER && op->place.slot == id_slot) {
            header.id_limit = LAP_MIN(header.id_limit - 1, op->choices[0].span) + 1;
            op += op->choices[0].jump;
            continue;
        }
        if (op->code != CTF_OP_STRUCT &&
            (op->code != CTF_OP_RUN || !add_to_short_header(&header, op)))
            return (struct ctf_short_header){0};
        for (uint32_t i = 0; op->code == CTF_OP_RUN && i < op->count; i++)
            if (op->numbers[i].roles == CTF_ROLE(EVENT_ID))
                id_slot = op->numbers[i].slot;
        op++;
    }
    return header.bits ? header : (struct ctf_short_header){0};
}

static void find_short_header(struct ctf_compiler *compiler, const struct ctf_stream_class *stream,
                              struct ctf_stream_layout *layout)
{
    struct ctf_short_header *header = &layout->short_header;

    if (compiler->error.status)
        return;
    /* Ids are usually dense, and those that are not are still found the long way. */
    *header = shorten(layout->event_header.ops, 2 * stream->events.count + 64);
    header->shortcuts = lap_ctf_compiler_need(
        compiler, LAP_POOL_NEW(&compiler->metadata->pool, struct ctf_shortcut, header->id_limit));
}

int lap_ctf_compile_stream(struct ctf_metadata *metadata, const struct ctf_trace_layout *trace,
                           struct ctf_stream_class *stream, struct lap_error *err)
{
    struct ctf_compiler compiler = {
        .metadata = metadata, .nodes = &metadata->pool, .roots = {trace->root}};
    struct ctf_stream_layout *layout = LAP_POOL_NEW(&metadata->pool, struct ctf_stream_layout, 1);

    if (!layout)
        return lap_fail_memory(err);
    layout->identity = nobody;
    layout->packet_context =
        compile_alone(&compiler, CTF_PACKET_CONTEXT, stream->packet_context, &layout->identity);
    layout->event_header = compile_alone(&compiler, CTF_EVENT_HEADER, stream->event_header, NULL);
    find_short_header(&compiler, stream, layout);
    memcpy(layout->roots, compiler.roots, sizeof layout->roots);
    stream->layout = layout;
    return close_compiler(&compiler, err);
}

/* What a packet says beyond its own shape becomes context of each of its events. */
static uint32_t copy_packet_context(struct ctf_compiler *compiler,
                                    const struct ctf_stream_layout *stream)
{
    const struct ctf_node *root = stream->roots[CTF_PACKET_CONTEXT];
    size_t first = compiler->ops.count;
    uint32_t count = 0;

    for (const struct ctf_node *node = root ? root->last_child : NULL; node;
         node = node->previous) {
        struct ctf_place place = {true, CTF_FRAME_PACKET_CONTEXT, node->slot};

        if (!node->roles && !identifies(&stream->identity, node->slot)) {
            lap_ctf_emit(compiler, (struct ctf_op){.code = CTF_OP_COPY, .place = place});
            count++;
        }
    }
    /* The nodes came last first. */
    for (uint32_t i = 0; i < count && !compiler->error.status; i++)
        compiler->ops.items[first + i].slot = count - 1 - i;
    return count;
}

static void compile_body(struct ctf_compiler *compiler, const struct ctf_stream_class *stream,
                         const struct ctf_event_class *event, struct ctf_body *body)
{
    uint32_t next = copy_packet_context(compiler, stream->layout);

    body->identity = nobody;
    body->fields = next + member_count(stream->event_context) + member_count(event->context);
    body->field_count = (body->format != NULL) + member_count(event->payload);
    compiler->slots = body->fields + body->field_count;
    compile_scope(compiler, CTF_COMMON_CONTEXT, stream->event_context, &next, &body->identity);
    compile_scope(compiler, CTF_SPECIFIC_CONTEXT, event->context, &next, &body->identity);
    /* A dump's only context tells other readers what the event's kind tells ours. */
    body->context_count = compiler->metadata->is_dump ? 0 : next;
    next = body->fields + (body->format != NULL);
    compile_scope(compiler, CTF_PAYLOAD, event->payload, &next,
                  compiler->metadata->is_dump ? NULL : &body->identity);
    for (size_t n = 0; n < LAP_COUNT(identity_names); n++)
        if (*part_of(&body->identity, &identity_names[n]) != CTF_NO_SLOT)
            body->identity_parts |= 1U << identity_names[n].offset;
    body->field_count -= body->has_extras ? 2 : 0;
    body->program = finish_program(compiler);
}

static struct ctf_shortcut shortcut_to(const struct ctf_event_class *event)
{
    const struct ctf_op *first = event->body->program.ops;

    if (!first->is_plain || first[1].code != CTF_OP_END)
        return (struct ctf_shortcut){.class = event};
    return (struct ctf_shortcut){event, first, first->padding, first->bits};
}

int lap_ctf_compile_event(struct ctf_metadata *metadata, const struct ctf_stream_class *stream,
                          struct ctf_event_class *event, struct lap_error *err)
{
    struct lap_pool nodes = {0};
    struct ctf_compiler compiler = {.metadata = metadata, .nodes = &nodes, .frame = CTF_FRAME_BODY};
    const struct ctf_short_header *header = &stream->layout->short_header;
    struct ctf_body *body = LAP_POOL_NEW(&metadata->pool, struct ctf_body, 1);

    if (!body)
        return lap_fail_memory(err);
    if (metadata->is_dump)
        lap_ctf_dump_describe(metadata, event, body);
    memcpy(compiler.roots, stream->layout->roots, sizeof stream->layout->roots);
    compile_body(&compiler, stream, event, body);
    lap_pool_free(&nodes);
    if (!compiler.error.status) {
        lap_ctf_find_role(metadata, event, body);
        event->body = body;
    }
    if (event->body && event->id < header->id_limit && !compiler.reads_event_header)
        header->shortcuts[event->id] = shortcut_to(event);
    return close_compiler(&compiler, err);
}
