#include "analysis/buffer.h"

#include "base/macros.h"
#include "format/packets.h"
#include "timeline/process.h"

static bool is_pointer(const struct lap_field_class *class)
{
    return class->type == LAP_TYPE_ADDRESS ||
           (class->type == LAP_TYPE_UINT && class->radix == 16 && class->bits >= 32);
}

/* The value of a field named size, len, length or bytes, also with a prefix such as buf_; or 0. */
static uint64_t size_in(const struct lap_field *field)
{
    static const char *const names[] = {"size", "len", "length", "bytes"};
    const struct lap_field_class *class = field->class;

    if (!class->name || (class->type != LAP_TYPE_UINT && class->type != LAP_TYPE_INT))
        return 0;

    const char *separator = strrchr(class->name, '_');
    for (size_t i = 0; i < LAP_COUNT(names); i++)
        if (strcmp(separator ? separator + 1 : class->name, names[i]) == 0)
            return field->sint > 0 ? field->uint : 0;
    return 0;
}

/* The size that follows a pointer; or that precedes it, unless it may be an earlier pointer's. */
static uint64_t size_beside(const struct lap_field *fields, size_t count, size_t index)
{
    uint64_t size = index + 1 < count ? size_in(&fields[index + 1]) : 0;

    if (size || index == 0)
        return size;
    for (size_t i = index - 1; i-- > 0 && !size_in(&fields[i]);)
        if (is_pointer(fields[i].class))
            return 0;
    return size_in(&fields[index - 1]);
}

static bool add_extents(const struct lap_field *fields, size_t count, const char *parent,
                        lap_extents *out)
{
    for (size_t i = 0; i < count; i++) {
        const struct lap_field *field = &fields[i];
        const struct lap_field_class *class = field->class;
        struct lap_extent extent = {.field = class->name ? class->name : parent};

        if (class->type == LAP_TYPE_STRUCT || class->type == LAP_TYPE_ARRAY) {
            if (!add_extents(field->items, field->count, extent.field, out))
                return false;
            continue;
        }
        if (class->type == LAP_TYPE_REFERENCE) {
            extent.reference = field->reference;
            extent.start = field->reference->address;
            extent.length = field->reference->length;
        } else if (is_pointer(class)) {
            extent.start = field->uint;
            extent.length = size_beside(fields, count, i);
        } else {
            continue;
        }
        if (!LAP_VEC_PUSH(out, extent))
            return false;
    }
    return true;
}

/* The adapter's events have `mbuf` and then the frame. LAP_MBUF has NAME and then NAME_mbuf. */
static void find_mbufs(lap_extents *extents)
{
    for (size_t i = 0; i < extents->count; i++) {
        struct lap_extent *extent = &extents->items[i];
        const char *suffix = strrchr(extent->field, '_');
        size_t frame = suffix ? i - 1 : i + 1;

        if (frame < extents->count && extents->items[frame].reference &&
            extents->items[frame].reference->ethernet &&
            strcmp(suffix ? suffix + 1 : extent->field, LAP_PACKET_MBUF) == 0) {
            extent->frame = frame + 1;
            extent->length = extent->length ? extent->length : LAP_PACKET_MBUF_SIZE;
        }
    }
}

bool lap_extents_of(const struct lap_event *event, lap_extents *out)
{
    out->count = 0;
    if (!add_extents(event->fields.items, event->fields.count, "", out) ||
        !add_extents(event->extra.items, event->extra.count, "", out))
        return false;

    find_mbufs(out);

    const struct lap_process *process = event->class->trace ? event->class->trace->process : NULL;
    LAP_VEC_FOR (extent, out) {
        extent->tag_bits = process ? lap_arch_info(process->arch)->tag_bits : 0;
        extent->start &= ~extent->tag_bits;
    }
    return true;
}

static bool holds(uint64_t start, uint64_t length, uint64_t address)
{
    return address >= start && address - start < length;
}

static bool covers(struct lap_cover *cover, const struct lap_extent *extent)
{
    uint64_t address = cover->address & ~extent->tag_bits, start = extent->start,
             length = extent->length;
    bool known = holds(cover->start, cover->length, address);

    /* A null pointer holds nothing, whatever length comes with it. */
    if (!start)
        return !address;
    if (holds(start, length, address) || (length && !known && start + length > start &&
                                          holds(start + length, cover->slack, address))) {
        /* A packet stands for itself, and not for the pool that it is a part of. */
        bool is_new = extent->frame || (extent->reference &&
                                        (extent->reference->fresh || extent->reference->ethernet));
        bool is_part =
            known && start >= cover->start && length <= cover->length - (start - cover->start);

        if (is_new || !is_part) {
            cover->start = start;
            cover->length = length;
        }
        return true;
    }
    if (!length)
        return start == address || (cover->length && start == cover->start);

    /* The buffer has been handed out anew, and is now too short. */
    if (start == cover->start && (!extent->reference || extent->reference->fresh))
        cover->start = cover->length = 0;
    return false;
}

const struct lap_extent *lap_cover_match(struct lap_cover *cover, const lap_extents *extents)
{
    const struct lap_extent *found = NULL;

    LAP_VEC_FOR (extent, extents)
        if (covers(cover, extent) && (!found || (extent->reference && !found->reference)))
            found = extent;
    return found;
}
