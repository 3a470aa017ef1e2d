#include "analysis/typed.h"

#include "analysis/resolve.h"
#include "base/macros.h"

#include <string.h>

enum {
    BRIEF_ELEMENTS = 64,
    FULL_ELEMENTS = 16384,
};

struct answer {
    enum lap_type_search result;
    const struct lap_c_type *type;
};

/*
 * A reference records its type's name but not its place. The binaries that hold both that name and
 * the event's are the ones that may have the tracepoint, and they must agree on the layout.
 */
static struct answer find_type(struct lap_symbols *symbols, const struct lap_event_class *class,
                               const struct lap_reference *reference)
{
    const struct lap_process *process = class->trace->process;
    struct answer answer = {LAP_TYPE_MISSING};

    LAP_VEC_FOR (module, &process->modules) {
        struct lap_binary *binary = lap_resolve_module(symbols, process, module);
        struct answer own;

        if (!binary || !lap_binary_may_mention(binary, reference->type) ||
            !lap_binary_may_mention(binary, class->name))
            continue;
        own.result = lap_binary_find_type(binary, reference->type, reference->length, &own.type);
        if (own.result == LAP_TYPE_MISSING)
            continue;
        if (own.result == LAP_TYPE_AMBIGUOUS ||
            (answer.type && !lap_c_type_equal(answer.type, own.type)))
            return (struct answer){LAP_TYPE_AMBIGUOUS};
        answer = own;
    }
    return answer;
}

struct surroundings {
    struct lap_value_memory memory;
    struct lap_symbols *symbols;
    const struct lap_process *process;
    const struct lap_reference *reference;
};

/* A short string's text lies in the object itself. */
static size_t read_contents(struct lap_value_memory *memory, uint64_t address, void *out,
                            size_t size)
{
    const struct surroundings *self = LAP_CONTAINER(memory, struct surroundings, memory);
    const struct lap_reference *reference = self->reference;
    uint64_t offset = address - reference->address;

    if (offset >= reference->size)
        return lap_resolve_memory(self->symbols, self->process, address, out, size);
    size = LAP_MIN(size, reference->size - offset);
    memcpy(out, reference->bytes + offset, size);
    return size;
}

bool lap_typed_decode(struct lap_type_cache *cache, const struct lap_event *event,
                      const struct lap_reference *reference, bool full, struct lap_pool *pool,
                      struct lap_typed *out)
{
    *out = (struct lap_typed){0};
    if (!reference->type || !event->class->trace->process ||
        (!reference->size && !reference->head_size))
        return true;

    uint64_t identity[] = {(uintptr_t)event->class, reference->length};
    uint64_t key =
        lap_hash(reference->type, strlen(reference->type), lap_hash(identity, sizeof identity, 0));
    struct answer *answer = lap_map_get(&cache->answers, key);
    if (!answer) {
        answer = LAP_POOL_NEW(&cache->pool, struct answer, 1);
        if (!answer || !lap_map_put(&cache->answers, key, answer))
            return false;
        *answer = find_type(cache->symbols, event->class, reference);
    }
    if (answer->result != LAP_TYPE_FOUND) {
        out->missing = answer->result == LAP_TYPE_MISSING
                           ? "no debug information describes this type"
                           : "several different types have this name and size";
        return true;
    }

    struct surroundings surroundings = {
        {read_contents}, cache->symbols, event->class->trace->process, reference};
    out->value =
        lap_value_decode(answer->type, reference->size ? reference->bytes : reference->head,
                         reference->size ? reference->size : reference->head_size,
                         &surroundings.memory, full ? FULL_ELEMENTS : BRIEF_ELEMENTS, pool);
    return out->value != NULL;
}

void lap_type_cache_free(struct lap_type_cache *cache)
{
    lap_map_free(&cache->answers);
    lap_pool_free(&cache->pool);
}
