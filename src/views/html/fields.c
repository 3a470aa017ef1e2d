/* Each field as `print` shows it, and with whatever more a condition or the details need of it. */
#include "views/html/writer.h"
#include "views/print/value.h"

/* JavaScript's numbers are exact below this. */
#define EXACT_LIMIT (INT64_C(1) << 53)

struct place {
    struct lap_html_writer *writer;
    struct lap_json *json;
    const struct lap_event *event;
    enum lap_section section;
    bool is_member;
};

static void put_list(struct place place, struct lap_fields fields);

static size_t number_of(const struct place *place, const struct lap_field_class *class)
{
    static const char *const types[] = {
        [LAP_TYPE_NULL] = "null",           [LAP_TYPE_BOOL] = "bool",
        [LAP_TYPE_UINT] = "integer",        [LAP_TYPE_INT] = "integer",
        [LAP_TYPE_ADDRESS] = "integer",     [LAP_TYPE_FLOAT] = "double",
        [LAP_TYPE_STRING] = "string",       [LAP_TYPE_BYTES] = "bytes",
        [LAP_TYPE_STRUCT] = "struct",       [LAP_TYPE_ARRAY] = "array",
        [LAP_TYPE_REFERENCE] = "reference", [LAP_TYPE_BACKTRACE] = "backtrace",
    };
    struct lap_html_writer *writer = place->writer;
    struct lap_json *json = &writer->tables[LAP_HTML_FIELDS].json;
    bool is_new, is_single = class->type == LAP_TYPE_FLOAT && class->bits == 32;
    size_t number =
        lap_html_place(writer, &writer->fields, (uintptr_t) class + place->section, &is_new);

    if (is_new) {
        lap_json_open(json, NULL, '{');
        lap_html_put_name(writer, json, "name", class->name);
        lap_json_text(json, "type", is_single ? "float" : types[class->type]);
        lap_json_uint(json, "section", place->section);
        lap_json_close(json, '}');
    }
    return number;
}

static void put_printed(const struct place *place, const char *key, struct lap_printer *printer,
                        const struct lap_field *field)
{
    lap_print_text_value(printer, &place->writer->text, place->event, field);
    lap_html_put_text(place->writer, place->json, key);
}

static void put_both_texts(const struct place *place, const struct lap_field *field)
{
    struct lap_html_writer *writer = place->writer;
    struct lap_out *text = &writer->text;

    lap_print_text_value(writer->brief, text, place->event, field);

    bool is_shortened = memmem(text->data, text->used, "...", 3) != NULL;
    lap_html_put_text(writer, place->json, "text");
    if (is_shortened)
        put_printed(place, "full", writer->full, field);
}

static void put_labelled(const struct place *place, const struct lap_field *field)
{
    const struct lap_field_class *class = field->class;
    struct lap_out *out = lap_json_key(place->json, "integer");

    if (class->type == LAP_TYPE_INT)
        lap_out_format(out, "\"%" PRId64 "\"", field->sint);
    else
        lap_out_format(out, "\"%" PRIu64 "\"", field->uint);
    lap_json_open(place->json, "labels", '[');
    for (size_t i = 0; i < class->label_count; i++)
        if (lap_label_covers(&class->labels[i], field))
            lap_json_text(place->json, NULL, class->labels[i].name);
    lap_json_close(place->json, ']');
}

static void put_typed(const struct place *place, const struct lap_reference *reference)
{
    struct lap_html_writer *writer = place->writer;
    struct lap_typed typed = {0};

    lap_pool_reset(&writer->values);
    writer->out_of_memory |=
        !lap_typed_decode(&writer->types, place->event, reference, false, &writer->values, &typed);
    lap_typed_write(&writer->text, reference, &typed, 0);
    lap_html_put_text(writer, place->json, "typed");
}

static void put_reference(const struct place *place, const struct lap_reference *reference)
{
    struct lap_html_writer *writer = place->writer;
    struct lap_json *json = place->json;
    size_t size;

    lap_json_address(json, "address", reference->address);
    lap_json_uint(json, "length", reference->length);
    lap_json_text(json, "state", lap_reference_state_name(reference->state));
    if (reference->reason)
        lap_html_put_name(writer, json, "reason", reference->reason);
    if (reference->size)
        lap_html_block_hex(&writer->blocks, json, "bytes", reference->bytes, reference->size);
    if (reference->head_size)
        lap_html_block_hex(&writer->blocks, json, "head", reference->head, reference->head_size);
    if (reference->textual) {
        lap_json_text(json, "form", lap_reference_text(reference, &size) ? "text" : "binary");
        lap_json_bool(json, "stale", lap_reference_contents(reference, &size) != reference->bytes);
    } else if (reference->string) {
        lap_json_text(json, "form", "string");
    }
    if (reference->type)
        put_typed(place, reference);
}

static void put_object(const struct place *place, const struct lap_field *field)
{
    struct lap_html_writer *writer = place->writer;
    struct lap_json *json = place->json;
    enum lap_type type = field->class->type;
    bool has_members = type == LAP_TYPE_STRUCT || type == LAP_TYPE_ARRAY;
    bool is_shown =
        !place->is_member && (type != LAP_TYPE_STRUCT || place->section != LAP_SECTION_CONTEXT);

    lap_json_open(json, NULL, '{');
    if (type == LAP_TYPE_BACKTRACE || (has_members && is_shown))
        put_both_texts(place, field);
    else if (!has_members)
        put_printed(place, "text", writer->brief, field);
    if (has_members) {
        lap_json_open(json, "members", '[');
        put_list((struct place){writer, json, place->event, place->section, true},
                 (struct lap_fields){field->items, field->count});
        lap_json_close(json, ']');
    } else if (type == LAP_TYPE_REFERENCE) {
        put_reference(place, field->reference);
    } else if (type == LAP_TYPE_BYTES) {
        lap_json_uint(json, "length", field->count);
        lap_html_block_hex(&writer->blocks, json, "bytes", field->bytes, field->count);
    } else if (type != LAP_TYPE_BACKTRACE) {
        put_labelled(place, field);
    }
    lap_json_close(json, '}');
}

/* A plain number or text where the page can read the value back from that, else an object. */
static void put_value(const struct place *place, const struct lap_field *field)
{
    const struct lap_field_class *class = field->class;
    bool is_signed = class->type == LAP_TYPE_INT, is_decimal = !class->radix || class->radix == 10;

    switch (class->type) {
    case LAP_TYPE_UINT:
    case LAP_TYPE_INT:
        if (class->label_count || class->radix == 8 || (is_signed && !is_decimal))
            put_object(place, field);
        else if (!is_decimal || field->sint >= EXACT_LIMIT ||
                 field->sint < (is_signed ? -EXACT_LIMIT : 0))
            put_printed(place, NULL, place->writer->brief, field);
        else
            lap_json_int(place->json, NULL, field->sint);
        break;
    case LAP_TYPE_NULL:
    case LAP_TYPE_BOOL:
    case LAP_TYPE_ADDRESS:
    case LAP_TYPE_FLOAT:
    case LAP_TYPE_STRING:
        put_printed(place, NULL, place->writer->brief, field);
        break;
    default:
        put_object(place, field);
    }
}

static void put_list(struct place place, struct lap_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        lap_json_uint(place.json, NULL, number_of(&place, fields.items[i].class));
        put_value(&place, &fields.items[i]);
    }
}

void lap_html_put_fields(struct lap_html_writer *writer, struct lap_json *json,
                         const struct lap_event *event)
{
    put_list((struct place){writer, json, event, LAP_SECTION_FIELDS}, event->fields);
    put_list((struct place){writer, json, event, LAP_SECTION_EXTRA}, event->extra);
    put_list((struct place){writer, json, event, LAP_SECTION_CONTEXT}, event->context);
}
