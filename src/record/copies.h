/*
 * A process has one recorder, however many copies of this library it holds: say a static one in the
 * program and a shared one under a plugin. Each copy announces its entry points in an ELF note, and
 * all use those of the first in load order, which is never unloaded.
 */
#ifndef LAP_RECORD_COPIES_H
#define LAP_RECORD_COPIES_H

#include "record/hooks.h"
#include "record/recorder.h"

/* Copies of different releases meet through this: members are only ever added, at the end. */
struct lap_copy {
    size_t size;
    uint32_t *unregistered;
    _Atomic bool *started;
    int (*start)(const struct lap_config *config);
    int (*snapshot)(const char *reason);
    int (*crash)(int number, const void *info, const void *context);
    void (*heartbeat)(void);
    int (*secret)(const void *start, size_t size);
    uint32_t (*register_site)(struct lap_site_ *site);
    /* Returns a writer of the first release's layout, or NULL. */
    void *(*emit)(struct lap_site_ *site, struct lap_value_ *values, uintptr_t frame,
                  const struct lap_unwind_start *caller);
    void (*watch)(const char *name);
    struct lap_arena *(*arena)(void);
    void (*leaving)(bool leaving);
    ptrdiff_t (*backtrace)(const struct lap_unwind_start *caller, unsigned char *at,
                           ptrdiff_t room);
    void *(*annex)(void);
    uint32_t (*add_schema)(const struct lap_schema *schema);
    int (*annotate)(const char *key, const char *value);
    const struct lap_hooks *hooks;
    struct lap_writer_ *(*emit_with)(const struct lap_emission *emission);
    int (*prepare_thread)(struct lap_writer_ **out);
    int (*panic)(const char *message);
    lap_appender *_Atomic *appender;
    void (*idle)(void);
};

extern const struct lap_copy lap_this_copy, *lap_first_copy;
const struct lap_copy *lap_copies_find_first(void);

static inline const struct lap_copy *lap_owner(void)
{
    return lap_first_copy ? lap_first_copy : lap_copies_find_first();
}

/* The owner may be of an earlier release. */
#define LAP_OWNER_HAS(member) (lap_owner()->size > offsetof(struct lap_copy, member))

/* Lets the call sites of every copy register. */
void lap_copies_start_sites(void);

#endif
