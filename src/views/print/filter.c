#include "views/print/filter.h"

#include "base/macros.h"
#include "base/parse.h"
#include "base/scope.h"

#include <strings.h>

#define DAY INT64_C(86400000000000)

enum order {
    LESS = 1,
    EQUAL = 2,
    GREATER = 4,
    UNLIKE = 8, /* Different, and neither less nor greater. */
};

#define ORDER_OF(a, b) ((a) < (b) ? LESS : (a) > (b) ? GREATER : (a) == (b) ? EQUAL : UNLIKE)

int lap_filter_add_names(struct lap_filter *filter, const char *globs, struct lap_error *err)
{
    filter->globs = filter->globs ? lap_pool_format(&filter->pool, "%s,%s", filter->globs, globs)
                                  : lap_pool_string(&filter->pool, globs);
    return filter->globs ? 0 : lap_fail_memory(err);
}

int lap_filter_add_ids(lap_id_list *ids, const char *list, struct lap_error *err)
{
    struct lap_text rest = lap_text_trim(lap_text_of(list));

    do {
        uint64_t id;

        if (!lap_parse_uint(lap_text_split(&rest, ", "), &id) || id > INT32_MAX)
            return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                            "'%s' is not an id, or ids such as 41,43", list);
        if (!LAP_VEC_PUSH(ids, (int32_t)id))
            return lap_fail_memory(err);
        rest = lap_text_trim(rest);
    } while (rest.size);
    return 0;
}

static void read_value(struct lap_condition *condition)
{
    const char *text = condition->text;
    bool negative = text[0] == '-';
    uint64_t magnitude;
    char *end;

    condition->is_integer = lap_parse_uint(lap_text_of(text + negative), &magnitude);
    if (condition->is_integer)
        condition->integer = negative ? -(__int128)magnitude : magnitude;
    condition->number = strtod(text, &end);
    condition->is_number = end > text && !*end;
}

int lap_filter_add_condition(struct lap_filter *filter, const char *text, struct lap_error *err)
{
    static const struct {
        const char *sign;
        unsigned accepted;
    } operators[] = {
        {"==", EQUAL},
        {"!=", ~(unsigned)EQUAL},
        {"<=", LESS | EQUAL},
        {">=", GREATER | EQUAL},
        {"!~", ~(unsigned)EQUAL},
        {"=", EQUAL},
        {"<", LESS},
        {">", GREATER},
        {"~", EQUAL},
    };
    const char *sign = text + strcspn(text, "=!<>~");
    struct lap_text path = lap_text_trim((struct lap_text){text, (size_t)(sign - text)});
    size_t i = 0;

    while (i < LAP_COUNT(operators) &&
           strncmp(sign, operators[i].sign, strlen(operators[i].sign)) != 0)
        i++;
    if (i == LAP_COUNT(operators) || !path.size)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "'%s' is not a condition such as port=80, size>1500 or peer~'10.*'", text);

    struct lap_text value = lap_text_trim(lap_text_of(sign + strlen(operators[i].sign)));
    if (value.size >= 2 && value.start[0] == '"' && value.start[value.size - 1] == '"')
        value = (struct lap_text){value.start + 1, value.size - 2};

    struct lap_condition condition = {
        .path = lap_pool_copy(&filter->pool, path.start, path.size),
        .text = lap_pool_copy(&filter->pool, value.start, value.size),
        .accepted = operators[i].accepted,
        .is_glob = strchr(operators[i].sign, '~') != NULL,
    };
    if (!condition.path || !condition.text)
        return lap_fail_memory(err);
    read_value(&condition);
    return LAP_VEC_PUSH(&filter->conditions, condition) ? 0 : lap_fail_memory(err);
}

static enum order compare_text(const struct lap_condition *condition, const char *text, size_t size)
{
    size_t own = strlen(condition->text);

    if (condition->is_glob) {
        LAP_AUTO_FREE char *copy = calloc(size + 1, 1);

        /* A NUL in recorded input must not end the search. `?` and `*` match what stands for it. */
        for (size_t i = 0; copy && i < size; i++)
            copy[i] = text[i] ? text[i] : '\1';
        return copy && lap_glob_match(lap_text_of(condition->text), copy) ? EQUAL : UNLIKE;
    }

    int order = size ? memcmp(text, condition->text, LAP_MIN(size, own)) : 0;
    return order ? ORDER_OF(order, 0) : ORDER_OF(size, own);
}

static enum order compare_bytes(const struct lap_condition *condition, const uint8_t *bytes,
                                size_t size)
{
    LAP_AUTO_FREE char *hex = malloc(2 * size + 1);

    for (size_t i = 0; hex && i < 2 * size; i++)
        hex[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return hex ? compare_text(condition, hex, 2 * size) : UNLIKE;
}

static enum order compare_integer(const struct lap_condition *condition,
                                  const struct lap_field *field)
{
    const struct lap_field_class *class = field->class;
    __int128 value = class->type == LAP_TYPE_INT ? (__int128)field->sint : field->uint;

    if (condition->is_integer)
        return ORDER_OF(value, condition->integer);
    for (size_t i = 0; i < class->label_count; i++) {
        const char *name = class->labels[i].name;

        if (lap_label_covers(&class->labels[i], field) &&
            compare_text(condition, name, strlen(name)) == EQUAL)
            return EQUAL;
    }
    if (class->type == LAP_TYPE_BOOL)
        return strcasecmp(condition->text, value ? "true" : "false") == 0 ? EQUAL : UNLIKE;
    return condition->is_number ? ORDER_OF((double)value, condition->number) : UNLIKE;
}

/* A number means its address; other text its state, or else its memory. */
static enum order compare_reference(const struct lap_condition *condition,
                                    const struct lap_reference *reference)
{
    if (condition->is_integer && !condition->is_glob)
        return ORDER_OF((__int128)reference->address, condition->integer);
    if (strcmp(condition->text, lap_reference_state_name(reference->state)) == 0)
        return EQUAL;
    if (reference->textual) {
        size_t size;
        const uint8_t *bytes = lap_reference_contents(reference, &size);
        enum order as_text = compare_text(condition, (const char *)bytes, size);

        return as_text == EQUAL || lap_reference_text(reference, &(size_t){0})
                   ? as_text
                   : compare_bytes(condition, bytes, size);
    }
    return reference->string
               ? compare_text(condition, (const char *)reference->bytes, reference->size)
               : compare_bytes(condition, reference->bytes, reference->size);
}

static enum order compare(const struct lap_condition *condition, const struct lap_field *field)
{
    double number = field->class->bits == 32 ? (float)condition->number : condition->number;

    switch (field->class->type) {
    case LAP_TYPE_BOOL:
    case LAP_TYPE_UINT:
    case LAP_TYPE_INT:
    case LAP_TYPE_ADDRESS:
        return compare_integer(condition, field);
    case LAP_TYPE_FLOAT:
        return condition->is_number ? ORDER_OF(field->real, number) : UNLIKE;
    case LAP_TYPE_STRING:
        return compare_text(condition, field->text, field->count);
    case LAP_TYPE_BYTES:
        return compare_bytes(condition, field->bytes, field->count);
    case LAP_TYPE_REFERENCE:
        return compare_reference(condition, field->reference);
    default:
        return UNLIKE;
    }
}

/* What the event model took out of the context can be asked for as if it were still there. */
static const struct lap_field *identity_field(const struct lap_event *event, const char *name,
                                              struct lap_field *field)
{
    static const struct lap_field_class number = {.type = LAP_TYPE_INT};
    static const struct lap_field_class text = {.type = LAP_TYPE_STRING};

    if (strcmp(name, "comm") == 0 && event->comm)
        *field =
            (struct lap_field){&text, .text = event->comm, .count = (uint32_t)strlen(event->comm)};
    else if (strcmp(name, "cpu") == 0 && event->cpu != LAP_UNKNOWN)
        *field = (struct lap_field){&number, .sint = event->cpu};
    else
        return NULL;
    return field;
}

static bool meets(struct lap_condition *condition, const struct lap_event *event)
{
    const struct lap_field *field = lap_event_field(event, condition->path);
    struct lap_field made;

    if (!field && !(field = identity_field(event, condition->path, &made)))
        return false;
    condition->field_seen = true;
    return compare(condition, field) & condition->accepted;
}

static bool is_listed(const lap_id_list *ids, int32_t id)
{
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return ids->count == 0;
}

static bool has_wanted_name(struct lap_filter *filter, const struct lap_event_class *class)
{
    static bool verdicts[] = {false, true};
    bool *verdict = lap_map_get(&filter->verdicts, (uintptr_t) class);

    if (!verdict) {
        verdict = &verdicts[lap_globs_select(lap_text_of(filter->globs), class->name)];
        lap_map_put(&filter->verdicts, (uintptr_t) class, verdict);
    }
    return *verdict;
}

/* UNLIKE if the event has no such time. */
static enum order compare_time(const struct lap_filter *filter, const struct lap_moment *moment,
                               const struct lap_event *event)
{
    __int128 ordered = lap_event_order(event), target = moment->ns;
    int64_t wall_ns;

    if (!event->has_time)
        return UNLIKE;
    if (moment->kind == LAP_MOMENT_TRACE_CLOCK)
        return ORDER_OF(event->time_ns, moment->ns);
    if (moment->kind == LAP_MOMENT_AFTER_FIRST)
        return ORDER_OF(ordered, filter->first_ns + target);
    if (moment->kind == LAP_MOMENT_BEFORE_LAST)
        return ORDER_OF(ordered, filter->last_ns - target);
    if (moment->kind == LAP_MOMENT_TIME_OF_DAY) {
        __int128 earliest = (__int128)filter->first_ns - DAY / 2;

        target = earliest + ((target - earliest) % DAY + DAY) % DAY;
    }
    return lap_wall_time_of(event, &wall_ns) ? ORDER_OF(wall_ns, target) : UNLIKE;
}

static bool is_in_time(struct lap_filter *filter, const struct lap_event *event)
{
    if (!filter->has_first && event->has_time) {
        filter->first_ns = lap_event_order(event);
        filter->has_first = true;
    }
    return (!filter->since.kind ||
            compare_time(filter, &filter->since, event) & (EQUAL | GREATER)) &&
           (!filter->until.kind || compare_time(filter, &filter->until, event) & (EQUAL | LESS));
}

bool lap_filter_passes(struct lap_filter *filter, const struct lap_event *event)
{
    if (!is_in_time(filter, event))
        return false;
    if (event->class->inferred)
        return true;
    if (!is_listed(&filter->pids, event->pid) || !is_listed(&filter->tids, event->tid) ||
        (filter->globs && !has_wanted_name(filter, event->class)))
        return false;
    LAP_VEC_FOR (condition, &filter->conditions)
        if (!meets(condition, event))
            return false;
    return true;
}

bool lap_filter_is_empty(const struct lap_filter *filter)
{
    return !filter->globs && !filter->pids.count && !filter->tids.count &&
           !filter->conditions.count && !filter->since.kind && !filter->until.kind;
}

void lap_filter_forget_classes(struct lap_filter *filter)
{
    lap_map_free(&filter->verdicts);
}

void lap_filter_free(struct lap_filter *filter)
{
    LAP_VEC_FREE(&filter->pids);
    LAP_VEC_FREE(&filter->tids);
    LAP_VEC_FREE(&filter->conditions);
    lap_map_free(&filter->verdicts);
    lap_pool_free(&filter->pool);
}
