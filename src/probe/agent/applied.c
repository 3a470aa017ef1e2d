#include "probe/agent/applied.h"

#include "base/macros.h"
#include "base/search.h"
#include "probe/agent/native.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_PLANS = 4096,
    GRANULE = 64 << 10,
};

static struct lap_applied entries[MOST_PLANS];
static _Atomic size_t entry_count;

/* The pid of the process that holds it, so that a forked child does not find it held for ever. */
static _Atomic pid_t lock;

bool lap_agent_try_lock(void)
{
    pid_t self = getpid();

    return atomic_exchange(&lock, self) != self;
}

void lap_agent_unlock(void)
{
    atomic_store(&lock, 0);
}

struct lap_applied *lap_applied_next(struct lap_applied *after)
{
    for (size_t i = after ? (size_t)(after - entries) + 1 : 0; i < entry_count; i++)
        if (entries[i].plan)
            return &entries[i];
    return NULL;
}

/* A plan comes from lastlap itself, so this looks for another release or a cut copy, and no more.
 */
static int check(const struct lap_plan_header *plan, size_t size, uintptr_t bias)
{
    if (size < sizeof *plan || memcmp(plan->magic, LAP_PLAN_MAGIC, sizeof plan->magic) != 0 ||
        plan->version != LAP_PLAN_VERSION || plan->size != size ||
        plan->machine != LAP_NATIVE->elf_machine)
        return -ENOEXEC;
    if (memcmp((const void *)(bias + plan->build_id_address), plan->build_id,
               plan->build_id_size) != 0)
        return -ESTALE;
    return (plan->flags & LAP_PLAN_MOVES_CALLS) && lap_native_has_shadow_stack() ? -ENOTSUP : 0;
}

static bool is_in_reach(const struct lap_applied *applied, uintptr_t start, size_t size)
{
    return LAP_MAX(start + size, applied->high) - LAP_MIN(start, applied->low) <= lap_native_reach;
}

/* The kernel takes the hint if it is free, and else gives what it likes. */
static uint8_t *try_to_map(const struct lap_applied *applied, uintptr_t hint, size_t size)
{
    uint8_t *memory =
        mmap((void *)hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        return NULL;
    if (is_in_reach(applied, (uintptr_t)memory, size))
        return memory;
    munmap(memory, size);
    return NULL;
}

/*
 * Below the module if that can be had, since a program's heap grows upwards from its end. The
 * lowest megabyte stays unmapped, so that a null pointer with an offset still faults.
 */
static uint8_t *map_in_reach(const struct lap_applied *applied, size_t size)
{
    const uintptr_t lowest = 1 << 20, step = LAP_ROUND_UP(size, GRANULE);
    uintptr_t below = applied->low & -(uintptr_t)GRANULE;
    uintptr_t above = (applied->low + lap_native_reach - step) & -(uintptr_t)GRANULE;
    uint8_t *memory = try_to_map(applied, 0, size);

    for (uintptr_t gap = step;
         !memory && below >= lowest + gap && is_in_reach(applied, below - gap, size);
         gap += LAP_ROUND_UP(LAP_MAX(step, gap / 16), GRANULE))
        memory = try_to_map(applied, below - gap, size);
    for (uintptr_t gap = 0; !memory && gap < above && above - gap >= applied->high;
         gap += LAP_ROUND_UP(LAP_MAX(step, gap / 16), GRANULE))
        memory = try_to_map(applied, above - gap, size);
    return memory;
}

uintptr_t lap_applied_redirect(const struct lap_applied *applied, uintptr_t pc)
{
    const struct lap_plan_header *plan = applied->plan;
    size_t count;
    const struct lap_plan_copy *copies =
        LAP_PLAN_PART(plan, LAP_PLAN_COPIES, struct lap_plan_copy, count);
    uint64_t address = pc - applied->bias;
    size_t index = LAP_PARTITION(i, count, copies[i].address < address);

    return index < count && copies[index].address == address
               ? (uintptr_t)applied->mapping + copies[index].offset
               : pc;
}

/* `active` may be NULL. Returns whether anything differs, and changes it only if `write` is set. */
static bool link_code(const struct lap_applied *applied, const struct lap_plan_header *plan,
                      const struct lap_applied *active, bool write)
{
    size_t count, code_size;
    const uint8_t *code = LAP_PLAN_PART(plan, LAP_PLAN_CODE, uint8_t, code_size);
    const struct lap_plan_fixup *fixups =
        LAP_PLAN_PART(plan, LAP_PLAN_FIXUPS, struct lap_plan_fixup, count);
    bool differs = false;

    (void)code_size;
    for (const struct lap_plan_fixup *fixup = fixups; fixup < fixups + count; fixup++) {
        uintptr_t target = applied->bias + fixup->address;
        uint8_t field[sizeof(uint64_t)], *place = applied->mapping + fixup->offset;
        size_t size = lap_link_size(fixup->link);

        memcpy(field, code + fixup->offset, size);
        lap_link(fixup->link, field, (uintptr_t)place,
                 active && fixup->is_jump ? lap_applied_redirect(active, target) : target);
        differs = differs || memcmp(place, field, size) != 0;
        if (write)
            memcpy(place, field, size);
    }
    return differs;
}

static int make_executable(const struct lap_applied *applied)
{
    __builtin___clear_cache((char *)applied->mapping,
                            (char *)applied->mapping + applied->code_size);
    return mprotect(applied->mapping, applied->code_size, PROT_READ | PROT_EXEC) < 0 ? -errno : 0;
}

int lap_applied_relink(const struct lap_applied *applied, const struct lap_applied *active)
{
    if (!link_code(applied, applied->plan, active, false))
        return 0;
    if (mprotect(applied->mapping, applied->code_size, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
        return -errno;
    link_code(applied, applied->plan, active, true);
    return make_executable(applied);
}

static struct lap_hook *hook_at(const struct lap_applied *applied,
                                const struct lap_plan_header *plan, size_t index)
{
    return (void *)(applied->mapping + plan->hooks_offset + index * LAP_PLAN_HOOK_ROOM);
}

static size_t hook_count(const struct lap_plan_header *plan)
{
    return plan->parts[LAP_PLAN_HOOKS].size / sizeof(struct lap_plan_hook);
}

void lap_applied_visit_hooks(void (*visit)(const struct lap_hook *hook))
{
    LAP_APPLIED_FOR(applied)
    for (size_t i = 0; applied->is_active && i < hook_count(applied->plan); i++)
        visit(hook_at(applied, applied->plan, i));
}

static int make_hooks(const struct lap_applied *applied, const struct lap_plan_header *plan)
{
    const char *data = (const char *)plan + plan->parts[LAP_PLAN_DATA].at;
    const struct lap_hook_handler *handler = NULL;
    size_t count;
    const struct lap_plan_hook *all =
        LAP_PLAN_PART(plan, LAP_PLAN_HOOKS, struct lap_plan_hook, count);

    for (size_t i = 0; i < count; i++) {
        if (!i || all[i].handler != all[i - 1].handler)
            handler = lap_hook_handler_named(data + all[i].handler);
        if (!handler)
            return -ENOENT;
        *hook_at(applied, plan, i) = (struct lap_hook){
            .return_address = applied->bias + all[i].address + 1,
            .state = applied->mapping + all[i].state,
            .pc = applied->bias + all[i].address,
            .bias = applied->bias,
            .data = data + all[i].data,
            .data_size = all[i].data_size,
            .is_tail_call = all[i].kind == LAP_PLAN_TAIL_CALL,
            .handler = handler,
            .planned = &all[i],
        };
    }
    return 0;
}

static void unmap(const struct lap_applied *applied, const struct lap_plan_header *plan)
{
    if (applied->mapping)
        munmap(applied->mapping, plan->mapping_size);
    munmap((void *)plan, plan->size);
}

static int build(struct lap_applied *applied, const struct lap_plan_header *plan)
{
    if (!plan->mapping_size)
        return 0;
    applied->mapping = map_in_reach(applied, plan->mapping_size);
    if (!applied->mapping)
        return -ENOMEM;
    memcpy(applied->mapping, (const char *)plan + plan->parts[LAP_PLAN_CODE].at,
           applied->code_size);
    link_code(applied, plan, NULL, true);

    int status = make_hooks(applied, plan);
    return status < 0 ? status : make_executable(applied);
}

int lap_applied_load(const void *plan, size_t size, uintptr_t bias, struct lap_applied **out)
{
    struct lap_applied *applied = entries;
    int status = check(plan, size, bias);

    if (status < 0)
        return status;
    LAP_APPLIED_FOR(known)
    {
        *out = known;
        if (known->bias == bias && known->plan->size == size && !memcmp(known->plan, plan, size))
            return 0;
    }
    while (applied->plan)
        if (++applied == entries + MOST_PLANS)
            return -ENOSPC;

    struct lap_plan_header *copy =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return -errno;
    memcpy(copy, plan, size);
    mprotect(copy, size, PROT_READ);
    *applied = (struct lap_applied){.bias = bias,
                                    .low = bias + copy->low,
                                    .high = bias + copy->high,
                                    .code_size = copy->parts[LAP_PLAN_CODE].size};
    lap_native_prepare();
    status = build(applied, copy);
    if (status < 0) {
        unmap(applied, copy);
        return status;
    }
    applied->plan = copy;
    entry_count = LAP_MAX(entry_count, (size_t)(applied - entries) + 1);
    *out = applied;
    return 0;
}

/* A wrapper that is not attached must still lead to the real function. */
static void disconnect(const struct lap_applied *applied, struct lap_hook *hook)
{
    hook->stub = hook->planned->kind == LAP_PLAN_WRAP
                     ? (void (*)(void))(applied->mapping + hook->planned->onward)
                     : lap_native_idle_stub;
}

static bool is_connected(const struct lap_applied *applied, const struct lap_hook *hook)
{
    struct lap_hook off = *hook;

    disconnect(applied, &off);
    return hook->stub != off.stub;
}

static void attach_all(const struct lap_applied *applied)
{
    bool is_on = false;

    for (size_t i = 0; i < hook_count(applied->plan); i++) {
        struct lap_hook *hook = hook_at(applied, applied->plan, i);

        disconnect(applied, hook);
        if (hook->planned->kind == LAP_PLAN_WRAP)
            *hook->handler->original = hook->stub;
        if (hook->planned->is_first)
            is_on = !hook->handler->attach || hook->handler->attach(hook);
        if (is_on)
            lap_hook_connect(hook);
    }
}

static void detach_all(const struct lap_applied *applied)
{
    for (size_t i = 0; i < hook_count(applied->plan); i++) {
        struct lap_hook *hook = hook_at(applied, applied->plan, i);

        if (hook->planned->is_first && hook->handler->detach && is_connected(applied, hook))
            hook->handler->detach(hook);
        disconnect(applied, hook);
    }
}

int lap_applied_activate(struct lap_applied *applied)
{
    if (!lap_text_is_original(applied))
        return -ESTALE;
    if (applied->code_size)
        lap_agent_filter_faults();
    attach_all(applied);

    int status = lap_text_write(applied, true);
    if (status < 0)
        detach_all(applied);
    applied->is_active = status == 0;
    return status;
}

int lap_applied_deactivate(struct lap_applied *applied)
{
    int status = lap_text_write(applied, false);

    if (status == 0) {
        applied->is_active = false;
        detach_all(applied);
    }
    return status;
}

void lap_applied_forget(struct lap_applied *applied)
{
    const struct lap_plan_header *plan = applied->plan;

    for (size_t i = 0; i < hook_count(plan); i++)
        hook_at(applied, plan, i)->is_unloaded = true;
    if (applied->is_active)
        detach_all(applied);
    applied->plan = NULL;
    unmap(applied, plan);
}
