/*
 * The defaults, then the program's lap_config, then the environment. A bad value changes nothing.
 */
#include "arena/clock.h"
#include "arena/folders.h"
#include "arena/rules.h"
#include "base/macros.h"
#include "dump/junction.h"
#include "os/line.h"
#include "record/recorder.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DEFAULT_RING = 1 << 20,
    MOST_DEFAULT_RARE = 4 << 20,
    DEFAULT_SLOW_INTERVAL_S = 10,
    LARGEST_CONFIG = 4096
};

#define KNOWN_FLAGS                                                                                \
    (LAP_NO_HANDLER | LAP_FRAME_POINTERS | LAP_MEMORY_ALWAYS | LAP_NO_ENVIRONMENT | LAP_NO_SYNC |  \
     LAP_START_DEFERRED)

static const char *from_environment(const struct lap_settings *settings, const char *name)
{
    const char *value = settings->flags & LAP_NO_ENVIRONMENT ? NULL : secure_getenv(name);

    return lap_text_trim(lap_text_of(value)).size ? value : NULL;
}

struct number {
    const char *variable, *member;
    uint64_t least, most;
    bool (*parse)(struct lap_text text, uint64_t *out);
    const char *expected;
};

static void read_number(const struct lap_settings *settings, const struct number *number,
                        uint64_t configured, uint64_t *out)
{
    const char *text = from_environment(settings, number->variable);
    uint64_t value;

    if (configured && (configured < number->least || configured > number->most))
        lap_say("lap_config.%s: %lu is not %s; ignored", number->member, configured,
                number->expected);
    else if (configured)
        *out = configured;
    if (!text)
        return;
    if (number->parse(lap_text_of(text), &value) && value >= number->least && value <= number->most)
        *out = value;
    else
        lap_say("%s: '%s' is not %s; ignored", number->variable, text, number->expected);
}

static void read_numbers(const struct lap_config *config, struct lap_settings *out)
{
    static const struct number
        ring = {"LASTLAP_RING", "ring",         LAP_MIN_RING,
                LAP_MAX_RING,   lap_parse_size, "a size from 32K to 1G"},
        rare = {"LASTLAP_RARE", "", 0, LAP_MAX_RARE, lap_parse_size, "a size of at most 16M"},
        budget = {"LASTLAP_REF_BUDGET", "ref_budget",   0,
                  LAP_MAX_REF_BUDGET,   lap_parse_size, "a size of at most 2G"},
        quota = {"LASTLAP_QUOTA", "quota", 1, UINT64_MAX, lap_parse_size, "a size such as 512M"},
        interval = {"LASTLAP_SLOW_INTERVAL", "slow_interval_ns",  0, INT64_MAX,
                    lap_parse_duration,      "a time such as 10s"};

    out->ring = DEFAULT_RING;
    out->ref_budget = LAP_DEFAULT_REF_BUDGET;
    out->quota = LAP_DEFAULT_QUOTA;
    out->slow_interval_ns = DEFAULT_SLOW_INTERVAL_S * LAP_NS_PER_S;
    read_number(out, &ring, config->ring, &out->ring);
    read_number(out, &budget, config->ref_budget, &out->ref_budget);
    read_number(out, &quota, config->quota, &out->quota);
    read_number(out, &interval, config->slow_interval_ns, &out->slow_interval_ns);
    out->ring = LAP_ROUND_UP(out->ring, LAP_PACKET_SIZE);
    out->rare = LAP_MIN(out->ring / 2, MOST_DEFAULT_RARE);
    read_number(out, &rare, 0, &out->rare);
    out->rare = out->rare ? LAP_MAX(LAP_ROUND_UP(out->rare, LAP_PACKET_SIZE), LAP_MIN_RARE) : 0;
}

/* Returns the name under which the value was given, for messages. */
static const char *read_text(const struct lap_settings *settings, const char *variable,
                             const char *configured, char *out, size_t size)
{
    const char *value = from_environment(settings, variable);
    const char *name = value ? variable : "lap_config";

    value = value ? value : configured;
    if (value && strlen(value) >= size)
        lap_say("%s: longer than %lu bytes; ignored", name, size - 1);
    else if (value && *value)
        lap_format(out, size, "%s", value);
    return name;
}

/* Made absolute, since a daemon changes its directory. */
static void read_folder(const struct lap_settings *settings, const char *variable,
                        const char *configured, char out[LAP_MAX_PATH])
{
    char given[LAP_MAX_PATH] = "", current[LAP_MAX_PATH];
    const char *name = read_text(settings, variable, configured, given, sizeof given);

    if (given[0] == '/')
        lap_format(out, LAP_MAX_PATH, "%s", given);
    else if (given[0] && getcwd(current, sizeof current) &&
             strlen(current) + strlen(given) + 1 < LAP_MAX_PATH)
        lap_format(out, LAP_MAX_PATH, "%s/%s", current, given);
    else if (given[0])
        lap_say("%s: cannot make '%s' an absolute path; ignored", name, given);
}

static void read_rules(const struct lap_settings *settings, const char *variable,
                       enum lap_rule_set set, const char *configured, char out[LAP_MAX_RULES])
{
    const char *name = read_text(settings, variable, configured, out, LAP_MAX_RULES);
    struct lap_text rest = lap_text_of(out), rule;

    for (const char *fault; (fault = lap_rules_next_fault(set, &rest, &rule));)
        lap_say("%s: rule '%.*s' is ignored: %s", name, LAP_TEXT_ARGS(rule), fault);
}

static void read_clock(struct lap_settings *out)
{
    const char *value = from_environment(out, "LASTLAP_CLOCK");
    struct lap_text choice = lap_text_trim(lap_text_of(value));

    out->use_clock = lap_text_is_keyword(choice, "monotonic");
    if (value && !out->use_clock && !lap_text_is_keyword(choice, "auto"))
        lap_say("LASTLAP_CLOCK: '%s' is neither auto nor monotonic; ignored", value);
}

/* Reads a variable that is 0 or 1. */
static bool read_switch(const struct lap_settings *settings, const char *variable, bool otherwise)
{
    const char *value = from_environment(settings, variable);
    struct lap_text choice = lap_text_trim(lap_text_of(value));

    if (lap_text_is(choice, "0") || lap_text_is(choice, "1"))
        return lap_text_is(choice, "1");
    if (value)
        lap_say("%s: '%s' is neither 0 nor 1; ignored", variable, value);
    return otherwise;
}

static void read_switches(struct lap_settings *out)
{
    bool syncs = read_switch(out, "LASTLAP_SYNC", !(out->flags & LAP_NO_SYNC));
    bool always = read_switch(out, "LASTLAP_MEMORY_ALWAYS", out->flags & LAP_MEMORY_ALWAYS);

    out->flags &= ~(uint64_t)(LAP_NO_SYNC | LAP_MEMORY_ALWAYS);
    out->flags |= (syncs ? 0 : LAP_NO_SYNC) | (always ? LAP_MEMORY_ALWAYS : 0);
    /* A 1 does not undo LAP_NO_HANDLER: such a program relies on its own handler. */
    if (!read_switch(out, "LASTLAP_HANDLER", true))
        out->flags |= LAP_NO_HANDLER;
    out->dumps_failure = read_switch(out, "LASTLAP_DUMP_ON_FAILURE", false);
}

/* A program built against a later release may pass more, as long as it uses none of it. */
static int copy_config(const struct lap_config *given, struct lap_config *out)
{
    *out = (struct lap_config){0};
    if (!given)
        return 0;
    if (given->size < sizeof given->size || given->size > LARGEST_CONFIG)
        return -EINVAL;
    for (size_t i = sizeof *out; i < given->size; i++)
        if (((const char *)given)[i])
            return -E2BIG;
    memcpy(out, given, LAP_MIN(given->size, sizeof *out));
    return out->flags & ~KNOWN_FLAGS ? -EINVAL : 0;
}

int lap_settings_read(const struct lap_config *given, struct lap_settings *out)
{
    struct lap_config config;
    int status = copy_config(given, &config);

    if (status < 0)
        return status;
    memset(out, 0, sizeof *out);
    out->flags = config.flags;
    read_switches(out);
    if (from_environment(out, "LASTLAP_SUPERVISOR_DRAINS"))
        out->flags |= LAP_IS_DRAINED;
    read_numbers(&config, out);
    lap_default_dump_dir(out->dir);
    read_folder(out, "LASTLAP_DIR", config.dir, out->dir);
    read_folder(out, "LASTLAP_ARENA_DIR", config.arena_dir, out->arena_dir);
    read_text(out, "LASTLAP_EVENTS", config.events, out->events, sizeof out->events);
    read_rules(out, "LASTLAP_EXTRA", LAP_RULES_EXTRA, config.extra, out->extra);
    read_rules(out, "LASTLAP_REFS", LAP_RULES_REFS, config.refs, out->refs);
    read_rules(out, "LASTLAP_SLOW", LAP_RULES_SLOW, config.slow, out->slow);
    read_clock(out);
    read_text(out, "LASTLAP_SUPERVISOR", NULL, out->supervisor, sizeof out->supervisor);
    out->together = from_environment(out, "LASTLAP_SUPERVISOR_TOGETHER") != NULL;
    out->supervisor_waits = from_environment(out, "LASTLAP_SUPERVISOR_WAIT") != NULL;
    return 0;
}
