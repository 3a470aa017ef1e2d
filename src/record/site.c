/* A call site's first hit: its schema goes into the arena, and the rules that name it are noted. */
#include "arena/check.h"
#include "arena/clock.h"
#include "arena/rules.h"
#include "arena/switches.h"
#include "os/line.h"
#include "record/recorder.h"

/* On, with no id: lap_emit() counts its events as lost. */
static const uint32_t refused_word = LAP_WORD_ON | 4;

uint32_t lap_name_hash(const char *name)
{
    return lap_check(name, strlen(name));
}

static void describe(const struct lap_site_ *site, struct lap_schema *schema)
{
    *schema = (struct lap_schema){
        .kind = (uint8_t)site->kind,
        .name = lap_text_of(site->name),
        .format = lap_text_of(site->format),
    };
    for (const struct lap_site_field_ *field = site->fields;
         field && field->type && schema->count < LAP_MAX_FIELDS; field++)
        schema->fields[schema->count++] = (struct lap_schema_field){
            (uint8_t)field->type, lap_text_of(field->name), lap_text_of(field->c_type)};
}

static void warn_of_duplicates(const struct lap_schema *schema)
{
    for (size_t i = 0; i < schema->count; i++)
        for (size_t k = 0; k < i; k++)
            if (lap_text_is(schema->fields[i].name, schema->fields[k].name.start)) {
                lap_say("event '%s' has two fields named '%s'; dumps number the second",
                        schema->name.start, schema->fields[k].name.start);
                return;
            }
}

uint32_t lap_site_add_schema(const struct lap_schema *schema)
{
    struct lap_session *session = lap_session();
    uint32_t id = session ? lap_schema_add(&session->tables, &lap_recorder.schemas, schema) : 0;

    if (id)
        lap_recorder.kinds[id] = schema->kind;
    return id;
}

/* Reuses *schema to describe what LASTLAP_EXTRA appends to its events. */
static uint32_t add_extra_schema(struct lap_schema *schema, unsigned extras)
{
    schema->kind = LAP_KIND_EXTRA_;
    schema->format = lap_text_of(NULL);
    schema->count = 0;
    for (unsigned i = 0; i < LAP_BUILTIN_EXTRAS; i++)
        if (extras >> i & 1)
            schema->fields[schema->count++] = (struct lap_schema_field){
                i == LAP_EXTRA_BACKTRACE ? LAP_FIELD_BACKTRACE_ : LAP_FIELD_I32_,
                lap_text_of(lap_builtin_extra_names[i]), lap_text_of(NULL)};
    return lap_site_add_schema(schema);
}

/* Returns whether the site's events need the library every time. */
static bool make_plan(struct lap_session *session, const struct lap_site_ *site,
                      struct lap_schema *schema, struct lap_plan *plan)
{
    const struct lap_settings *settings = &lap_recorder.settings;
    unsigned extras = lap_rules_extras(lap_text_of(settings->extra), site->name);

    plan->name_hash = lap_name_hash(site->name);
    if (site->kind == LAP_KIND_BEGIN_ || site->kind == LAP_KIND_END_) {
        lap_span_plan(plan, site);
        plan->slow_ns = lap_rules_slow(lap_text_of(settings->slow), site->name);
    }
    if (extras && site->kind != LAP_KIND_EXTRA_ && !plan->extras) {
        plan->extra_id = (uint16_t)add_extra_schema(schema, extras);
        /* Release, with lap_emit(): another site with this schema may be recording already. */
        __atomic_store_n(&plan->extras, plan->extra_id ? extras : 0, __ATOMIC_RELEASE);
    }
    if (lap_extra_is_watched(plan->name_hash))
        plan->watched = true;
    return plan->slow_ns || plan->extras || plan->watched ||
           session->identity.ns_per_tick == LAP_COUNTER_IS_CLOCK;
}

uint32_t lap_site_register(struct lap_site_ *site)
{
    struct lap_session *session = site->version == LAP_SITE_VERSION_ ? lap_session() : NULL;
    char argument_names[LAP_MAX_FIELDS][8];
    struct lap_schema schema;

    if (!session)
        return 0;

    LAP_CRITICAL_SECTION;
    describe(site, &schema);

    bool odd = schema.format.size && lap_format_describe(site, &schema, argument_names);
    uint32_t id = lap_site_add_schema(&schema);
    if (!id) {
        __atomic_store_n(&site->word, &refused_word, __ATOMIC_RELEASE);
        return refused_word;
    }

    struct lap_plan *plan = &lap_recorder.plans[id];
    if (!plan->name_hash && !schema.format.size)
        warn_of_duplicates(&schema);
    plan->word = LAP_TABLE_ITEM(&lap_recorder.view, LAP_TABLE_WORDS, uint32_t, id);
    lap_module_seen((uintptr_t)site);
    if (make_plan(session, site, &schema, plan) || odd)
        lap_switch_out_of_line(&session->tables, id);

    uint32_t word = lap_switch_update(&session->tables, id, site->name);
    site->library_use = id | (odd ? LAP_SITE_ODD_FORMAT : 0);
    /* Release: lap_emit() acquires it, and lap_word_() reads only through it. */
    __atomic_store_n(&site->word, plan->word, __ATOMIC_RELEASE);
    /* The first event goes to the library in any case: see extra.c. */
    return word & ~LAP_WORD_INLINE_;
}
