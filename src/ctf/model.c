#include "ctf/model.h"

#include "base/macros.h"

#include <inttypes.h>

struct ctf_type *lap_ctf_type_new(struct ctf_metadata *metadata, enum ctf_kind kind)
{
    if (metadata->pool.total > CTF_MAX_MODEL)
        return NULL;

    struct ctf_type *type = LAP_POOL_NEW(&metadata->pool, struct ctf_type, 1);
    if (type)
        *type = (struct ctf_type){.kind = kind, .alignment = 1};
    return type;
}

static uint64_t add_or_most(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static uint64_t multiply_or_most(uint64_t a, uint64_t b)
{
    return b && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

static void take_in(struct ctf_type *type, const struct ctf_type *part)
{
    type->depth = LAP_MAX(type->depth, part->depth + 1);
    if (!type->clock)
        type->clock = part->clock;
    /* A variant has no alignment of its own: the chosen option brings one. */
    if (type->kind == CTF_STRUCT || type->kind == CTF_ARRAY)
        type->alignment = LAP_MAX(type->alignment, part->alignment);
}

static uint64_t least_bits(const struct ctf_type *type)
{
    uint64_t length = type->location.count ? 0 : type->length;
    uint64_t sum = 0, least = UINT64_MAX;

    for (size_t i = 0; i < type->member_count; i++) {
        sum = add_or_most(sum, type->members[i].type->least_bits);
        least = LAP_MIN(least, type->members[i].type->least_bits);
    }
    switch (type->kind) {
    case CTF_STRUCT:
        return sum;
    case CTF_VARIANT:
        return type->member_count ? least : 0;
    case CTF_OPTIONAL:
        return 0;
    case CTF_ARRAY:
        return type->element ? multiply_or_most(length, type->element->least_bits) : 0;
    case CTF_TEXT:
    case CTF_BLOB:
        return multiply_or_most(length, 8);
    case CTF_VARINT:
        return 8;
    default:
        return type->bits;
    }
}

const char *lap_ctf_type_seal(struct ctf_type *type)
{
    bool is_number =
        type->kind == CTF_INTEGER || type->kind == CTF_BOOLEAN || type->kind == CTF_FLOAT;

    if (!type->alignment || type->alignment & (type->alignment - 1))
        return "an alignment is not a power of two";
    if (is_number && !type->bits)
        return "a number has no size";
    if (type->element)
        take_in(type, type->element);
    for (size_t i = 0; i < type->member_count; i++)
        take_in(type, type->members[i].type);
    type->least_bits = least_bits(type);
    return type->depth > CTF_MAX_NESTING ? "types are nested more than 64 deep" : NULL;
}

uint64_t lap_ctf_name_key(const char *name)
{
    return lap_hash(name, strlen(name), 0);
}

int lap_ctf_add_env(struct ctf_metadata *metadata, struct ctf_env_entry *entry,
                    struct lap_error *err)
{
    if (!lap_map_put(&metadata->env, lap_ctf_name_key(entry->name), entry))
        return lap_fail_memory(err);
    return 0;
}

int lap_ctf_add_clock(struct ctf_metadata *metadata, struct ctf_clock *clock, struct lap_error *err)
{
    if (!clock->frequency)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "clock \"%s\" has a frequency of 0",
                        clock->name);
    if (!lap_map_put(&metadata->clocks, lap_ctf_name_key(clock->name), clock))
        return lap_fail_memory(err);
    return 0;
}

static bool is_scope(const struct ctf_type *type)
{
    return !type || type->kind == CTF_STRUCT;
}

int lap_ctf_add_stream_class(struct ctf_metadata *metadata, struct ctf_stream_class *stream,
                             struct lap_error *err)
{
    if (lap_map_get(&metadata->streams, stream->id))
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "two stream classes have id %" PRIu64,
                        stream->id);
    if (!is_scope(metadata->packet_header) || !is_scope(stream->packet_context) ||
        !is_scope(stream->event_header) || !is_scope(stream->event_context))
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "a header or context is no structure");
    return lap_map_put(&metadata->streams, stream->id, stream) ? 0 : lap_fail_memory(err);
}

int lap_ctf_add_event_class(struct ctf_metadata *metadata, struct ctf_event_class *event,
                            struct lap_error *err)
{
    struct ctf_stream_class *stream = lap_map_get(&metadata->streams, event->stream_id);

    if (!stream && !event->has_stream_id)
        stream = lap_ctf_only(&metadata->streams);
    if (!event->base.name)
        event->base.name = lap_pool_format(&metadata->pool, "event_%" PRIu64, event->id);
    if (!event->base.name)
        return lap_fail_memory(err);
    if (!stream)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "event \"%s\" is of stream class %" PRIu64 ", which is not declared",
                        event->base.name, event->stream_id);
    if (lap_map_get(&stream->events, event->id))
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "event \"%s\" has id %" PRIu64 ", as another does", event->base.name,
                        event->id);
    if (!is_scope(event->context) || !is_scope(event->payload))
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "the fields of event \"%s\" are no structure", event->base.name);
    metadata->event_count++;
    return lap_map_put(&stream->events, event->id, event) ? 0 : lap_fail_memory(err);
}

const struct ctf_env_entry *lap_ctf_env(const struct ctf_metadata *metadata, const char *name)
{
    const struct ctf_env_entry *entry = lap_map_get(&metadata->env, lap_ctf_name_key(name));

    return entry && strcmp(entry->name, name) == 0 ? entry : NULL;
}

const char *lap_ctf_env_text(const struct ctf_metadata *metadata, const char *name)
{
    const struct ctf_env_entry *entry = lap_ctf_env(metadata, name);

    return entry ? entry->text : NULL;
}

const struct ctf_clock *lap_ctf_clock(const struct ctf_metadata *metadata, const char *name)
{
    const struct ctf_clock *clock = lap_map_get(&metadata->clocks, lap_ctf_name_key(name));

    return clock && strcmp(clock->name, name) == 0 ? clock : NULL;
}

void *lap_ctf_only(const struct lap_map *map)
{
    return map->count == 1 ? lap_map_next(map, NULL)->value : NULL;
}

void lap_ctf_metadata_free(struct ctf_metadata *metadata)
{
    LAP_MAP_FOR (slot, &metadata->streams)
        lap_map_free(&((struct ctf_stream_class *)slot->value)->events);
    lap_map_free(&metadata->streams);
    lap_map_free(&metadata->clocks);
    lap_map_free(&metadata->env);
    lap_pool_free(&metadata->pool);
}
