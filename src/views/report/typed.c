#include "views/report/typed.h"

#include "base/words.h"
#include "views/report/resolve.h"

#include <inttypes.h>

enum {
    BRIEF_ELEMENTS = 64,
    FULL_ELEMENTS = 16384,
    ELEMENTS_IN_A_LINE = 16,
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
    out->value =
        lap_value_decode(answer->type, reference->size ? reference->bytes : reference->head,
                         reference->size ? reference->size : reference->head_size,
                         full ? FULL_ELEMENTS : BRIEF_ELEMENTS, pool);
    return out->value != NULL;
}

void lap_type_cache_free(struct lap_type_cache *cache)
{
    lap_map_free(&cache->answers);
    lap_pool_free(&cache->pool);
}

static void write_value(struct lap_out *out, const struct lap_value *value, int indent);

static void write_items(struct lap_out *out, const struct lap_value *value, int indent)
{
    bool in_lines = value->first &&
                    (value->kind == LAP_VALUE_STRUCT || value->first->kind == LAP_VALUE_STRUCT ||
                     value->first->kind == LAP_VALUE_ARRAY);
    size_t count = 0;

    lap_out_char(out, '{');
    for (const struct lap_value *item = value->first; item; item = item->next, count++) {
        if (in_lines || (count && count % ELEMENTS_IN_A_LINE == 0))
            lap_out_format(out, "\n%*s", indent + 2, "");
        else if (count)
            lap_out_char(out, ' ');
        if (item->name) {
            lap_out_text_string(out, item->name);
            lap_out_string(out, " = ");
        }
        write_value(out, item, indent + 2);
        if (item->next || value->cut)
            lap_out_char(out, ',');
    }
    if (value->cut)
        lap_out_string(out, " ...");
    if (in_lines)
        lap_out_format(out, "\n%*s", indent, "");
    lap_out_char(out, '}');
}

static void write_member_bytes(struct lap_out *out, const struct lap_value *value)
{
    lap_out_char(out, '<');
    for (size_t i = 0; i < value->size; i++)
        lap_out_format(out, i ? " %02x" : "%02x", value->bytes[i]);
    lap_out_string(out, value->cut ? " ...>" : ">");
}

static void write_value(struct lap_out *out, const struct lap_value *value, int indent)
{
    if (value->label) {
        lap_out_text_string(out, value->label);
        return;
    }
    switch (value->kind) {
    case LAP_VALUE_UNKNOWN:
        lap_out_string(out, "<unknown>");
        break;
    case LAP_VALUE_UINT:
        lap_out_uint(out, value->uint);
        /* Poison, magic numbers and addresses are known by their hexadecimal. */
        if (value->uint >> 24)
            lap_out_format(out, " (0x%" PRIx64 ")", value->uint);
        break;
    case LAP_VALUE_INT:
        lap_out_int(out, value->sint);
        break;
    case LAP_VALUE_BOOL:
        lap_out_string(out, value->uint ? "true" : "false");
        break;
    case LAP_VALUE_FLOAT:
        lap_out_real(out, value->real, value->size == sizeof(float));
        break;
    case LAP_VALUE_POINTER:
        lap_out_address(out, value->uint);
        break;
    case LAP_VALUE_TEXT:
        lap_out_quoted(out, (const char *)value->bytes, value->size);
        lap_out_string(out, value->cut ? "..." : "");
        break;
    case LAP_VALUE_BYTES:
        write_member_bytes(out, value);
        break;
    case LAP_VALUE_STRUCT:
    case LAP_VALUE_ARRAY:
        write_items(out, value, indent);
        break;
    }
}

void lap_typed_write(struct lap_out *out, const struct lap_reference *reference,
                     const struct lap_typed *typed, int indent)
{
    if (!typed->value && !typed->missing)
        return;
    lap_out_format(out, "%*s", indent, "");
    lap_out_text_string(out, reference->type);
    lap_out_char(out, ' ');
    if (typed->value)
        write_value(out, typed->value, indent);
    else
        lap_out_format(out, "(%s)", typed->missing);
    lap_out_char(out, '\n');
}
