/* The settings that people type: rules, globs, sizes and durations. */
#include "arena/rules.h"
#include "arena/switches.h"
#include "input_file.h"

#include <assert.h>

static bool is_within(struct lap_text part, struct lap_text whole)
{
    return !part.size ||
           (part.start >= whole.start && part.start + part.size <= whole.start + whole.size);
}

static void read_as_rules(struct lap_text text)
{
    struct lap_ref_rules iterator = {.rules = text};
    struct lap_ref_rule rule;
    struct lap_text bad;

    for (enum lap_rule_set set = LAP_RULES_EXTRA; set <= LAP_RULES_SLOW; set++)
        for (struct lap_text rest = text; lap_rules_next_fault(set, &rest, &bad);)
            assert(is_within(bad, text));
    while (lap_ref_rules_next(&iterator, &rule))
        assert(is_within(rule.glob, text) && is_within(rule.field, text) &&
               is_within(rule.length_field, text));
    assert(lap_rules_extras(text, "net.rx") < 1U << LAP_BUILTIN_EXTRAS);
    lap_rules_slow(text, "net.rx");
}

/* Whatever the globs were, naming an event switches it. */
static void read_as_globs(struct lap_text text)
{
    static struct lap_arena arena;
    bool on = text.size % 2;

    lap_switches_set(&arena, text);
    lap_switches_add(&arena, text, !on);
    if (lap_switches_add(&arena, lap_text_of("net.rx"), on) >= 0)
        assert(lap_globs_select(lap_switches_get(&arena), "net.rx") == on);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct lap_text text = {(const char *)data, size};
    uint64_t number;

    read_as_rules(text);
    read_as_globs(text);
    lap_parse_uint(text, &number);
    lap_parse_size(text, &number);
    lap_parse_duration(text, &number);
    return 0;
}
