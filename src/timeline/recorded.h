/* The fields of the events of `lastlap run --record`. One that is missing reads as zero or empty.
 */
#ifndef LAP_TIMELINE_RECORDED_H
#define LAP_TIMELINE_RECORDED_H

#include "base/parse.h"
#include "timeline/event.h"

static inline const struct lap_field *lap_recorded_field(const struct lap_event *event,
                                                         const char *name, enum lap_type type)
{
    const struct lap_field *field = lap_fields_find(event->fields, name);

    return field && field->class->type == type ? field : NULL;
}

static inline int64_t lap_recorded_int(const struct lap_event *event, const char *name)
{
    const struct lap_field *field = lap_recorded_field(event, name, LAP_TYPE_INT);

    return field ? field->sint : 0;
}

/* Of a size, a time or an address. */
static inline uint64_t lap_recorded_uint(const struct lap_event *event, const char *name)
{
    const struct lap_field *field = lap_fields_find(event->fields, name);
    enum lap_type type = field ? field->class->type : LAP_TYPE_NULL;

    return type == LAP_TYPE_UINT || type == LAP_TYPE_ADDRESS ? field->uint : 0;
}

static inline struct lap_text lap_recorded_file(const struct lap_event *event)
{
    const struct lap_field *field = lap_recorded_field(event, LAP_RECORDED_FILE, LAP_TYPE_STRING);

    return field && field->count ? (struct lap_text){field->text, field->count}
                                 : (struct lap_text){"", 0};
}

/* Never NULL. */
static inline const struct lap_reference *lap_recorded_data(const struct lap_event *event)
{
    static const struct lap_reference none = {.state = LAP_STATE_OMITTED};
    const struct lap_field *field = lap_recorded_field(event, "data", LAP_TYPE_REFERENCE);

    return field ? field->reference : &none;
}

static inline uint64_t lap_recorded_caller(const struct lap_event *event)
{
    const struct lap_field *field =
        lap_recorded_field(event, LAP_RECORDED_CALLER, LAP_TYPE_BACKTRACE);

    return field && field->count ? field->frames[0] : 0;
}

#endif
