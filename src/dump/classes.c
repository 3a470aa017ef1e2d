/* The arena's schemas as the dump's event classes, with the rules of LASTLAP_REFS applied. */
#include "arena/check.h"
#include "arena/rules.h"
#include "base/macros.h"
#include "dump/fields.h"
#include "os/line.h"

enum {
    FIRST_CLASS = 64, /* The recorder's own events have the ids below. */
    NAME_SLOTS = 2 * LAP_MAX_SCHEMAS,
};

static int find_field(const struct lap_schema *schema, size_t count, struct lap_text name)
{
    for (size_t i = 0; i < count; i++)
        if (lap_text_is(name, schema->fields[i].name.start))
            return (int)i;
    return -1;
}

/* CTF refuses a whole trace for one name that is empty or stands twice. */
static bool make_names_unique(struct lap_dump *dump, struct lap_schema *schema)
{
    for (size_t i = 0; i < schema->count; i++) {
        struct lap_text *name = &schema->fields[i].name;
        size_t size = name->size + 8;
        const char *original = name->start;

        if (name->size && find_field(schema, i, *name) < 0 && !lap_text_is(*name, LAP_EXTRAS) &&
            !lap_text_is(*name, LAP_EXTRAS_COUNT))
            continue;

        char *renamed = lap_scratch_alloc(&dump->scratch, size);
        unsigned suffix = 2;
        if (!renamed)
            return false;
        do
            lap_format(renamed, size, "%s_%u", original, suffix++);
        while (find_field(schema, schema->count, lap_text_of(renamed)) >= 0);
        *name = lap_text_of(renamed);
    }
    return true;
}

/* The arena's rules and then the request's, which therefore win. */
static bool next_rule(const struct lap_dump *dump, struct lap_ref_rules rules[2],
                      struct lap_ref_rule *rule)
{
    if (!rules[0].rules.start) {
        rules[0].rules = lap_text_of(dump->arena->identity.refs);
        rules[1].rules = lap_text_of(dump->request->refs);
    }
    return lap_ref_rules_next(&rules[0], rule) || lap_ref_rules_next(&rules[1], rule);
}

/* Returns the field that the rule makes a reference of, or -1. */
static int fit_rule(const struct lap_schema *schema, const struct lap_ref_rule *rule,
                    struct lap_length_rule *out)
{
    int pointer = find_field(schema, schema->count, rule->field);
    int length =
        rule->length_field.size ? find_field(schema, schema->count, rule->length_field) : -1;

    if (pointer < 0 || (schema->fields[pointer].type != LAP_FIELD_PTR_ &&
                        schema->fields[pointer].type != LAP_FIELD_U64_))
        return -1;
    if (rule->length_field.size && (length < 0 || schema->fields[length].type > LAP_FIELD_I64_))
        return -1;
    *out = (struct lap_length_rule){true, (int8_t)length, rule->length};
    return pointer;
}

static void apply_rules(const struct lap_dump *dump, struct lap_class *class)
{
    struct lap_ref_rules rules[2] = {0};
    struct lap_length_rule fitted;
    struct lap_ref_rule rule;

    while (next_rule(dump, rules, &rule)) {
        int field = lap_globs_select(rule.glob, class->schema.name.start)
                        ? fit_rule(&class->schema, &rule, &fitted)
                        : -1;

        if (field >= 0) {
            class->rules[field] = fitted;
            class->has_rules = class->has_refs = true;
        }
    }
}

static void check_rules(struct lap_dump *dump)
{
    struct lap_ref_rules rules[2] = {0};
    struct lap_length_rule fitted;
    struct lap_ref_rule rule;

    while (next_rule(dump, rules, &rule)) {
        bool named = false, fits = false;

        for (size_t i = 0; i < dump->used.count && !fits; i++) {
            const struct lap_schema *schema = &dump->used.items[i]->schema;

            if (lap_globs_select(rule.glob, schema->name.start)) {
                named = true;
                fits = fit_rule(schema, &rule, &fitted) >= 0;
            }
        }

        char *reason = named && !fits ? lap_scratch_alloc(&dump->scratch, 256) : NULL;
        if (!reason)
            continue;
        lap_format(reason, 256, "LASTLAP_REFS: no event %.*s has a pointer field '%.*s'%s%.*s%s",
                   LAP_TEXT_ARGS(rule.glob), LAP_TEXT_ARGS(rule.field),
                   rule.length_field.size ? " and an integer field '" : "",
                   LAP_TEXT_ARGS(rule.length_field), rule.length_field.size ? "'" : "");
        lap_dump_lose(dump, -1, "rules", 1, reason);
    }
}

static struct lap_class *find_namesake(struct lap_dump *dump, struct lap_class *class)
{
    struct lap_text name = class->schema.name;
    size_t slot = lap_crc32c(name.start, name.size) % NAME_SLOTS;

    while (dump->names[slot] && !lap_text_is(name, dump->names[slot]->schema.name.start))
        slot = (slot + 1) % NAME_SLOTS;
    if (!dump->names[slot])
        dump->names[slot] = class;
    return dump->names[slot];
}

/* Returns false when out of memory. */
static bool add_class(struct lap_dump *dump, uint32_t id, struct lap_schema schema)
{
    struct lap_class *class = LAP_SCRATCH_NEW(&dump->scratch, struct lap_class, 1);
    struct lap_class **listed = class && make_names_unique(dump, &schema)
                                    ? LAP_LIST_ADD(&dump->scratch, &dump->used)
                                    : NULL;

    if (!listed)
        return false;
    *listed = dump->classes[id] = class;
    class->schema = schema;
    class->id = (uint16_t)(FIRST_CLASS + dump->used.count - 1);
    class->namesake = find_namesake(dump, class);
    if (schema.kind == LAP_KIND_EXTRA_) {
        class->next_extra = class->namesake->first_extra;
        class->namesake->first_extra = class;
    }
    apply_rules(dump, class);
    class->is_plain = !class->has_rules;
    for (size_t i = 0; i < schema.count; i++) {
        class->has_refs |= lap_field_is_ref(schema.fields[i].type);
        class->is_plain &= lap_field_is_plain(schema.fields[i].type);
        class->plain_size += lap_width_(schema.fields[i].type);
    }
    return true;
}

static uint16_t plain_record_size(const struct lap_class *class)
{
    int kind = class->schema.kind;

    if (!class->is_plain || class->namesake->first_extra ||
        (kind != LAP_KIND_POINT_ && kind != LAP_KIND_BURST_))
        return 0;
    return (uint16_t)(class->plain_size + (kind == LAP_KIND_BURST_ ? 1 : 2) * sizeof(uint32_t));
}

void lap_classes_load(struct lap_dump *dump)
{
    struct lap_schema schema;

    dump->classes = LAP_SCRATCH_NEW(&dump->scratch, struct lap_class *, LAP_MAX_SCHEMAS);
    dump->names = LAP_SCRATCH_NEW(&dump->scratch, struct lap_class *, NAME_SLOTS);
    for (uint32_t id = 0; dump->classes && dump->names && id < LAP_MAX_SCHEMAS; id++)
        if (lap_schema_get(&dump->tables, id, &schema) && !add_class(dump, id, schema))
            break;
    for (size_t i = 0; i < dump->used.count; i++)
        dump->used.items[i]->plain_record = plain_record_size(dump->used.items[i]);
    check_rules(dump);
}
