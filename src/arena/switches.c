#include "arena/switches.h"

#include "arena/schema.h"
#include "os/line.h"

#include <errno.h>

/*
 * Every access here is sequentially consistent. A site publishes its schema and then reads the
 * globs; a change publishes the globs and then reads the schemas. So one of them sees the other.
 */

struct lap_text lap_switches_get(const struct lap_arena *arena)
{
    const char *globs = arena->events[atomic_load(&arena->events_version) & 1];

    return (struct lap_text){globs, strnlen(globs, LAP_MAX_RULES)};
}

uint32_t lap_switch_update(const struct lap_tables *tables, uint32_t id, const char *name)
{
    const struct lap_arena *arena = tables->arena;
    _Atomic uint32_t *stored = LAP_TABLE_ITEM(tables, LAP_TABLE_WORDS, _Atomic uint32_t, id);
    _Atomic uint32_t *index = LAP_TABLE_ITEM(tables, LAP_TABLE_INDEX, _Atomic uint32_t, id);
    uint32_t version, word, entry;

    if (!stored || !index)
        return 0;
    do {
        version = atomic_load(&arena->events_version);
        entry = atomic_load(index);
        word = atomic_load(stored);
        if (!lap_globs_select(lap_switches_get(arena), name))
            word = 0;
        else
            word = id << 16 | ((word ? word : version << 2) & 0xfffc) | LAP_WORD_ON |
                   (entry & LAP_INDEX_OUT_OF_LINE ? 0 : LAP_WORD_INLINE_);
        atomic_store(stored, word);
    } while (version != atomic_load(&arena->events_version) || entry != atomic_load(index));
    return word;
}

void lap_switch_out_of_line(const struct lap_tables *tables, uint32_t id)
{
    _Atomic uint32_t *word = LAP_TABLE_ITEM(tables, LAP_TABLE_WORDS, _Atomic uint32_t, id);
    _Atomic uint32_t *index = LAP_TABLE_ITEM(tables, LAP_TABLE_INDEX, _Atomic uint32_t, id);

    if (word && index && !(atomic_fetch_or(index, LAP_INDEX_OUT_OF_LINE) & LAP_INDEX_OUT_OF_LINE))
        atomic_fetch_and(word, ~LAP_WORD_INLINE_);
}

static char *next_globs(struct lap_arena *arena)
{
    return arena->events[(atomic_load(&arena->events_version) + 1) & 1];
}

int lap_switches_apply(const struct lap_tables *tables, struct lap_text counted)
{
    struct lap_schema schema;
    int count = 0;

    for (uint32_t id = LAP_FIRST_SCHEMA; LAP_TABLE_ITEM(tables, LAP_TABLE_INDEX, uint32_t, id);
         id++) {
        if (!lap_schema_get(tables, id, &schema))
            continue;
        lap_switch_update(tables, id, schema.name.start);
        count += schema.kind != LAP_KIND_EXTRA_ && lap_globs_select(counted, schema.name.start);
    }
    return count;
}

void lap_switches_set(struct lap_arena *arena, struct lap_text globs)
{
    lap_format(next_globs(arena), LAP_MAX_RULES, "%.*s", LAP_TEXT_ARGS(globs));
    atomic_fetch_add(&arena->events_version, 1);
}

static struct lap_text without_sign(struct lap_text glob)
{
    return glob.size && glob.start[0] == '-' ? (struct lap_text){glob.start + 1, glob.size - 1}
                                             : glob;
}

static bool lists(struct lap_text globs, struct lap_text wanted)
{
    while (globs.size) {
        struct lap_text glob = without_sign(lap_text_split(&globs, LAP_GLOB_SEPARATORS));

        if (glob.size == wanted.size && memcmp(glob.start, wanted.start, glob.size) == 0)
            return true;
    }
    return false;
}

int lap_switches_add(struct lap_arena *arena, struct lap_text globs, bool on)
{
    struct lap_text old = lap_switches_get(arena);
    char *next = next_globs(arena);
    /* A name that no glob can hold shows what happens to names that none matches. */
    size_t used = lap_format(next, LAP_MAX_RULES, "%s", lap_globs_select(old, ",") ? "*" : "-*");

    /* What is overruled goes, so that switching back and forth never fills the list. */
    while (old.size) {
        struct lap_text glob = lap_text_split(&old, LAP_GLOB_SEPARATORS);

        if (lap_text_is(without_sign(glob), "*"))
            used = lap_format(next, LAP_MAX_RULES, "%.*s", LAP_TEXT_ARGS(glob));
        else if (glob.size && !lists(globs, without_sign(glob)))
            used += lap_format(next + used, LAP_MAX_RULES - used, ",%.*s", LAP_TEXT_ARGS(glob));
    }
    for (struct lap_text rest = globs; rest.size;) {
        struct lap_text glob = lap_text_split(&rest, LAP_GLOB_SEPARATORS);
        bool negated = glob.size != without_sign(glob).size;

        if (glob.size)
            used += lap_format(next + used, LAP_MAX_RULES - used, ",%s%.*s",
                               on == negated ? "-" : "", LAP_TEXT_ARGS(without_sign(glob)));
    }
    if (used == LAP_MAX_RULES - 1)
        return -ENOSPC;
    atomic_fetch_add(&arena->events_version, 1);
    return 0;
}
