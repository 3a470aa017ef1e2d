#include "timeline/event.h"

#include "format/files.h"

#include "base/macros.h"

#include <string.h>

const struct lap_field *lap_fields_find(struct lap_fields fields, const char *name)
{
    for (size_t i = 0; i < fields.count; i++) {
        const char *own = fields.items[i].class->name;

        if (own && strcmp(own, name) == 0)
            return &fields.items[i];
    }
    return NULL;
}

const char *lap_field_label(const struct lap_field *field)
{
    for (size_t i = 0; field && i < field->class->label_count; i++)
        if (lap_label_covers(&field->class->labels[i], field))
            return field->class->labels[i].name;
    return NULL;
}

const char *lap_task_state_name(enum lap_task_state state)
{
    static const char *const names[] = {"unknown",  "running", "runnable",
                                        "sleeping", "blocked", "exited"};

    return names[(size_t)state < LAP_COUNT(names) ? state : LAP_TASK_UNKNOWN];
}

const uint8_t *lap_reference_contents(const struct lap_reference *reference, size_t *size)
{
    /* If only a part of the memory was captured, the dump has not compared it with the head. */
    bool usable = reference->state != LAP_STATE_CHANGED && reference->state != LAP_STATE_RECYCLED &&
                  reference->size >= reference->head_size &&
                  (!reference->head_size ||
                   memcmp(reference->bytes, reference->head, reference->head_size) == 0);

    *size = usable ? reference->size : reference->head_size;
    return usable ? reference->bytes : reference->head;
}

/* Over half is enough, since many protocols put text between binary lengths. Noise has less. */
static bool is_mostly_text(const uint8_t *bytes, size_t size)
{
    size_t count = 0;

    size = LAP_MIN(size, 512);
    for (size_t i = 0; i < size; i++) {
        size_t length =
            bytes[i] < 0xc2 || bytes[i] > 0xf4 ? 1 : __builtin_clz(~(unsigned)bytes[i] << 24);
        size_t whole = 1;

        while (whole < length && i + whole < size && (bytes[i + whole] & 0xc0) == 0x80)
            whole++;
        if (length > 1 && whole == length) {
            count += length;
            i += length - 1;
        } else {
            count += (bytes[i] >= ' ' && bytes[i] <= '~') || (bytes[i] >= '\t' && bytes[i] <= '\r');
        }
    }
    return size && 20 * count >= 11 * size;
}

const char *lap_reference_text(const struct lap_reference *reference, size_t *size)
{
    const uint8_t *bytes = lap_reference_contents(reference, size);
    bool is_text =
        reference->string ? *size > 0 : reference->textual && is_mostly_text(bytes, *size);

    return is_text ? (const char *)bytes : NULL;
}

const char *lap_reference_state_name(enum lap_reference_state state)
{
    static const char *const names[] = {
        "intact",   "head_intact", "changed", "unverified",
        "recycled", "unreadable",  "omitted", "gone",
    };

    return (size_t)state < LAP_COUNT(names) ? names[state] : "unknown";
}

bool lap_trace_is_peer_of(const struct lap_trace *trace, const struct lap_trace *first)
{
    static const char below[] = LAP_PEERS_FOLDER "/";
    size_t length = strlen(first->path);

    if (!trace->process || !first->process || strncmp(trace->path, first->path, length) != 0)
        return false;

    const char *rest = trace->path + length;
    if (length && first->path[length - 1] != '/' && *rest != '/')
        return false;
    return strncmp(rest + strspn(rest, "/"), below, sizeof below - 1) == 0;
}
