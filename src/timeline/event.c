#include "timeline/event.h"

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

bool lap_label_covers(const struct lap_label *label, const struct lap_field *field)
{
    if (field->class->label_bits)
        return label->low < 64 && label->low <= label->high &&
               field->uint << (63 - LAP_MIN(label->high, 63)) >> (63 - LAP_MIN(label->high, 63)) >>
                   label->low;
    if (field->class->type == LAP_TYPE_INT)
        return field->sint >= (int64_t)label->low && field->sint <= (int64_t)label->high;
    return field->uint >= label->low && field->uint <= label->high;
}

const char *lap_field_label(const struct lap_field *field)
{
    for (size_t i = 0; field && i < field->class->label_count; i++)
        if (lap_label_covers(&field->class->labels[i], field))
            return field->class->labels[i].name;
    return NULL;
}

const char *lap_reference_state_name(enum lap_reference_state state)
{
    static const char *const names[] = {
        "intact",   "head_intact", "changed", "unverified",
        "recycled", "unreadable",  "omitted", "gone",
    };

    return (size_t)state < LAP_COUNT(names) ? names[state] : "unknown";
}
