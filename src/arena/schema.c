#include "arena/schema.h"

#include "arena/check.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "format/types.h"

/* Then the name and the format, and for each field a type byte, its name and its C type. */
struct stored {
    uint32_t check; /* Of all that follows. */
    uint16_t size;
    uint8_t kind, count;
};

#define CUT_MARK "[cut]"

/* With `at` NULL, only the size is counted. */
struct encoder {
    unsigned char *at;
    size_t size;
};

static void put(struct encoder *encoder, const void *data, size_t size)
{
    if (encoder->at && size)
        memcpy(encoder->at + encoder->size, data, size);
    encoder->size += size;
}

static void put_text(struct encoder *encoder, struct lap_text text, size_t limit)
{
    bool cut = text.size > limit;

    put(encoder, text.start, cut ? limit - strlen(CUT_MARK) : text.size);
    put(encoder, cut ? CUT_MARK : "", cut ? sizeof CUT_MARK : 1);
}

static size_t encode(const struct lap_schema *schema, unsigned char *at)
{
    struct encoder encoder = {at, sizeof(struct stored)};

    put_text(&encoder, schema->name, LAP_MAX_NAME);
    put_text(&encoder, schema->format, LAP_MAX_FORMAT);
    for (size_t i = 0; i < schema->count; i++) {
        put(&encoder, &schema->fields[i].type, 1);
        put_text(&encoder, schema->fields[i].name, LAP_MAX_NAME);
        put_text(&encoder, schema->fields[i].c_type, LAP_MAX_DETAIL);
    }
    if (at) {
        struct stored head = {0, (uint16_t)encoder.size, schema->kind, schema->count};

        memcpy(at, &head, sizeof head);
        head.check = lap_check(at + sizeof head.check, encoder.size - sizeof head.check);
        memcpy(at, &head, sizeof head);
    }
    return encoder.size;
}

/* A cursor over the stored schema; it is empty if there is none. */
static struct lap_cursor locate(const struct lap_tables *tables, uint32_t id)
{
    _Atomic uint32_t *entry = LAP_TABLE_ITEM(tables, LAP_TABLE_INDEX, _Atomic uint32_t, id);
    /* store() sets the entry once the schema is whole. */
    uint32_t at = entry ? atomic_load(entry) & ~LAP_INDEX_OUT_OF_LINE : 0;
    struct stored head = {0};
    const void *bytes = at ? lap_table_at(tables, LAP_TABLE_SCHEMAS, at - 1, sizeof head) : NULL;

    if (bytes) {
        memcpy(&head, bytes, sizeof head);
        bytes = lap_table_at(tables, LAP_TABLE_SCHEMAS, at - 1, head.size);
    }
    return bytes ? lap_cursor_over(bytes, head.size) : lap_cursor_over("", 0);
}

static bool take_text(struct lap_cursor *cursor, size_t limit, struct lap_text *out)
{
    *out = lap_text_of(lap_cursor_string(cursor));
    return !cursor->overrun && out->size <= limit;
}

bool lap_schema_get(const struct lap_tables *tables, uint32_t id, struct lap_schema *out)
{
    struct lap_cursor cursor = locate(tables, id);
    struct stored head;

    if (id < LAP_FIRST_SCHEMA || id >= LAP_MAX_SCHEMAS ||
        !lap_cursor_copy(&cursor, &head, sizeof head) || head.count > LAP_MAX_FIELDS ||
        head.kind > LAP_KIND_EXTRA_ ||
        head.check != lap_check(cursor.data + sizeof head.check, cursor.size - sizeof head.check))
        return false;
    out->kind = head.kind;
    out->count = head.count;

    bool valid = take_text(&cursor, LAP_MAX_NAME, &out->name) &&
                 take_text(&cursor, LAP_MAX_FORMAT, &out->format);
    for (size_t i = 0; valid && i < head.count; i++) {
        struct lap_schema_field *field = &out->fields[i];

        field->type = lap_cursor_u8(&cursor);
        valid = lap_field_kind_is_known(field->type) &&
                take_text(&cursor, LAP_MAX_NAME, &field->name) &&
                take_text(&cursor, LAP_MAX_DETAIL, &field->c_type);
    }
    return valid;
}

/* Compares the next stored text with what put_text() would store. */
static bool text_matches(struct lap_cursor *cursor, struct lap_text text, size_t limit)
{
    struct lap_text stored;
    size_t compared = text.size > limit ? limit - strlen(CUT_MARK) : text.size;

    return take_text(cursor, limit, &stored) && stored.size == LAP_MIN(text.size, limit) &&
           (!compared || memcmp(stored.start, text.start, compared) == 0);
}

static bool matches(const struct lap_tables *tables, uint32_t id, const struct lap_schema *schema)
{
    struct lap_cursor cursor = locate(tables, id);
    struct stored head;
    bool equal = lap_cursor_copy(&cursor, &head, sizeof head) && head.kind == schema->kind &&
                 head.count == schema->count && text_matches(&cursor, schema->name, LAP_MAX_NAME) &&
                 text_matches(&cursor, schema->format, LAP_MAX_FORMAT);

    for (size_t i = 0; equal && i < schema->count; i++)
        equal = lap_cursor_u8(&cursor) == schema->fields[i].type &&
                text_matches(&cursor, schema->fields[i].name, LAP_MAX_NAME) &&
                text_matches(&cursor, schema->fields[i].c_type, LAP_MAX_DETAIL);
    return equal;
}

static uint32_t hash(const struct lap_schema *schema)
{
    uint32_t sum = lap_crc32c(schema->name.start, schema->name.size) + schema->kind +
                   lap_crc32c(schema->format.start, schema->format.size);

    for (size_t i = 0; i < schema->count; i++)
        sum = sum * 31 + lap_crc32c(schema->fields[i].name.start, schema->fields[i].name.size);
    return sum;
}

/* Returns the id of a new copy, or 0. */
static uint32_t store(struct lap_tables *tables, struct lap_schema_set *set,
                      const struct lap_schema *schema)
{
    uint32_t size = (uint32_t)encode(schema, NULL), count = atomic_load(&set->count);
    uint32_t used = atomic_load(&set->used), offset;

    do
        if (LAP_FIRST_SCHEMA + count == LAP_MAX_SCHEMAS)
            return 0;
    while (!atomic_compare_exchange_weak(&set->count, &count, count + 1));
    do
        offset = (uint32_t)lap_table_fit(used, size);
    while (!atomic_compare_exchange_weak(&set->used, &used, offset + size));

    uint32_t id = LAP_FIRST_SCHEMA + count;
    void *bytes = lap_table_make(tables, LAP_TABLE_SCHEMAS, offset, size);
    _Atomic uint32_t *entry = LAP_TABLE_MAKE_ITEM(tables, LAP_TABLE_INDEX, _Atomic uint32_t, id);
    if (!bytes || !entry || !LAP_TABLE_MAKE_ITEM(tables, LAP_TABLE_WORDS, uint32_t, id))
        return 0;
    encode(schema, bytes);
    atomic_store(entry, offset + 1);
    tables->arena->schemas_used = offset + size;
    return id;
}

uint32_t lap_schema_add(struct lap_tables *tables, struct lap_schema_set *set,
                        const struct lap_schema *schema)
{
    uint32_t stored = 0;

    /* The table is at most half full, and growing steps reach every slot of it. */
    for (uint32_t slot = hash(schema), step = 1;; slot += step++) {
        _Atomic uint16_t *entry = &set->ids[slot % LAP_COUNT(set->ids)];
        uint16_t id = atomic_load(entry);

        if (!id) {
            stored = stored ? stored : store(tables, set, schema);
            if (!stored || atomic_compare_exchange_strong(entry, &id, (uint16_t)stored))
                return stored;
        }
        if (matches(tables, id, schema))
            return id;
    }
}
