/* lap_start() and lap_secret(). */
#include "arena/clock.h"
#include "arena/switches.h"
#include "base/macros.h"
#include "dump/proc.h"
#include "os/line.h"
#include "record/copies.h"
#include "record/crash.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

struct lap_recorder lap_recorder;

#ifdef __GLIBC__
extern void *__libc_stack_end; /* Where argc lies on the first stack. */
#else
#define __libc_stack_end getauxval(AT_RANDOM) /* Just below the strings there. */
#endif

static void extend_to_string(struct lap_range *range, const char *string)
{
    const uint64_t largest_environment = 8 << 20;
    uint64_t offset = (uintptr_t)string - range->start;

    if (string && offset < largest_environment)
        range->size = LAP_MAX(range->size, offset + strlen(string) + 1);
}

static void identify_process(struct lap_identity *identity)
{
    lap_proc_identify(LAP_PROC_SELF, identity);
    if (!identity->environment.size)
        identity->environment.start = (uintptr_t)__libc_stack_end;
    extend_to_string(&identity->environment, (const char *)getauxval(AT_EXECFN));
    for (char **entry = environ; entry && *entry; entry++)
        extend_to_string(&identity->environment, *entry);

    memcpy(identity->magic, LAP_ARENA_MAGIC, sizeof identity->magic);
    identity->version = LAP_ARENA_VERSION;
    LAP_FORMAT(identity->program, "%s", program_invocation_short_name);
    identity->ns_per_tick =
        lap_recorder.settings.use_clock ? LAP_COUNTER_IS_CLOCK : lap_counter_calibrate();
}

static void apply_settings(struct lap_identity *identity)
{
    const struct lap_settings *settings = &lap_recorder.settings;

    identity->flags = (uint32_t)settings->flags;
    identity->ref_budget = settings->ref_budget;
    identity->quota = settings->quota;
    memcpy(identity->dump_dir, settings->dir, sizeof identity->dump_dir);
    memcpy(identity->refs, settings->refs, sizeof identity->refs);
}

static int prepare(void)
{
    struct lap_recorder *recorder = &lap_recorder;

    lap_footprint_prepare();
    recorder->wiped = recorder->wiped ? recorder->wiped : lap_map_private(sizeof *recorder->wiped);
    if (!recorder->wiped)
        return -ENOMEM;
    madvise(recorder->wiped, sizeof *recorder->wiped, MADV_WIPEONFORK);
    identify_process(&recorder->identity);
    apply_settings(&recorder->identity);
    if (lap_session_prepare_first() < 0)
        return -ENOMEM;
    if (!(recorder->settings.flags & LAP_NO_ENVIRONMENT))
        lap_annotations_set_list(secure_getenv("LASTLAP_ANNOTATE"));
    lap_unwind_init(lap_module_seen);
    lap_process_prepare();
    atomic_store(&recorder->started, true);
    return 0;
}

static int reconfigure(void)
{
    apply_settings(&lap_recorder.identity);

    struct lap_session *session = lap_session();
    if (!session)
        return -ENOMEM;
    apply_settings(&session->identity);
    lap_session_publish(session);
    lap_switches_set(session->arena, lap_text_of(lap_recorder.settings.events));
    lap_switches_apply(&session->tables, lap_text_of(NULL));
    return 0;
}

static int start(const struct lap_config *config)
{
    static struct lap_settings settings;
    bool again = atomic_load(&lap_recorder.started);
    bool was_deferred = lap_recorder.settings.flags & LAP_START_DEFERRED;

    if (again && !config && !was_deferred)
        return lap_session() ? 0 : -ENOMEM;

    int status = lap_settings_read(config, &settings);
    if (status < 0 || (again && (settings.flags & LAP_START_DEFERRED)))
        return status;
    lap_recorder.settings = settings;
    status = again ? reconfigure() : prepare();
    if (status < 0)
        return status;
    if (settings.flags & LAP_NO_HANDLER)
        lap_handler_remove();
    else if (!again || was_deferred || !lap_handler_is_installed())
        lap_handler_install(!(settings.flags & LAP_START_DEFERRED));
    lap_copies_start_sites();
    return (settings.flags & LAP_START_DEFERRED) || lap_session() ? 0 : -ENOMEM;
}

int lap_recorder_start(const struct lap_config *config)
{
    /* The pid of a process that is in here, so that a forked child does not wait for its parent. */
    static _Atomic pid_t starting;
    LAP_CRITICAL_SECTION;

    for (pid_t self = getpid(); atomic_exchange(&starting, self) == self;)
        usleep(100);

    int status = start(config);
    atomic_store(&starting, 0);
    return status;
}

int lap_recorder_secret(const void *start, size_t size)
{
    struct lap_range range = {(uintptr_t)start, size};
    uint32_t count = atomic_load(&lap_recorder.secret_count);

    if (!size)
        return 0;
    for (uint32_t i = 0; i < count; i++)
        if (lap_recorder.secrets[i].start == range.start && lap_recorder.secrets[i].size >= size)
            return 0;
    do
        if (count == LAP_MAX_SECRETS)
            return -ENOSPC;
    while (!atomic_compare_exchange_weak(&lap_recorder.secret_count, &count, count + 1));
    lap_recorder.secrets[count] = range;
    /*
     * With the fence in lap_session_publish(): a session that begins now gets it from us or from
     * there.
     */
    atomic_thread_fence(memory_order_seq_cst);

    struct lap_session *session = lap_session_if_begun();
    if (session)
        session->arena->secrets[count] = range;
    return 0;
}
