/* Events as lines for people: TIME WHO NAME name=value ... */
#include "views/print/printer.h"

#include <inttypes.h>

/* Unless everything is asked for. */
enum {
    SHOWN_BYTES = 32,
    SHOWN_CHARACTERS = 256, /* Of a referenced string. */
    SHOWN_ELEMENTS = 64,
    SHOWN_FRAMES = 8,
};

#define DIM "\033[2m"
#define BOLD "\033[1m"
#define RED "\033[1;31m"
#define CYAN "\033[36m"
#define GREEN "\033[32m"
#define RESET "\033[0m"

LAP_ALWAYS_INLINE void paint(const struct lap_printing *printing, const char *colour)
{
    if (printing->style == LAP_STYLE_COLOUR)
        lap_out_string(printing->out, colour);
}

static size_t shown(const struct lap_printing *printing, size_t count, size_t most)
{
    return printing->printer->options.full ? count : LAP_MIN(count, most);
}

static void put_bytes(const struct lap_printing *printing, const uint8_t *bytes, size_t size)
{
    size_t count = shown(printing, size, SHOWN_BYTES);

    lap_out_hex(printing->out, bytes, count);
    if (count < size)
        lap_out_string(printing->out, "...");
}

static void put_size(struct lap_out *out, uint64_t size)
{
    lap_out_uint(out, size);
    lap_out_string(out, size == 1 ? " byte" : " bytes");
}

static void put_memory(const struct lap_printing *printing, const char *before,
                       const struct lap_reference *reference, const uint8_t *bytes, size_t size)
{
    size_t count = shown(printing, size, SHOWN_CHARACTERS);

    lap_out_string(printing->out, before);
    if (!lap_reference_text(reference, &(size_t){0})) {
        put_bytes(printing, bytes, size);
        return;
    }
    lap_out_quoted(printing->out, (const char *)bytes, count);
    if (count < (reference->textual ? reference->length : size))
        lap_out_string(printing->out, "...");
}

/* <0x7f10c0, 2 bytes, changed: 45ff, was 4500> */
static void put_reference(const struct lap_printing *printing,
                          const struct lap_reference *reference)
{
    struct lap_out *out = printing->out;

    lap_out_char(out, '<');
    if (reference->type) {
        lap_out_text_string(out, reference->type);
        lap_out_string(out, " at ");
    }
    lap_out_address(out, reference->address);
    lap_out_string(out, ", ");
    put_size(out, reference->length);
    lap_out_string(out, reference->joined ? " in pieces, " : ", ");
    lap_out_string(out, lap_reference_state_name(reference->state));
    if (reference->reason) {
        lap_out_string(out, " (");
        lap_out_text_string(out, reference->reason);
        lap_out_char(out, ')');
    }
    /* What became of an I/O buffer later is seldom of interest. */
    if (reference->size && !(reference->textual && reference->state == LAP_STATE_CHANGED &&
                             !printing->printer->options.full))
        put_memory(printing, ": ", reference, reference->bytes, reference->size);
    if (reference->head_size && reference->state > LAP_STATE_HEAD_INTACT)
        put_memory(printing, ", was ", reference, reference->head, reference->head_size);
    lap_out_char(out, '>');
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static void put_frame(const struct lap_printing *printing, uint64_t frame)
{
    struct lap_place place = lap_print_resolve(printing, frame);
    struct lap_out *out = printing->out;

    if (!place.count && place.module) {
        lap_out_text_string(out, base_name(place.module->path));
        lap_out_char(out, '+');
        lap_out_address(out, frame - place.module->bias);
    } else if (!place.count) {
        lap_out_address(out, frame);
    }
    for (size_t i = 0; i < place.count; i++) {
        const struct lap_location *location = &place.locations[i];

        lap_out_string(out, i ? " < " : "");
        lap_out_text_string(out, location->function);
        if (location->file) {
            lap_out_string(out, " (");
            lap_out_text_string(out, base_name(location->file));
            lap_out_format(out, ":%u)", location->line);
        }
    }
}

static void put_rest(struct lap_out *out, size_t count, size_t total)
{
    if (count < total)
        lap_out_format(out, " ... %zu more", total - count);
    lap_out_char(out, ']');
}

static void put_backtrace(const struct lap_printing *printing, const struct lap_field *field)
{
    size_t count = shown(printing, field->count, SHOWN_FRAMES);

    lap_out_char(printing->out, '[');
    for (size_t i = 0; i < count; i++) {
        lap_out_string(printing->out, i ? " < " : "");
        put_frame(printing, field->frames[i]);
    }
    put_rest(printing->out, count, field->count);
}

static void put_in_radix(struct lap_out *out, const struct lap_field *field)
{
    const struct lap_field_class *class = field->class;
    /* A negative number shows the bits that were stored. */
    uint64_t value = field->uint & UINT64_MAX >> (class->bits ? 64 - class->bits : 0);

    if (class->radix == 16) {
        lap_out_address(out, value);
    } else if (class->radix == 8) {
        lap_out_format(out, "%#" PRIo64, value);
    } else {
        lap_out_string(out, "0b");
        for (int bit = 63 - __builtin_clzll(value | 1); bit >= 0; bit--)
            lap_out_char(out, (char)('0' + (value >> bit & 1)));
    }
}

static void render_label(const struct lap_printing *printing, const void *label)
{
    lap_out_text_string(printing->out, ((const struct lap_label *)label)->name);
}

LAP_OUT_OF_LINE void put_integer(const struct lap_printing *printing, const struct lap_field *field)
{
    struct lap_out *out = printing->out;
    const struct lap_field_class *class = field->class;
    bool labelled = false;

    for (size_t i = 0; i < class->label_count; i++)
        if (lap_label_covers(&class->labels[i], field)) {
            if (labelled)
                lap_out_char(out, '|');
            lap_print_piece(printing, &class->labels[i], render_label);
            labelled = true;
        }
    if (labelled)
        lap_out_char(out, '(');
    if (class->radix && class->radix != 10)
        put_in_radix(out, field);
    else if (class->type == LAP_TYPE_INT)
        lap_out_int(out, field->sint);
    else
        lap_out_uint(out, field->uint);
    if (labelled)
        lap_out_char(out, ')');
}

static void put_other_value(const struct lap_printing *printing, const struct lap_field *field);

/* `at` is the end of the output so far, and has room for digits. */
LAP_ALWAYS_INLINE void put_value_at(const struct lap_printing *printing, char *at,
                                    const struct lap_field *field)
{
    const struct lap_field_class *class = field->class;
    bool is_integer =
        (class->type == LAP_TYPE_UINT || class->type == LAP_TYPE_INT) && !class->label_count;
    struct lap_out *out = printing->out;

    if (is_integer && !class->radix) {
        bool negative = class->type == LAP_TYPE_INT && field->sint < 0;

        *at = '-';
        lap_out_advance(out, lap_put_uint(at + negative, negative ? -field->uint : field->uint));
    } else if (class->type == LAP_TYPE_ADDRESS ||
               (is_integer && class->type == LAP_TYPE_UINT && class->radix == 16)) {
        lap_out_advance(out, lap_put_address(at, field->uint));
    } else {
        lap_out_advance(out, at);
        if (class->type == LAP_TYPE_STRING && !field->cut)
            lap_out_quoted(out, field->text, field->count);
        else
            put_other_value(printing, field);
    }
}

static void put_value(const struct lap_printing *printing, const struct lap_field *field)
{
    put_value_at(printing, lap_out_room(printing->out, LAP_DIGITS_ROOM), field);
}

static void render_bare_name(const struct lap_printing *printing, const void *class)
{
    paint(printing, CYAN);
    lap_out_text_string(printing->out, ((const struct lap_field_class *)class)->name);
    paint(printing, RESET);
    lap_out_char(printing->out, '=');
}

static void render_name(const struct lap_printing *printing, const void *class)
{
    lap_out_char(printing->out, ' ');
    render_bare_name(printing, class);
}

static void put_fields(const struct lap_printing *printing, struct lap_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        const struct lap_field *field = &fields.items[i];

        put_value_at(printing, lap_put_piece(printing, field->class, render_name), field);
    }
}

static void put_struct(const struct lap_printing *printing, const struct lap_field *field)
{
    lap_out_char(printing->out, '{');
    if (field->count) {
        render_bare_name(printing, field->items[0].class);
        put_value(printing, &field->items[0]);
        put_fields(printing, (struct lap_fields){field->items + 1, field->count - 1});
    }
    lap_out_char(printing->out, '}');
}

static void put_array(const struct lap_printing *printing, const struct lap_field *field)
{
    size_t count = shown(printing, field->count, SHOWN_ELEMENTS);

    lap_out_char(printing->out, '[');
    for (size_t i = 0; i < count; i++) {
        if (i)
            lap_out_char(printing->out, ' ');
        put_value(printing, &field->items[i]);
    }
    put_rest(printing->out, count, field->count);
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
    case LAP_TYPE_INT:
        put_integer(printing, field);
        break;
    case LAP_TYPE_ADDRESS:
        lap_out_address(out, field->uint);
        break;
    case LAP_TYPE_FLOAT:
        lap_out_real(out, field->real, field->class->bits == 32);
        break;
    case LAP_TYPE_STRING:
        lap_out_quoted(out, field->text, field->count);
        break;
    case LAP_TYPE_BYTES:
        lap_out_char(out, '<');
        put_size(out, field->count);
        lap_out_string(out, field->count ? ": " : "");
        put_bytes(printing, field->bytes, field->count);
        lap_out_char(out, '>');
        break;
    case LAP_TYPE_STRUCT:
        put_struct(printing, field);
        break;
    case LAP_TYPE_ARRAY:
        put_array(printing, field);
        break;
    case LAP_TYPE_REFERENCE:
        put_reference(printing, field->reference);
        break;
    case LAP_TYPE_BACKTRACE:
        put_backtrace(printing, field);
        break;
    }
    if (field->cut)
        lap_out_string(out, "[cut]");
}

LAP_ALWAYS_INLINE void put_sections(const struct lap_printing *printing)
{
    const struct lap_event *event = printing->event;
    bool separated = false;

    put_fields(printing, event->fields);
    if (event->extra.count) {
        lap_out_string(printing->out, " +");
        put_fields(printing, event->extra);
    }
    for (size_t i = 0; i < event->context.count; i++) {
        const struct lap_field *field = &event->context.items[i];

        if (field->class->type == LAP_TYPE_STRUCT && !printing->printer->options.full)
            continue;
        lap_out_string(printing->out, separated ? "" : " |");
        put_fields(printing, (struct lap_fields){field, 1});
        separated = true;
    }
}

LAP_ALWAYS_INLINE void put_time(const struct lap_printing *printing)
{
    const struct lap_event *event = printing->event;
    char *at = lap_out_room(printing->out, 2 * LAP_DIGITS_ROOM);
    int64_t wall_ns;

    if (!printing->printer->options.trace_clock && lap_wall_time_of(event, &wall_ns)) {
        at = lap_put_wall_time(at, &printing->printer->second, wall_ns);
    } else if (event->has_time) {
        uint64_t ns = event->time_ns < 0 ? -(uint64_t)event->time_ns : (uint64_t)event->time_ns;

        *at = '-';
        at = lap_put_uint(at + (event->time_ns < 0), ns / 1000000000);
        at = lap_put_nanoseconds(at, ns % 1000000000);
    } else {
        *at++ = '-';
    }
    lap_out_advance(printing->out, at);
}

static void put_id(struct lap_out *out, char before, int32_t id)
{
    lap_out_char(out, before);
    if (id == LAP_UNKNOWN)
        lap_out_char(out, '-');
    else
        lap_out_int(out, id);
}

/* " rx0 41/43 [2]", or those parts of it that are known. */
static void render_who(const struct lap_printing *printing)
{
    const struct lap_event *event = printing->event;
    struct lap_out *out = printing->out;

    paint(printing, RESET GREEN);
    if (event->comm) {
        lap_out_char(out, ' ');
        lap_out_text_string(out, event->comm);
    }
    if (event->pid != LAP_UNKNOWN || event->tid != LAP_UNKNOWN) {
        put_id(out, ' ', event->pid);
        put_id(out, '/', event->tid);
    }
    if (event->cpu != LAP_UNKNOWN) {
        lap_out_char(out, ' ');
        put_id(out, '[', event->cpu);
        lap_out_char(out, ']');
    }
    paint(printing, RESET);
}

static void render_event(const struct lap_printing *printing, const void *opaque)
{
    static const char *const kinds[] = {
        [LAP_EVENT_POINT] = "",         [LAP_EVENT_BURST] = " (burst)", [LAP_EVENT_NOTE] = "",
        [LAP_EVENT_BEGIN] = " (begin)", [LAP_EVENT_END] = " (end)",     [LAP_EVENT_LOSS] = "",
    };
    const struct lap_event_class *class = opaque;

    lap_out_char(printing->out, ' ');
    paint(printing, class->kind == LAP_EVENT_LOSS ? RED : BOLD);
    lap_out_text_string(printing->out, class->name);
    paint(printing, RESET);
    lap_out_string(printing->out, kinds[class->kind]);
}

LAP_ALWAYS_INLINE struct lap_printing as_text(struct lap_printer *printer, struct lap_out *out,
                                              const struct lap_event *event)
{
    return (struct lap_printing){printer, out, event,
                                 out->colour ? LAP_STYLE_COLOUR : LAP_STYLE_PLAIN};
}

void lap_print_text(struct lap_printer *printer, struct lap_out *out, const struct lap_event *event)
{
    const struct lap_printing printing = as_text(printer, out, event);

    paint(&printing, DIM);
    put_time(&printing);
    lap_print_who(&printing, render_who);
    lap_print_piece(&printing, event->class, render_event);
    put_sections(&printing);
    lap_out_char(out, '\n');
}

void lap_print_text_fields(struct lap_printer *printer, struct lap_out *out,
                           const struct lap_event *event)
{
    const struct lap_printing printing = as_text(printer, out, event);

    put_sections(&printing);
}

void lap_print_text_value(struct lap_printer *printer, struct lap_out *out,
                          const struct lap_event *event, const struct lap_field *field)
{
    const struct lap_printing printing = as_text(printer, out, event);

    put_other_value(&printing, field);
}
