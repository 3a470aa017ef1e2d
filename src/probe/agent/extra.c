#include "probe/agent/extra.h"

#include "record/api.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum {
    SLOTS = 1 << 14
};

/*
 * A hash table by call site, which threads read while it changes. A slot keeps its site for ever.
 * Its hook is followed only for that site's own event, so the module is then still loaded.
 */
static struct slot {
    _Atomic uintptr_t site;
    struct lap_hook *_Atomic hook;
    struct lap_probe_site *extra;
} * slots;
static size_t used;

#define SLOTS_FROM(slot, address)                                                                  \
    for (struct slot * (slot) = &slots[(address) / 8 % SLOTS];;                                    \
         (slot) = (slot) + 1 == slots + SLOTS ? slots : (slot) + 1)

static uintptr_t site_of(const struct lap_hook *hook)
{
    return hook->bias + ((const struct lap_program *)hook->data)->anchor;
}

/* Runs the site's programs for one address. Returns any other address that it has some for. */
static uintptr_t run(uintptr_t site, uintptr_t pc, const uint64_t *registers, bool is_blind)
{
    uintptr_t other = 0;
    bool found = false;

    SLOTS_FROM (slot, site) {
        struct lap_hook *hook = slot->site == site ? slot->hook : NULL;

        if (!slot->site)
            return found ? 0 : other;
        if (hook && hook->pc == pc) {
            struct lap_hit hit = {hook->data, (const struct lap_hook_registers *)registers,
                                  hook->bias, .is_blind = is_blind};

            lap_probe_record(slot->extra, &hit, pc);
            found = true;
        } else if (hook) {
            other = hook->pc;
        }
    }
}

/* A compiler may merge the calls of two tracepoints, and then one has no line to be found by. */
static void append(const struct lap_site_ *site, const uint64_t *registers, uintptr_t pc)
{
    uintptr_t other = run((uintptr_t)site, pc, registers, false);

    if (other)
        run((uintptr_t)site, other, registers, true);
}

bool lap_extra_attach(struct lap_hook *hook, struct lap_probe_site *site)
{
    if (!slots) {
        void *memory = mmap(NULL, SLOTS * sizeof *slots, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (memory == MAP_FAILED)
            return false;
        slots = memory;
    }
    SLOTS_FROM (slot, site_of(hook)) {
        if (slot->site && (slot->site != site_of(hook) || slot->hook))
            continue;
        if (!slot->site && used == SLOTS - 1)
            return false;
        used += !slot->site;
        slot->extra = site;
        slot->hook = hook;
        slot->site = site_of(hook);
        lap_append_to_(site->site.name, append);
        return true;
    }
}

void lap_extra_detach(struct lap_hook *hook)
{
    SLOTS_FROM (slot, site_of(hook)) {
        if (slot->hook == hook)
            slot->hook = NULL;
        if (!slot->site)
            return;
    }
}
