#include "views/print/value.h"

#include <math.h>

#define ELEMENTS_IN_A_LINE 16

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
        lap_value_write(out, item, indent + 2);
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

void lap_value_write(struct lap_out *out, const struct lap_value *value, int indent)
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
        lap_value_write(out, typed->value, indent);
    else
        lap_out_format(out, "(%s)", typed->missing);
    lap_out_char(out, '\n');
}

static void write_real(struct lap_json *json, const struct lap_value *value)
{
    const char *quote = isfinite(value->real) ? "" : "\"";

    lap_out_string(lap_json_key(json, value->name), quote);
    lap_out_real(json->out, value->real, value->size == sizeof(float));
    lap_out_string(json->out, quote);
}

bool lap_json_value(struct lap_json *json, const struct lap_value *value)
{
    const char *key = value->name;
    bool cut = value->cut, is_struct = value->kind == LAP_VALUE_STRUCT;

    if (value->label) {
        lap_json_string(json, key, value->label);
        return false;
    }
    switch (value->kind) {
    case LAP_VALUE_UNKNOWN:
        lap_json_known(json, key, false);
        break;
    case LAP_VALUE_UINT:
        lap_json_uint(json, key, value->uint);
        break;
    case LAP_VALUE_INT:
        lap_json_int(json, key, value->sint);
        break;
    case LAP_VALUE_BOOL:
        lap_json_bool(json, key, value->uint);
        break;
    case LAP_VALUE_FLOAT:
        write_real(json, value);
        break;
    case LAP_VALUE_POINTER:
        lap_json_address(json, key, value->uint);
        break;
    case LAP_VALUE_TEXT:
        lap_out_json(lap_json_key(json, key), (const char *)value->bytes, value->size);
        break;
    case LAP_VALUE_BYTES:
        lap_json_hex(json, key, value->bytes, value->size);
        break;
    case LAP_VALUE_STRUCT:
    case LAP_VALUE_ARRAY:
        lap_json_open(json, key, is_struct ? '{' : '[');
        for (const struct lap_value *item = value->first; item; item = item->next)
            cut |= lap_json_value(json, item);
        lap_json_close(json, is_struct ? '}' : ']');
        break;
    }
    return cut;
}
