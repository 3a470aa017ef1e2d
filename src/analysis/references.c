#include "analysis/references.h"

#include "analysis/buffer.h"
#include "base/scope.h"

static uint64_t content_key(const struct lap_reference *reference)
{
    uint64_t facts[] = {reference->address, reference->length, reference->state, reference->size,
                        reference->type ? lap_hash(reference->type, strlen(reference->type), 0)
                                        : 0};

    return lap_hash(reference->head, reference->head_size, lap_hash(facts, sizeof facts, 0));
}

static void free_extents(lap_extents *extents)
{
    LAP_VEC_FREE(extents);
}

bool lap_memories_add(lap_memories *memories, const struct lap_recent *events,
                      struct lap_type_cache *types, bool full, struct lap_pool *pool)
{
    LAP_SCOPED(lap_map_free) struct lap_map seen = {0};
    LAP_SCOPED(free_extents) lap_extents extents = {0};

    for (size_t i = lap_recent_count(events); i-- > 0;) {
        const struct lap_event *event = lap_recent_at(events, i);

        if (!lap_extents_of(event, &extents))
            return false;
        LAP_VEC_FOR (extent, &extents) {
            struct lap_referenced memory = {event, extent->field, extent->reference};

            if (!extent->reference || lap_map_get(&seen, content_key(extent->reference)))
                continue;
            if (!lap_map_put(&seen, content_key(extent->reference), memories) ||
                !lap_typed_decode(types, event, extent->reference, full, pool, &memory.typed) ||
                !LAP_VEC_PUSH(memories, memory))
                return false;
        }
    }
    return true;
}
