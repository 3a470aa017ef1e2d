/* Connects hooks to their handlers. */
#include "base/macros.h"
#include "probe/agent/applied.h"
#include "probe/agent/native.h"
#include "record/hooks.h"

#include <dlfcn.h>
#include <errno.h>

enum {
    MOST_HANDLERS = 64
};

_Static_assert(sizeof(struct lap_hook) <= LAP_PLAN_HOOK_ROOM, "the plan's room");
_Static_assert(offsetof(struct lap_hook, return_address) == 8 &&
                   offsetof(struct lap_hook, hit) == 16,
               "the stubs' offsets");

extern const struct lap_hook_handler lap_probe_handler __attribute__((weak, visibility("hidden")));

struct call {
    void (*function)(void *argument);
    void *argument;
};

static void call_keeping_errno(void *argument)
{
    const struct call *call = argument;
    int saved = errno;

    call->function(call->argument);
    errno = saved;
}

void lap_hook_shelter(void (*function)(void *argument), void *argument)
{
    /* It is restored and not counted down, since longjmp() clears it. */
    int before = lap_inside_++;

    lap_native_keep_vectors(call_keeping_errno, &(struct call){function, argument});
    lap_inside_ = before;
}

struct hit {
    struct lap_hook *hook;
    const struct lap_hook_registers *registers;
};

static void run_handler(void *argument)
{
    const struct hit *hit = argument;

    hit->hook->handler->hit(hit->hook, hit->registers);
}

static void hit_sheltered(struct lap_hook *hook, const struct lap_hook_registers *registers)
{
    lap_hook_shelter(run_handler, &(struct hit){hook, registers});
}

/* dlsym() is not async-signal-safe, so a name is looked up only once. */
const struct lap_hook_handler *lap_hook_handler_named(const char *name)
{
    static struct {
        char name[64];
        const struct lap_hook_handler *handler;
    } known[MOST_HANDLERS] = {
        {LAP_CALL_HANDLER, &lap_call_handler},
        {LAP_LOADER_HANDLER, &lap_loader_handler},
        {"lap_probe_handler", &lap_probe_handler},
    };
    size_t i = 0;

    for (; i < LAP_COUNT(known) && known[i].name[0]; i++)
        if (strcmp(known[i].name, name) == 0)
            return known[i].handler;

    const struct lap_hook_handler *handler = dlsym(RTLD_DEFAULT, name);
    if (handler && i < LAP_COUNT(known) && strlen(name) < sizeof known->name) {
        memcpy(known[i].name, name, strlen(name));
        known[i].handler = handler;
    }
    return handler;
}

void lap_hook_connect(struct lap_hook *hook)
{
    const struct lap_hook_handler *handler = hook->handler;

    hook->hit = handler->bare ? handler->hit : hit_sheltered;
    if (hook->planned->kind == LAP_PLAN_WRAP)
        hook->stub = handler->wrapper;
    else
        hook->stub = lap_native_hook_stub;
    if (handler == &lap_call_handler)
        lap_call_connect(hook);
}
