/* The exported functions, each of which passes its call to the process's one recorder. */
#include "record/api.h"
#include "arch/entry.h"
#include "arena/digest.h"
#include "record/copies.h"

#include <errno.h>

uint32_t lap_unregistered_;
struct lap_writer_ lap_no_writer_;
/* Link-time optimisation does not see the uses that are in assembly. */
__attribute__((used)) LAP_THREAD_LOCAL struct lap_writer_ *lap_thread_writer_ = &lap_no_writer_;
LAP_THREAD_LOCAL void *lap_thread_ = &lap_no_writer_;

int lap_start(const struct lap_config *config)
{
    return lap_owner()->start(config);
}

int lap_snapshot(const char *reason)
{
    return lap_owner()->snapshot(reason);
}

int lap_panic_(const char *message)
{
    return (LAP_OWNER_HAS(panic) ? lap_owner()->panic : lap_owner()->snapshot)(message);
}

int lap_crash(int signal_number, const void *info, const void *context)
{
    return lap_owner()->crash(signal_number, info, context);
}

int lap_prepare_thread(void)
{
    struct lap_writer_ *writer = NULL;
    int status = LAP_OWNER_HAS(prepare_thread) ? lap_owner()->prepare_thread(&writer) : -ENOTSUP;

    if (writer)
        lap_thread_writer_ = writer;
    return status;
}

void lap_heartbeat(void)
{
    lap_owner()->heartbeat();
}

void lap_idle(void)
{
    if (LAP_OWNER_HAS(idle))
        lap_owner()->idle();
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

/* The recorder is of the first release, and its writer suits only the code of that time. */
static void emit_to_first_release(const struct lap_emission *emission)
{
    const struct lap_site_field_ *fields = emission->site->fields;

    for (size_t i = 0; emission->values && fields && fields[i].type; i++)
        emission->values[i].size = 0;

    void *writer =
        lap_owner()->emit(emission->site, emission->values, emission->frame, emission->caller);
    if (writer)
        lap_thread_ = writer;
}

static inline struct lap_writer_ *emit(const struct lap_emission *emission)
{
    if (LAP_OWNER_HAS(emit_with)) {
        struct lap_writer_ *writer = lap_owner()->emit_with(emission);

        if (writer && emission->lane == LAP_LANE_MAIN)
            lap_thread_writer_ = writer;
        return writer;
    }
    if (emission->site && !emission->packed)
        emit_to_first_release(emission);
    return NULL;
}

struct lap_writer_ *lap_emit_with_(const struct lap_emission *emission)
{
    return emit(emission);
}

int lap_write_packed_(const struct lap_site_ *site, uint32_t word, const void *fields, size_t size)
{
    struct lap_draft_ draft;

    if (!lap_open_(&draft, lap_thread_writer_, site, word, LAP_KIND_POINT_, size))
        return 0;
    memcpy(draft.fields, fields, size);
    lap_commit_(&draft);
    return 1;
}

__attribute__((used)) void lap_emit_for_caller(struct lap_site_ *site, struct lap_value_ *values,
                                               uintptr_t frame, const uint64_t *registers);
LAP_SAVING_FUNCTION(lap_emit_, lap_emit_for_caller);

void lap_emit_for_caller(struct lap_site_ *site, struct lap_value_ *values, uintptr_t frame,
                         const uint64_t *registers)
{
    const struct lap_unwind_start caller = {registers[LAP_DWARF_RETURN], registers[LAP_DWARF_SP],
                                            registers[LAP_DWARF_FP]};
    lap_appender *append = LAP_OWNER_HAS(appender) ? *lap_owner()->appender : NULL;

    emit(&(struct lap_emission){site, values, .frame = frame, .caller = &caller});
    if (append)
        append(site, registers, caller.pc);
}

void lap_append_to_(const char *name, lap_appender *append)
{
    if (LAP_OWNER_HAS(appender))
        *lap_owner()->appender = append;
    lap_owner()->watch(name);
}

__attribute__((noinline)) void lap_emit_packed_(struct lap_site_ *site, const void *fields,
                                                size_t size, uintptr_t frame)
{
    const struct lap_unwind_start caller = LAP_UNWIND_CALLER();

    emit(&(struct lap_emission){site, NULL, fields, size, frame, &caller});
}

void lap_tick_(uintptr_t frame)
{
    emit(&(struct lap_emission){.frame = frame});
}

__attribute__((noinline)) ptrdiff_t lap_backtrace_(unsigned char *at, ptrdiff_t room)
{
    const struct lap_unwind_start caller = LAP_UNWIND_CALLER();

    return lap_owner()->backtrace(&caller, at, room);
}
