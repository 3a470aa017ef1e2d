/* The memory that no dump may hold: what lap_secret() named, and the environment. */
#include "base/macros.h"
#include "base/search.h"
#include "dump/state.h"

enum {
    MOST_VARIABLES = 4096,
    STRING_STEP = 512,
    LONGEST_VARIABLE = 128 << 10, /* The kernel's limit. */
};

typedef LAP_LIST(struct lap_sort_item) bounds_list;

static uint64_t end_of(struct lap_range range)
{
    return range.start + LAP_MIN(range.size, UINT64_MAX - range.start);
}

static bool add(struct lap_dump *dump, bounds_list *bounds, uint64_t start, uint64_t end)
{
    struct lap_sort_item *item = end > start ? LAP_LIST_ADD(&dump->scratch, bounds) : NULL;

    if (item)
        *item = (struct lap_sort_item){start, end};
    return item || end <= start;
}

static uint64_t string_end(struct lap_memory *memory, uint64_t start)
{
    char text[STRING_STEP];
    uint64_t length = 0;

    for (size_t step = sizeof text; step == sizeof text && length < LONGEST_VARIABLE;
         length += step)
        step = strnlen(text, lap_memory_read(memory, start + length, text, sizeof text));
    return end_of((struct lap_range){start, length});
}

/* setenv() puts variables on the heap, and servers that set their title move all of them there. */
static bool add_moved_variables(struct lap_dump *dump, bounds_list *bounds)
{
    struct lap_memory *memory = dump->request->memory;
    struct lap_range original = dump->arena->identity.environment;
    uint64_t list = 0, entries[STRING_STEP / sizeof list];

    if (memory && dump->arena->environ_address)
        lap_memory_read(memory, dump->arena->environ_address, &list, sizeof list);
    for (size_t done = 0; list && done < MOST_VARIABLES; done += LAP_COUNT(entries)) {
        size_t got = lap_memory_read(memory, list + done * sizeof list, entries, sizeof entries);

        for (size_t i = 0; i < LAP_COUNT(entries); i++) {
            if (i == got / sizeof list || !entries[i])
                return true;
            if (entries[i] - original.start >= original.size &&
                !add(dump, bounds, entries[i], string_end(memory, entries[i])))
                return false;
        }
    }
    return true;
}

bool lap_secrets_gather(struct lap_dump *dump)
{
    const struct lap_identity *identity = &dump->arena->identity;
    struct lap_range all = identity->environment, allowed = identity->arguments;
    bounds_list bounds = {0};

    if (allowed.start < all.start || end_of(allowed) > end_of(all))
        allowed = (struct lap_range){all.start, 0};

    bool whole = add(dump, &bounds, all.start, allowed.start) &&
                 add(dump, &bounds, end_of(allowed), end_of(all)) &&
                 add_moved_variables(dump, &bounds);
    for (size_t i = 0; whole && i < LAP_MAX_SECRETS; i++) {
        struct lap_range secret = dump->arena->secrets[i];

        secret.start &= ~dump->tag_bits;
        whole = add(dump, &bounds, secret.start, end_of(secret));
    }
    if (!whole || !lap_sort(&dump->scratch, bounds.items, bounds.count))
        return false;

    struct lap_range *last = NULL;
    for (size_t i = 0; i < bounds.count; i++) {
        if (!last || bounds.items[i].key > end_of(*last)) {
            last = LAP_LIST_ADD(&dump->scratch, &dump->secrets);
            if (!last)
                return false;
            last->start = bounds.items[i].key;
        }
        last->size = LAP_MAX(last->size, bounds.items[i].value - last->start);
    }
    return true;
}

const struct lap_range *lap_secret_after(const struct lap_dump *dump, uint64_t address)
{
    size_t low = LAP_PARTITION(i, dump->secrets.count, end_of(dump->secrets.items[i]) <= address);

    return low < dump->secrets.count ? &dump->secrets.items[low] : NULL;
}

bool lap_is_secret(const struct lap_dump *dump, uint64_t address, uint64_t size)
{
    const struct lap_range *secret = size ? lap_secret_after(dump, address) : NULL;

    return secret && secret->start < end_of((struct lap_range){address, size});
}
