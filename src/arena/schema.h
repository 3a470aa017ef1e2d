/*
 * Schemas: what a record with a given id holds. They live in the arena, so a record can be decoded
 * after the library that made it is closed. Equal schemas share an id. Async-signal-safe.
 */
#ifndef LAP_ARENA_SCHEMA_H
#define LAP_ARENA_SCHEMA_H

#include "arena/tables.h"
#include "base/parse.h"

enum {
    LAP_MAX_NAME = 255,
    LAP_MAX_DETAIL = 3071, /* Of a field's C type, or of the list of its enumerators. */
    LAP_MAX_FORMAT = 2047
};

/* As read from an arena, each text is also NUL-terminated. */
struct lap_schema {
    uint8_t kind; /* LAP_KIND_*_ */
    uint8_t count;
    struct lap_text name, format;
    struct lap_schema_field {
        uint8_t type; /* LAP_FIELD_*_ */
        struct lap_text name, c_type;
    } fields[LAP_MAX_FIELDS];
};

/* Which schemas a process has added. It is private memory, and starts zeroed. */
struct lap_schema_set {
    _Atomic uint32_t count;
    _Atomic uint32_t used;                     /* Bytes of the table. */
    _Atomic uint16_t ids[2 * LAP_MAX_SCHEMAS]; /* A hash table that never loses an entry. */
};

/*
 * Lock-free. Returns the id, or 0 if there are too many or memory is short. Ids are given out in
 * order. Overlong texts are cut.
 */
uint32_t lap_schema_add(struct lap_tables *tables, struct lap_schema_set *set,
                        const struct lap_schema *schema);

/* False if there is none with that id, or it is damaged. *out points into the arena. */
bool lap_schema_get(const struct lap_tables *tables, uint32_t id, struct lap_schema *out);

#endif
