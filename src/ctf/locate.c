/* Which field a location names, and which fields the reader itself needs. */
#include "ctf/compiler.h"

#include "base/macros.h"

static const struct ctf_node *child_named(const struct ctf_node *parent, const char *name)
{
    const struct ctf_node *loose = NULL;

    for (const struct ctf_node *child = parent->last_child; child; child = child->previous) {
        if (child->name && strcmp(child->name, name) == 0)
            return child;
        /* Producers disagree on whether a path repeats a name's leading underscore. */
        if (!loose && child->name && child->name[0] == '_' && strcmp(child->name + 1, name) == 0)
            loose = child;
    }
    return loose;
}

static bool is_choice(const struct ctf_node *node)
{
    return node->type->kind == CTF_VARIANT || node->type->kind == CTF_OPTIONAL;
}

static const struct ctf_node *enclosing_struct(const struct ctf_node *node)
{
    do
        node = node->parent;
    while (node && node->type->kind != CTF_STRUCT);
    return node;
}

/* CTF 1.8 looks outwards for a path's first name, and then in the scopes before. */
static const struct ctf_node *search_outwards(const struct ctf_compiler *compiler,
                                              const struct ctf_node *node)
{
    const struct ctf_location *location = &node->type->location;

    for (const struct ctf_node *at = enclosing_struct(node); at; at = enclosing_struct(at)) {
        const struct ctf_node *child = child_named(at, location->path[0]);

        if (child && (child->finished || location->count > 1))
            return at;
    }
    for (int scope = (int)compiler->scope - 1; scope >= 0; scope--)
        if (compiler->roots[scope] && child_named(compiler->roots[scope], location->path[0]))
            return compiler->roots[scope];
    return NULL;
}

static const struct ctf_node *origin_of(const struct ctf_compiler *compiler,
                                        const struct ctf_node *node)
{
    if (node->type->location.origin != CTF_RELATIVE)
        return compiler->roots[node->type->location.origin];
    return compiler->metadata->version == 1 ? search_outwards(compiler, node)
                                            : enclosing_struct(node);
}

/* Some field that the path can lead to, whichever options are chosen. */
static const struct ctf_node *any_along(const struct ctf_node *node, const char *const *path,
                                        size_t count)
{
    if (is_choice(node)) {
        for (const struct ctf_node *option = node->last_child; option; option = option->previous) {
            const struct ctf_node *found = any_along(option, path, count);

            if (found)
                return found;
        }
        return NULL;
    }
    if (!count)
        return node;
    node = node->type->kind == CTF_STRUCT && path[0] ? child_named(node, path[0]) : NULL;
    return node ? any_along(node, path + 1, count - 1) : NULL;
}

/* Follows the path as far as it is the same for every event, and leaves the rest in *place. */
static const struct ctf_node *follow(const struct ctf_compiler *compiler, const struct ctf_node *at,
                                     struct ctf_place *place)
{
    while (at && place->rest_count) {
        const char *name = place->rest[0];
        bool names_option = compiler->metadata->version == 1 && is_choice(at) && !at->finished &&
                            at->last_child && child_named(at, name) == at->last_child;

        if (at->type->kind == CTF_STRUCT || names_option) {
            at = name ? child_named(at, name) : enclosing_struct(at);
            place->rest++;
            place->rest_count--;
        } else if (!at->finished) {
            /* The element or option that is being decoded. */
            at = at->last_child;
        } else {
            break;
        }
    }
    return at;
}

struct ctf_place lap_ctf_locate(struct ctf_compiler *compiler, const struct ctf_node *node,
                                const struct ctf_type **type)
{
    const struct ctf_location *location = &node->type->location;
    struct ctf_place place = {
        .exists = true, .rest = location->path, .rest_count = location->count};
    const struct ctf_node *at =
        location->count ? follow(compiler, origin_of(compiler, node), &place) : NULL;
    const struct ctf_node *found =
        at && at->finished ? any_along(at, place.rest, place.rest_count) : NULL;
    const char *last = location->count ? location->path[location->count - 1] : NULL;

    *type = NULL;
    if (!found || found->type->bits > 64 ||
        (found->type->kind != CTF_INTEGER && found->type->kind != CTF_VARINT &&
         found->type->kind != CTF_BOOLEAN)) {
        lap_ctf_compiler_fail(compiler, LAP_BAD_DATA,
                              "field \"%s\" depends on \"%s\", which is no earlier integer",
                              node->shown ? node->shown : "[]", last ? last : "");
        return place;
    }
    *type = found->type;
    compiler->reads_event_header |= at->frame == CTF_FRAME_EVENT_HEADER;
    place.frame = at->frame;
    place.slot = at->slot;
    return place;
}

unsigned lap_ctf_roles(const struct ctf_compiler *compiler, const struct ctf_node *node)
{
    static const struct {
        enum ctf_scope scope;
        const char *name;
        unsigned role;
    } names[] = {
        {CTF_PACKET_HEADER, "magic", CTF_ROLE(MAGIC)},
        {CTF_PACKET_HEADER, "uuid", CTF_ROLE(UUID)},
        {CTF_PACKET_HEADER, "stream_id", CTF_ROLE(STREAM_CLASS)},
        {CTF_PACKET_HEADER, "stream_instance_id", CTF_ROLE(STREAM_ID)},
        {CTF_PACKET_CONTEXT, "timestamp_begin", CTF_ROLE(CLOCK)},
        {CTF_PACKET_CONTEXT, "timestamp_end", CTF_ROLE(END_TIME)},
        {CTF_PACKET_CONTEXT, "content_size", CTF_ROLE(CONTENT_BITS)},
        {CTF_PACKET_CONTEXT, "packet_size", CTF_ROLE(PACKET_BITS)},
        {CTF_PACKET_CONTEXT, "packet_seq_num", CTF_ROLE(SEQUENCE)},
        {CTF_PACKET_CONTEXT, "events_discarded", CTF_ROLE(DISCARDED)},
        {CTF_PACKET_CONTEXT, "compression_scheme", CTF_ROLE(SCHEME)},
        {CTF_PACKET_CONTEXT, "encryption_scheme", CTF_ROLE(SCHEME)},
        {CTF_EVENT_HEADER, "id", CTF_ROLE(EVENT_ID)},
        {CTF_EVENT_HEADER, "timestamp", CTF_ROLE(CLOCK)},
    };

    /* An alias with a role may also be used where the role means nothing. */
    if (compiler->metadata->version == 2)
        return compiler->scope <= CTF_EVENT_HEADER ? node->type->roles : 0;

    bool is_outermost = node->parent && !node->parent->parent;
    for (size_t i = 0; node->shown && i < LAP_COUNT(names); i++)
        if (names[i].scope == compiler->scope && strcmp(names[i].name, node->shown) == 0 &&
            (is_outermost || compiler->scope == CTF_EVENT_HEADER))
            return names[i].role;
    /* Elsewhere a time is only a value: it must not disturb the short timestamps that follow. */
    return compiler->scope == CTF_EVENT_HEADER && node->type->kind == CTF_INTEGER &&
                   node->type->clock
               ? CTF_ROLE(CLOCK)
               : 0;
}
