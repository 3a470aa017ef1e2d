/* Writes patches into a module's code, and takes them out. */
#include "probe/agent/applied.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum {
    /* A processor fetches an aligned block of this size at once, and so sees a store whole. */
    FETCH_BLOCK = 16
};

/* As it was when code was last patched. A filter that came later might kill for mprotect(). */
static int seccomp_mode;

/* Other threads may be running this code, so it stays executable. */
static int set_writable(const struct lap_applied *applied, bool writable)
{
    const struct lap_plan_header *plan = applied->plan;
    const uintptr_t page = getauxval(AT_PAGESZ);
    size_t count;
    const struct lap_plan_segment *segments =
        LAP_PLAN_PART(plan, LAP_PLAN_SEGMENTS, struct lap_plan_segment, count);

    for (size_t i = 0; i < count; i++) {
        uintptr_t start = applied->bias + segments[i].address;

        if (mprotect((void *)(start & -page), start % page + segments[i].size,
                     PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0)) < 0)
            return -errno;
    }
    return 0;
}

static const struct lap_plan_patch *patches_of(const struct lap_applied *applied, size_t *count)
{
    const struct lap_plan_header *plan = applied->plan;

    return LAP_PLAN_PART(plan, LAP_PLAN_PATCHES, struct lap_plan_patch, *count);
}

static uint8_t *place_of(const struct lap_applied *applied, const struct lap_plan_patch *patch)
{
    return (uint8_t *)(applied->bias + patch->address);
}

bool lap_text_is_original(const struct lap_applied *applied)
{
    size_t count;
    const struct lap_plan_patch *patches = patches_of(applied, &count);

    for (size_t i = 0; i < count; i++)
        if (memcmp(place_of(applied, &patches[i]), patches[i].original, patches[i].size) != 0)
            return false;
    return true;
}

/*
 * This may be patching libc, where a jump may lead to a patch that is not there yet, or over one
 * that is. So until all are written it calls nothing but what is inlined.
 */
static void write_patch(const struct lap_applied *applied, const struct lap_plan_patch *patch,
                        bool patched)
{
    volatile uint8_t *place = place_of(applied, patch);
    uint8_t bytes[16] = {0};

    __builtin_memcpy(bytes, patched ? patch->bytes : patch->original, sizeof patch->bytes);
    if (patched)
        lap_link(patch->link, bytes + patch->link_at, (uintptr_t)place + patch->link_at,
                 (uintptr_t)applied->mapping + patch->offset);
    for (size_t i = 0; i < patch->size; i++)
        place[i] = bytes[i];
}

int lap_text_write(const struct lap_applied *applied, bool patched)
{
    size_t count;
    const struct lap_plan_patch *patches = patches_of(applied, &count);
    int status = count ? set_writable(applied, true) : 0;

    if (!count)
        return 0;
    seccomp_mode = prctl(PR_GET_SECCOMP);
    for (size_t i = 0; i < count && status == 0; i++)
        write_patch(applied, &patches[i], patched);
    for (size_t i = 0; i < count && status == 0; i++) {
        char *place = (char *)place_of(applied, &patches[i]);

        __builtin___clear_cache(place, place + patches[i].size);
    }
    set_writable(applied, false);
    return status;
}

static bool can_remove(const struct lap_applied *applied, const struct lap_plan_patch *patch,
                       const void *state)
{
    return applied->mapping + patch->owner == state &&
           (uintptr_t)place_of(applied, patch) % FETCH_BLOCK + patch->size <= FETCH_BLOCK;
}

/* By one store of eight bytes that lie in the same block. */
static void remove_at_once(const struct lap_applied *applied, const struct lap_plan_patch *patch)
{
    typedef uint64_t __attribute__((aligned(1), may_alias)) unaligned;
    char *place = (char *)place_of(applied, patch);
    size_t in_block = (uintptr_t)place % FETCH_BLOCK;
    size_t before = in_block % 8 + patch->size <= 8 ? in_block % 8 : 0;
    volatile unaligned *word = (volatile unaligned *)(place - before);
    uint64_t bytes = *word;

    memcpy((char *)&bytes + before, patch->original, patch->size);
    *word = bytes;
    __builtin___clear_cache(place, place + patch->size);
}

static void remove_own(const struct lap_applied *applied, const void *state)
{
    size_t count;
    const struct lap_plan_patch *patches = patches_of(applied, &count);

    if (set_writable(applied, true) == 0)
        for (size_t i = 0; i < count; i++)
            if (can_remove(applied, &patches[i], state))
                remove_at_once(applied, &patches[i]);
    set_writable(applied, false);
}

void lap_text_remove_own(const void *state)
{
    if (!lap_agent_try_lock())
        return;
    LAP_APPLIED_FOR(applied)
    if (applied->is_active &&
        (uintptr_t)state - (uintptr_t)applied->mapping < applied->plan->mapping_size &&
        prctl(PR_GET_SECCOMP) == seccomp_mode)
        remove_own(applied, state);
    lap_agent_unlock();
}
