/* The exported functions, each of which passes its call to the process's one recorder. */
#include "record/api.h"
#include "arena/digest.h"
#include "record/copies.h"

#include <errno.h>

/* Never idle and never written: it sends a thread's first event to lap_emit_(). */
static struct lap_writer_ no_writer;

uint32_t lap_unregistered_;
LAP_THREAD_LOCAL struct lap_writer_ *lap_thread_ = &no_writer;

int lap_start(const struct lap_config *config)
{
    return lap_owner()->start(config);
}

int lap_snapshot(const char *reason)
{
    return lap_owner()->snapshot(reason);
}

int lap_crash(int signal_number, const void *info, const void *context)
{
    return lap_owner()->crash(signal_number, info, context);
}

void lap_heartbeat(void)
{
    lap_owner()->heartbeat();
}

int lap_secret(const void *start, size_t size)
{
    return lap_owner()->secret(start, size);
}

int lap_annotate(const char *key, const char *value)
{
    return LAP_OWNER_HAS(annotate) ? lap_owner()->annotate(key, value) : -ENOSYS;
}

uint32_t lap_checksum_(const void *data, size_t size)
{
    return data ? lap_digest(data, size) : 0;
}

uint32_t lap_register_(struct lap_site_ *site)
{
    return lap_owner()->register_site(site);
}

struct lap_arena *lap_arena_(void)
{
    return lap_owner()->arena();
}

void *lap_annex_(void)
{
    return LAP_OWNER_HAS(annex) ? lap_owner()->annex() : NULL;
}

uint32_t lap_add_schema_(const struct lap_schema *schema)
{
    return LAP_OWNER_HAS(add_schema) ? lap_owner()->add_schema(schema) : 0;
}

/* A copy of the first release has no hooks. Ours, whose recorder never starts, then stand aside. */
const struct lap_hooks *lap_hooks_(void)
{
    const struct lap_copy *owner = lap_owner();

    return owner->size > offsetof(struct lap_copy, hooks) ? owner->hooks : &lap_own_hooks;
}

__attribute__((noinline)) void lap_emit_(struct lap_site_ *site, struct lap_value_ *values,
                                         uintptr_t frame)
{
    const struct lap_unwind_start caller = LAP_UNWIND_CALLER();
    struct lap_writer_ *writer = lap_owner()->emit(site, values, frame, &caller);

    if (writer)
        lap_thread_ = writer;
}

__attribute__((noinline)) ptrdiff_t lap_backtrace_(unsigned char *at, ptrdiff_t room)
{
    const struct lap_unwind_start caller = LAP_UNWIND_CALLER();

    return lap_owner()->backtrace(&caller, at, room);
}
