#include "analysis/keep.h"

static const struct lap_reference *copy_reference(struct lap_pool *pool,
                                                  const struct lap_reference *from)
{
    struct lap_reference *to = lap_pool_copy(pool, from, sizeof *from);

    if (!to || (from->reason && !(to->reason = lap_pool_string(pool, from->reason))) ||
        (from->type && !(to->type = lap_pool_string(pool, from->type))) ||
        (from->bytes && !(to->bytes = lap_pool_copy(pool, from->bytes, from->size))) ||
        (from->head && !(to->head = lap_pool_copy(pool, from->head, from->head_size))))
        return NULL;
    return to;
}

static const struct lap_field *copy_fields(struct lap_pool *pool, const struct lap_field *from,
                                           size_t count);

/* Replaces what the field points to with a copy. */
static bool detach(struct lap_pool *pool, struct lap_field *field)
{
    switch (field->class->type) {
    case LAP_TYPE_STRING:
    case LAP_TYPE_BYTES:
        return (field->bytes = lap_pool_copy(pool, field->bytes, field->count));
    case LAP_TYPE_BACKTRACE:
        return (field->frames =
                    lap_pool_copy(pool, field->frames, field->count * sizeof(uint64_t)));
    case LAP_TYPE_STRUCT:
    case LAP_TYPE_ARRAY:
        return (field->items = copy_fields(pool, field->items, field->count));
    case LAP_TYPE_REFERENCE:
        return (field->reference = copy_reference(pool, field->reference));
    default:
        return true;
    }
}

static const struct lap_field *copy_fields(struct lap_pool *pool, const struct lap_field *from,
                                           size_t count)
{
    struct lap_field *to = lap_pool_copy(pool, from, count * sizeof *from);

    for (size_t i = 0; to && i < count; i++)
        if (!detach(pool, &to[i]))
            return NULL;
    return to;
}

static bool detach_all(struct lap_pool *pool, struct lap_fields *fields)
{
    return !fields->count || (fields->items = copy_fields(pool, fields->items, fields->count));
}

bool lap_kept_set(struct lap_kept *kept, const struct lap_event *event)
{
    struct lap_event *copy = &kept->event;

    lap_pool_reset(&kept->pool);
    *copy = *event;
    copy->task = copy->other = NULL;
    return (!event->comm || (copy->comm = lap_pool_string(&kept->pool, event->comm))) &&
           detach_all(&kept->pool, &copy->fields) && detach_all(&kept->pool, &copy->extra) &&
           detach_all(&kept->pool, &copy->context);
}

void lap_kept_free(struct lap_kept *kept)
{
    lap_pool_free(&kept->pool);
}

bool lap_recent_add(struct lap_recent *recent, const struct lap_event *event, size_t limit)
{
    size_t slot = recent->slots.count;

    recent->total++;
    if (!limit)
        return true;
    if (slot == limit) {
        slot = recent->oldest;
        recent->oldest = slot + 1 == limit ? 0 : slot + 1;
    } else if (!LAP_VEC_PUSH(&recent->slots, (struct lap_kept){0})) {
        return false;
    }
    return lap_kept_set(&recent->slots.items[slot], event);
}

void lap_recent_free(struct lap_recent *recent)
{
    LAP_VEC_FOR (slot, &recent->slots)
        lap_kept_free(slot);
    LAP_VEC_FREE(&recent->slots);
    *recent = (struct lap_recent){0};
}
