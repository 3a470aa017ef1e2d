/* The one JSON writer: it nests, and keeps track of commas. A NULL key makes an array's element. */
#ifndef LAP_VIEWS_JSON_H
#define LAP_VIEWS_JSON_H

#include "timeline/process.h"
#include "views/print/print.h"

#include <inttypes.h>

/* Inlined, so that a key that is a literal is known to be one. */
#define LAP_JSON_INLINE static inline __attribute__((always_inline))

struct lap_json {
    struct lap_out *out;
    bool needs_comma;
};

/* Starts a value, which the caller writes to the result. */
LAP_JSON_INLINE struct lap_out *lap_json_key(struct lap_json *json, const char *key)
{
    if (key && __builtin_constant_p(strlen(key))) {
        /* One of our own, which needs no escapes. */
        char *at = lap_out_room(json->out, strlen(key) + 5);

        at = json->needs_comma ? stpcpy(at, ",\"") : stpcpy(at, "\"");
        lap_out_advance(json->out, stpcpy(stpcpy(at, key), "\":"));
    } else {
        if (json->needs_comma)
            lap_out_char(json->out, ',');
        if (key) {
            lap_out_json_string(json->out, key);
            lap_out_char(json->out, ':');
        }
    }
    json->needs_comma = true;
    return json->out;
}

LAP_JSON_INLINE void lap_json_open(struct lap_json *json, const char *key, char bracket)
{
    lap_out_char(lap_json_key(json, key), bracket);
    json->needs_comma = false;
}

LAP_JSON_INLINE void lap_json_close(struct lap_json *json, char bracket)
{
    lap_out_char(json->out, bracket);
    json->needs_comma = true;
}

/* Writes null unless `known`, and returns `known`. */
LAP_JSON_INLINE bool lap_json_known(struct lap_json *json, const char *key, bool known)
{
    if (!known)
        lap_out_string(lap_json_key(json, key), "null");
    return known;
}

/* NULL and the empty string are null. */
LAP_JSON_INLINE void lap_json_string(struct lap_json *json, const char *key, const char *text)
{
    lap_out_json_string(lap_json_key(json, key), text && *text ? text : NULL);
}

/* Only NULL is null. */
LAP_JSON_INLINE void lap_json_text(struct lap_json *json, const char *key, const char *text)
{
    lap_out_json_string(lap_json_key(json, key), text);
}

LAP_JSON_INLINE void lap_json_bool(struct lap_json *json, const char *key, bool value)
{
    lap_out_string(lap_json_key(json, key), value ? "true" : "false");
}

LAP_JSON_INLINE void lap_json_uint(struct lap_json *json, const char *key, uint64_t value)
{
    lap_out_uint(lap_json_key(json, key), value);
}

LAP_JSON_INLINE void lap_json_int(struct lap_json *json, const char *key, int64_t value)
{
    lap_out_int(lap_json_key(json, key), value);
}

/* Of an id, a line or a signal, which is null unless it is positive. */
LAP_JSON_INLINE void lap_json_positive(struct lap_json *json, const char *key, int64_t value)
{
    if (lap_json_known(json, key, value > 0))
        lap_json_int(json, key, value);
}

/* Of a pid, a tid or a CPU. */
LAP_JSON_INLINE void lap_json_id(struct lap_json *json, const char *key, int32_t id)
{
    if (lap_json_known(json, key, id != LAP_UNKNOWN))
        lap_json_int(json, key, id);
}

LAP_JSON_INLINE void lap_json_address(struct lap_json *json, const char *key, uint64_t value)
{
    lap_out_char(lap_json_key(json, key), '"');
    lap_out_address(json->out, value);
    lap_out_char(json->out, '"');
}

LAP_JSON_INLINE void lap_json_hash(struct lap_json *json, const char *key, uint64_t value)
{
    lap_out_format(lap_json_key(json, key), "\"%016" PRIx64 "\"", value);
}

LAP_JSON_INLINE void lap_json_hex(struct lap_json *json, const char *key, const uint8_t *bytes,
                                  size_t size)
{
    lap_out_char(lap_json_key(json, key), '"');
    lap_out_hex(json->out, bytes, size);
    lap_out_char(json->out, '"');
}

LAP_JSON_INLINE void lap_json_wall_time(struct lap_json *json, const char *key, int64_t wall_ns)
{
    lap_out_char(lap_json_key(json, key), '"');
    lap_print_wall_time(json->out, wall_ns);
    lap_out_char(json->out, '"');
}

/* An object of keys and values. The process may be NULL. */
static inline void lap_json_annotations(struct lap_json *json, const char *key,
                                        const struct lap_process *process)
{
    lap_json_open(json, key, '{');
    for (size_t i = 0; process && i < process->annotations.count; i++)
        lap_json_text(json, process->annotations.items[i].key, process->annotations.items[i].value);
    lap_json_close(json, '}');
}

#endif
