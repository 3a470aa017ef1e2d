/* Events as JSON objects; docs/reading.md lists the keys. */
#include "views/json.h"
#include "views/print/printer.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void put_address(struct lap_out *out, uint64_t address)
{
    char *at = lap_out_room(out, LAP_DIGITS_ROOM + 2);

    *at = '"';
    at = lap_put_address(at + 1, address);
    *at = '"';
    lap_out_advance(out, at + 1);
}

static void put_string(struct lap_out *out, const char *key, const char *text)
{
    lap_out_string(out, key);
    lap_out_json_string(out, text);
}

static bool has_bytes(const struct lap_reference *reference)
{
    return reference->size ||
           (reference->state != LAP_STATE_RECYCLED && reference->state != LAP_STATE_GONE);
}

static void put_reference(struct lap_out *out, const struct lap_reference *reference)
{
    struct lap_json json = {out};

    lap_json_open(&json, NULL, '{');
    put_address(lap_json_key(&json, "address"), reference->address);
    lap_json_uint(&json, "length", reference->length);
    lap_json_text(&json, "state", lap_reference_state_name(reference->state));
    if (reference->reason)
        lap_json_text(&json, "reason", reference->reason);
    if (reference->type)
        lap_json_text(&json, "type", reference->type);
    if (reference->joined)
        lap_json_bool(&json, "joined", true);
    if (has_bytes(reference))
        lap_json_hex(&json, "bytes", reference->bytes, reference->size);
    if (reference->head_size)
        lap_json_hex(&json, "head", reference->head, reference->head_size);

    size_t size;
    const char *text = lap_reference_text(reference, &size);
    if (text)
        lap_out_json(lap_json_key(&json, "text"), text, size);
    lap_json_close(&json, '}');
}

static void put_location(struct lap_json *json, uint64_t frame, const struct lap_module *module,
                         const struct lap_location *location)
{
    lap_json_open(json, NULL, '{');
    put_address(lap_json_key(json, "address"), frame);
    lap_json_text(json, "function", location->function);
    lap_json_text(json, "file", location->file);
    lap_json_positive(json, "line", location->line);
    if (module)
        lap_json_text(json, "module", module->path);
    if (location->inlined)
        lap_json_bool(json, "inlined", true);
    lap_json_close(json, '}');
}

static void put_backtrace(const struct lap_printing *printing, const struct lap_field *field)
{
    static const struct lap_location unknown = {0};
    struct lap_json json = {printing->out};

    lap_json_open(&json, NULL, '[');
    for (size_t i = 0; i < field->count; i++) {
        struct lap_place place = lap_print_resolve(printing, field->frames[i]);

        for (size_t k = 0; k < LAP_MAX(place.count, 1); k++)
            put_location(&json, field->frames[i], place.module,
                         place.count ? &place.locations[k] : &unknown);
    }
    lap_json_close(&json, ']');
}

static void put_other_value(const struct lap_printing *printing, const struct lap_field *field);

LAP_ALWAYS_INLINE void put_value(const struct lap_printing *printing, const struct lap_field *field)
{
    struct lap_out *out = printing->out;

    if (field->class->type == LAP_TYPE_UINT)
        lap_out_advance(out, lap_put_uint(lap_out_room(out, LAP_DIGITS_ROOM), field->uint));
    else
        put_other_value(printing, field);
}

static void render_key(const struct lap_printing *printing, const void *opaque)
{
    const struct lap_field_class *class = opaque;

    lap_out_json_string(printing->out, class->name ? class->name : "");
    lap_out_char(printing->out, ':');
}

/* Returns whether any of the fields is cut or has labels. */
LAP_ALWAYS_INLINE bool put_fields(const struct lap_printing *printing, struct lap_fields fields)
{
    bool remarkable = false;

    if (!fields.count)
        lap_out_char(printing->out, '{');
    for (size_t i = 0; i < fields.count; i++) {
        const struct lap_field *field = &fields.items[i];

        lap_out_char(printing->out, i ? ',' : '{');
        lap_print_piece(printing, field->class, render_key);
        put_value(printing, field);
        remarkable |= field->cut || field->class->label_count;
    }
    lap_out_char(printing->out, '}');
    return remarkable;
}

static bool may_repeat_a_name(struct lap_fields fields)
{
    const size_t few = 8;

    if (fields.count > few)
        return true;
    for (size_t i = 1; i < fields.count; i++)
        for (size_t k = 0; k < i; k++)
            if (strcmp(fields.items[i].class->name, fields.items[k].class->name) == 0)
                return true;
    return false;
}

/* A parser keeps one value for each key, so a name that comes again is numbered: "i", "i#2". */
static bool put_distinct(const struct lap_printing *printing, struct lap_fields fields)
{
    if (!may_repeat_a_name(fields))
        return put_fields(printing, fields);

    LAP_SCOPED(lap_map_free) struct lap_map seen = {0};
    struct lap_out *out = printing->out;

    for (size_t i = 0; i < fields.count; i++) {
        const char *name = fields.items[i].class->name;
        uint64_t key = lap_hash(name, strlen(name), 0);
        uintptr_t number = (uintptr_t)lap_map_get(&seen, key) + 1;
        char numbered[LAP_OUT_ROOM];

        if (!lap_map_put(&seen, key, (void *)number))
            out->error = ENOMEM;
        snprintf(numbered, sizeof numbered, "%s#%" PRIuPTR, name, number);
        put_string(out, i ? "," : "{", number > 1 ? numbered : name);
        lap_out_char(out, ':');
        put_value(printing, &fields.items[i]);
    }
    lap_out_char(out, '}');
    return true;
}

static void put_array(const struct lap_printing *printing, const struct lap_field *field)
{
    lap_out_char(printing->out, '[');
    for (size_t i = 0; i < field->count; i++) {
        if (i)
            lap_out_char(printing->out, ',');
        put_value(printing, &field->items[i]);
    }
    lap_out_char(printing->out, ']');
}

static void put_real(struct lap_out *out, double value)
{
    lap_out_string(out, isfinite(value) ? "" : "\"");
    lap_out_real(out, value, false);
    lap_out_string(out, isfinite(value) ? "" : "\"");
}

static void put_other_value(const struct lap_printing *printing, const struct lap_field *field)
{
    struct lap_out *out = printing->out;

    switch (field->class->type) {
    case LAP_TYPE_NULL:
        lap_out_string(out, "null");
        break;
    case LAP_TYPE_BOOL:
        lap_out_string(out, field->uint ? "true" : "false");
        break;
    case LAP_TYPE_UINT:
        lap_out_uint(out, field->uint);
        break;
    case LAP_TYPE_INT:
        lap_out_int(out, field->sint);
        break;
    case LAP_TYPE_ADDRESS:
        put_address(out, field->uint);
        break;
    case LAP_TYPE_FLOAT:
        put_real(out, field->real);
        break;
    case LAP_TYPE_STRING:
        lap_out_json(out, field->text, field->count);
        break;
    case LAP_TYPE_BYTES:
        lap_json_hex(&(struct lap_json){out}, NULL, field->bytes, field->count);
        break;
    case LAP_TYPE_STRUCT:
        put_fields(printing, (struct lap_fields){field->items, field->count});
        break;
    case LAP_TYPE_ARRAY:
        put_array(printing, field);
        break;
    case LAP_TYPE_REFERENCE:
        put_reference(out, field->reference);
        break;
    case LAP_TYPE_BACKTRACE:
        put_backtrace(printing, field);
        break;
    }
}

static void put_label(struct lap_out *out, const struct lap_field *field)
{
    const struct lap_field_class *class = field->class;
    const char *before = "[";

    if (!class->label_bits) {
        lap_out_json_string(out, lap_field_label(field));
        return;
    }
    for (size_t i = 0; i < class->label_count; i++)
        if (lap_label_covers(&class->labels[i], field)) {
            put_string(out, before, class->labels[i].name);
            before = ",";
        }
    lap_out_char(out, ']');
}

/* The event's own fields, then its extra ones; NULL after the last. */
static const struct lap_field *field_at(const struct lap_event *event, size_t index)
{
    if (index < event->fields.count)
        return &event->fields.items[index];
    return lap_event_field_at(event, LAP_SECTION_EXTRA, index - event->fields.count);
}

static void put_remarks(const struct lap_printing *printing)
{
    struct lap_out *out = printing->out;
    const struct lap_field *field;
    size_t cut = 0, labelled = 0;

    for (size_t i = 0; (field = field_at(printing->event, i)); i++)
        if (field->cut)
            put_string(out, cut++ ? "," : ",\"cut\":[", field->class->name);
    lap_out_string(out, cut ? "]" : "");
    for (size_t i = 0; (field = field_at(printing->event, i)); i++)
        if (lap_field_label(field)) {
            lap_out_string(out, labelled++ ? "," : ",\"labels\":{");
            lap_print_piece(printing, field->class, render_key);
            put_label(out, field);
        }
    lap_out_string(out, labelled ? "}" : "");
}

LAP_ALWAYS_INLINE void put_times(const struct lap_printing *printing)
{
    const struct lap_event *event = printing->event;
    char *at = lap_out_room(printing->out, 4 * LAP_DIGITS_ROOM);
    int64_t wall_ns;

    if (lap_wall_time_of(event, &wall_ns)) {
        at = lap_put_wall_time(stpcpy(at, "{\"time\":\""), &printing->printer->second, wall_ns);
        at = stpcpy(at, "\",\"time_ns\":");
    } else {
        at = stpcpy(at, "{\"time\":null,\"time_ns\":");
    }
    lap_out_advance(printing->out,
                    event->has_time ? lap_put_int(at, event->time_ns) : stpcpy(at, "null"));
}

static void render_who(const struct lap_printing *printing)
{
    const struct lap_event *event = printing->event;
    struct lap_json json = {printing->out, .needs_comma = true};

    lap_json_id(&json, "pid", event->pid);
    lap_json_id(&json, "tid", event->tid);
    lap_json_text(&json, "comm", event->comm);
    lap_json_id(&json, "cpu", event->cpu);
}

static void render_event(const struct lap_printing *printing, const void *opaque)
{
    const struct lap_event_class *class = opaque;

    put_string(printing->out, ",\"name\":", class->name);
    if (class->kind == LAP_EVENT_BURST)
        lap_out_string(printing->out, ",\"burst\":true");
    else if (class->kind == LAP_EVENT_BEGIN || class->kind == LAP_EVENT_END)
        put_string(printing->out, ",\"span\":", class->kind == LAP_EVENT_END ? "end" : "begin");
}

void lap_print_json(struct lap_printer *printer, struct lap_out *out, const struct lap_event *event)
{
    const struct lap_printing printing = {printer, out, event, LAP_STYLE_JSON};

    put_times(&printing);
    lap_print_piece(&printing, event->class, render_event);
    lap_print_who(&printing, render_who);
    lap_out_string(out, ",\"fields\":");
    bool remarkable = put_fields(&printing, event->fields);
    lap_out_string(out, ",\"extra\":");
    remarkable |= put_distinct(&printing, event->extra);
    if (event->context.count) {
        lap_out_string(out, ",\"context\":");
        put_fields(&printing, event->context);
    }
    if (remarkable)
        put_remarks(&printing);
    lap_out_char(out, '}');
}

void lap_print_json_fields(struct lap_printer *printer, struct lap_out *out,
                           const struct lap_event *event, struct lap_fields fields)
{
    put_distinct(&(struct lap_printing){printer, out, event, LAP_STYLE_JSON}, fields);
}
