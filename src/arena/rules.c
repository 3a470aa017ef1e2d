#include "arena/rules.h"

#include <string.h>

const char *const lap_builtin_extra_names[] = {"backtrace", "cpu", "numa_node", "errno"};

static struct lap_text next_rule(enum lap_rule_set set, struct lap_text *rules)
{
    return lap_text_split(rules, set == LAP_RULES_SLOW ? ",;\n" : ";\n");
}

/* Splits at the last separator, since an event's name may hold one. False if a side is empty. */
static bool split_last(struct lap_text text, char separator, struct lap_text *left,
                       struct lap_text *right)
{
    const char *at = text.size ? memrchr(text.start, separator, text.size) : NULL;

    if (!at)
        return false;
    *left = lap_text_trim((struct lap_text){text.start, (size_t)(at - text.start)});
    *right = lap_text_trim((struct lap_text){at + 1, text.size - (size_t)(at + 1 - text.start)});
    return left->size && right->size;
}

/* The parsers return what is wrong, or NULL. */

static const char *parse_extra(struct lap_text rule, struct lap_text *glob, unsigned *extras)
{
    struct lap_text items;

    *extras = 0;
    if (!split_last(rule, ':', glob, &items))
        return "expected EVENT:WHAT, such as net.*:backtrace";
    while (items.size) {
        struct lap_text item = lap_text_split(&items, ",");
        unsigned i = 0;

        while (i < LAP_BUILTIN_EXTRAS && !lap_text_is_keyword(item, lap_builtin_extra_names[i]))
            i++;
        if (i < LAP_BUILTIN_EXTRAS)
            *extras |= 1U << i;
        else if (item.size)
            return "only backtrace, cpu, numa_node and errno can be appended, or with `lastlap run "
                   "--extra` a $variable";
    }
    return NULL;
}

static const char *parse_ref_item(struct lap_text item, struct lap_ref_rule *out)
{
    struct lap_text length;

    if (!split_last(item, '=', &out->field, &length))
        return "expected FIELD=LENGTH after the event, such as net.rx:mbuf=128";
    out->length_field = lap_text_of(NULL);
    out->length = 0;
    if (!strchr("0123456789-+.", length.start[0]))
        out->length_field = length;
    else if (!lap_parse_size(length, &out->length))
        return "the length is neither a size nor a field's name";
    return NULL;
}

static const char *parse_refs(struct lap_text rule, struct lap_text *glob, struct lap_text *items)
{
    struct lap_ref_rule parsed;

    if (!split_last(rule, ':', glob, items))
        return "expected EVENT:FIELD=LENGTH, such as net.rx:mbuf=128";
    for (struct lap_text rest = *items; rest.size;) {
        struct lap_text item = lap_text_split(&rest, ",");
        const char *fault = item.size ? parse_ref_item(item, &parsed) : NULL;

        if (fault)
            return fault;
    }
    return NULL;
}

static const char *parse_slow(struct lap_text rule, struct lap_text *glob, uint64_t *limit_ns)
{
    struct lap_text limit;

    if (!split_last(rule, '=', glob, &limit))
        return "expected SPAN=TIME, such as request=1ms";
    if (!lap_parse_duration(limit, limit_ns) || !*limit_ns)
        return "the limit is not a time such as 1ms or 2s";
    return NULL;
}

const char *lap_rules_next_fault(enum lap_rule_set set, struct lap_text *rules,
                                 struct lap_text *bad_rule)
{
    const char *fault = NULL;
    struct lap_text glob, items;
    unsigned extras;
    uint64_t limit_ns;

    while (rules->size && !fault) {
        *bad_rule = next_rule(set, rules);
        if (!bad_rule->size)
            continue;
        if (set == LAP_RULES_EXTRA)
            fault = parse_extra(*bad_rule, &glob, &extras);
        else if (set == LAP_RULES_REFS)
            fault = parse_refs(*bad_rule, &glob, &items);
        else
            fault = parse_slow(*bad_rule, &glob, &limit_ns);
        if (!fault && memchr(glob.start, ':', glob.size) && memchr(glob.start, ',', glob.size))
            fault = "rules are separated by ';'";
    }
    return fault;
}

unsigned lap_rules_extras(struct lap_text rules, const char *event)
{
    unsigned all = 0, extras;
    struct lap_text glob;

    while (rules.size)
        if (!parse_extra(next_rule(LAP_RULES_EXTRA, &rules), &glob, &extras) &&
            lap_globs_select(glob, event))
            all |= extras;
    return all;
}

uint64_t lap_rules_slow(struct lap_text rules, const char *span)
{
    uint64_t found = 0, limit_ns;
    struct lap_text glob;

    while (rules.size)
        if (!parse_slow(next_rule(LAP_RULES_SLOW, &rules), &glob, &limit_ns) &&
            lap_glob_match(glob, span))
            found = limit_ns;
    return found;
}

bool lap_ref_rules_next(struct lap_ref_rules *iterator, struct lap_ref_rule *out)
{
    while (iterator->items.size || iterator->rules.size) {
        if (iterator->items.size) {
            out->glob = iterator->glob;
            if (!parse_ref_item(lap_text_split(&iterator->items, ","), out))
                return true;
        } else if (parse_refs(next_rule(LAP_RULES_REFS, &iterator->rules), &iterator->glob,
                              &iterator->items)) {
            iterator->items.size = 0;
        }
    }
    return false;
}
