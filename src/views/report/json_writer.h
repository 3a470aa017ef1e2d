/* Writes nested JSON and keeps track of the commas. A NULL key makes an element of an array. */
#ifndef LAP_VIEWS_REPORT_JSON_WRITER_H
#define LAP_VIEWS_REPORT_JSON_WRITER_H

#include "views/print/print.h"

#include <inttypes.h>

struct lap_json {
    struct lap_out *out;
    bool needs_comma;
};

/* Starts a value, which the caller writes to the result. */
static inline struct lap_out *lap_json_key(struct lap_json *json, const char *key)
{
    if (json->needs_comma)
        lap_out_char(json->out, ',');
    if (key) {
        lap_out_json_string(json->out, key);
        lap_out_char(json->out, ':');
    }
    json->needs_comma = true;
    return json->out;
}

static inline void lap_json_open(struct lap_json *json, const char *key, char bracket)
{
    lap_out_char(lap_json_key(json, key), bracket);
    json->needs_comma = false;
}

static inline void lap_json_close(struct lap_json *json, char bracket)
{
    lap_out_char(json->out, bracket);
    json->needs_comma = true;
}

/* Writes null unless `known`, and returns `known`. */
static inline bool lap_json_known(struct lap_json *json, const char *key, bool known)
{
    if (!known)
        lap_out_string(lap_json_key(json, key), "null");
    return known;
}

/* NULL and the empty string are null. */
static inline void lap_json_string(struct lap_json *json, const char *key, const char *text)
{
    lap_out_json_string(lap_json_key(json, key), text && *text ? text : NULL);
}

static inline void lap_json_bool(struct lap_json *json, const char *key, bool value)
{
    lap_out_string(lap_json_key(json, key), value ? "true" : "false");
}

static inline void lap_json_uint(struct lap_json *json, const char *key, uint64_t value)
{
    lap_out_uint(lap_json_key(json, key), value);
}

static inline void lap_json_int(struct lap_json *json, const char *key, int64_t value)
{
    lap_out_int(lap_json_key(json, key), value);
}

/* Of an id, a line or a signal, which is null unless it is positive. */
static inline void lap_json_positive(struct lap_json *json, const char *key, int64_t value)
{
    if (lap_json_known(json, key, value > 0))
        lap_json_int(json, key, value);
}

static inline void lap_json_address(struct lap_json *json, const char *key, uint64_t value)
{
    lap_out_format(lap_json_key(json, key), "\"0x%" PRIx64 "\"", value);
}

static inline void lap_json_hash(struct lap_json *json, const char *key, uint64_t value)
{
    lap_out_format(lap_json_key(json, key), "\"%016" PRIx64 "\"", value);
}

static inline void lap_json_hex(struct lap_json *json, const char *key, const uint8_t *bytes,
                                size_t size)
{
    lap_out_char(lap_json_key(json, key), '"');
    lap_out_hex(json->out, bytes, size);
    lap_out_char(json->out, '"');
}

static inline void lap_json_wall_time(struct lap_json *json, const char *key, int64_t wall_ns)
{
    lap_out_char(lap_json_key(json, key), '"');
    lap_print_wall_time(json->out, wall_ns);
    lap_out_char(json->out, '"');
}

#endif
