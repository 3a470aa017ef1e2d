/* Reads any bytes as a trace.dat, and looks at every byte that its events point to. */
#include <lastlap/kernel.h>

#include "analysis/sched.h"
#include "base/map.h"
#include "input_file.h"
#include "kernel/dat.h"

#define MAX_EVENTS 20000

static volatile uint64_t digest;

static void touch(struct lap_fields fields)
{
    for (const struct lap_field *field = fields.items; fields.count--; field++) {
        enum lap_type type = field->class->type;

        if (type == LAP_TYPE_STRING && memchr(field->text, '\0', field->count))
            abort();
        if (type == LAP_TYPE_STRING || type == LAP_TYPE_BYTES)
            digest = lap_hash(field->bytes, field->count, 0);
        else if (type == LAP_TYPE_STRUCT || type == LAP_TYPE_ARRAY)
            touch((struct lap_fields){field->items, field->count});
        else if (lap_field_label(field))
            digest = strlen(lap_field_label(field));
    }
}

static void read_all(struct lap_source *source)
{
    LAP_SCOPED(lap_sched_free) struct lap_sched sched = {0};
    LAP_SCOPED(lap_sched_split_free) struct lap_sched_split split = {0};
    const struct lap_event *event;

    for (int count = 0; count < MAX_EVENTS && source->next(source, &event, NULL) > 0; count++) {
        touch(event->fields);
        touch(event->extra);
        touch(event->context);
        digest = event->comm ? strlen(event->comm) : 0;
        lap_sched_add(&sched, event, NULL);
    }
    if (lap_sched_split(&sched, 9, 0, INT64_MAX, &split, NULL) > 0 && split.unknown_ns < 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_AUTO(lap_source_close) struct lap_source *source = NULL;
    const struct lap_trace *trace;

    if (lap_dat_open(input_file(data, size), NULL, NULL, &source, &trace, NULL) == 0)
        read_all(source);
    return 0;
}
