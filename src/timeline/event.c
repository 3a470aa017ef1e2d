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

const char *lap_reference_state_name(enum lap_reference_state state)
{
    static const char *const names[] = {
        "intact",   "head_intact", "changed", "unverified",
        "recycled", "unreadable",  "omitted", "gone",
    };

    return (size_t)state < LAP_COUNT(names) ? names[state] : "unknown";
}
