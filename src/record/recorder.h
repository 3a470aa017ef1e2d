/*
 * The recorder's state, in three lifetimes:
 *
 * - struct lap_recorder: settings and call sites. Plain memory, which a forked child inherits.
 * - struct lap_session: one process's arena and rings. It is reached through a page that the kernel
 *   wipes in a child, so after any kind of fork the first event starts a new session.
 * - struct lap_writer: one ring, and the thread that has it now. Wiped in a child too.
 *
 * Apart from lap_start(), everything here is async-signal-safe and takes neither heap nor lock.
 */
#ifndef LAP_RECORD_RECORDER_H
#define LAP_RECORD_RECORDER_H

#include "arena/layout.h"
#include "arena/notice.h"
#include "arena/schema.h"
#include "dump/dump.h"
#include "record/footprint.h"
#include "record/unwind/unwind.h"
#include "record/writer.h"

#include <signal.h>
#include <sys/types.h>

#define LAP_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

struct lap_settings {
    uint64_t flags, ring, rare, ref_budget, quota, slow_interval_ns;
    char dir[LAP_MAX_PATH], arena_dir[LAP_MAX_PATH];
    char events[LAP_MAX_RULES], extra[LAP_MAX_RULES], refs[LAP_MAX_RULES], slow[LAP_MAX_RULES];
    bool use_clock; /* And not the CPU's counter. */
    char supervisor[108];
    bool supervisor_waits, together, dumps_failure;
};

/* What the slow path does for the events of one schema. */
struct lap_plan {
    const uint32_t *word;
    uint64_t slow_ns;
    uintptr_t plain_frame; /* A stack pointer at which it was recorded outside any handler. */
    uint32_t name_hash;
    uint16_t extra_id;              /* The schema of what LASTLAP_EXTRA appends, */
    uint8_t extras;                 /* and which that is. */
    uint8_t key_field, start_field; /* Of a timed span, from 1: see spans.c. */
    bool ends_by_id;
    bool seen;
    _Atomic bool watched; /* See extra.c. */
};

/* How the program's calls of libc reach the wrappers in interpose/. */
enum lap_wrappers {
    LAP_WRAPPERS_NONE,    /* They do not: it is static. */
    LAP_WRAPPERS_REBOUND, /* Those of the modules that were there at lap_start(). */
    LAP_WRAPPERS_PRELOADED,
};

struct lap_recorder {
    _Atomic bool started;
    enum lap_wrappers wrappers;
    bool is_forked;
    struct lap_settings settings;
    struct lap_identity identity; /* What each session starts from. */

    /*
     * The arena once more, read-only and at addresses that never change: call sites load their
     * words here. A child still sees its parent's, and copies the tables from it.
     */
    struct lap_tables view;
    struct lap_schema_set schemas;
    struct lap_wiped_page {
        struct lap_session *_Atomic session;
        _Atomic uint32_t failures;
        _Atomic pid_t pid; /* Of the process whose memory this is, and not a child of vfork(). */
        _Atomic int child_status; /* Of the last that it reaped, as a shell would give it. */
        _Atomic bool is_exiting;
    } * wiped;
    struct lap_session *_Atomic latest_session; /* In a child, the parent's. */

    struct lap_plan plans[LAP_MAX_SCHEMAS];
    uint8_t kinds[LAP_MAX_SCHEMAS]; /* LAP_KIND_*_, by id. */
    _Atomic uint32_t secret_count;
    struct lap_range secrets[LAP_MAX_SECRETS];
};

extern struct lap_recorder lap_recorder;

/* A part of a table, after the first. */
struct lap_part {
    struct lap_part_place place;
    size_t size;
    void *view;
};

struct lap_session {
    struct lap_arena *arena;
    struct lap_tables tables;
    struct lap_identity identity;
    _Atomic bool view_is_ours;
    int fd; /* -1 for an anonymous arena. The program may have closed it since. */
    dev_t device;
    ino_t inode;
    _Atomic uint64_t file_size;

    /* Threads may race to add a part. Each claims one, and the first to be chosen is used. */
    const struct lap_part *_Atomic chosen_parts[LAP_TABLES][LAP_TABLE_PARTS];
    struct lap_part claimed_parts[2 * LAP_TABLES * LAP_TABLE_PARTS];
    _Atomic uint32_t claimed_part_count;
    uint32_t inherited_part_count; /* The first so many take over the views of the parent's. */

    _Atomic uint32_t notes_used;
    _Atomic uint32_t writer_count, next_probe;
    _Atomic uint64_t deaths;
    struct lap_writer *_Atomic writers[LAP_MAX_RINGS];

    _Atomic uint32_t frozen; /* A futex: 1 while a crash is being dumped. */
    _Atomic uint64_t crash_dumped_ns;

    struct {
        struct lap_span_bucket *_Atomic table; /* See spans.c. */
        _Atomic bool prepared;
        _Atomic uint64_t dumped_ns; /* UINT64_MAX while a thread is seeing to a late span. */
        _Atomic uint64_t until_ns;  /* How long a raised flag is waited for. */
    } late;
};

/* In lap_site_.library_use: the schema's id, and below it. */
enum {
    LAP_SITE_ID = 0xffff,
    LAP_SITE_ODD_FORMAT = 1 << 16
};

/* thread.c. Keeps signals, cancellation and changes of errno from a rare, longer piece of work. */
struct lap_critical {
    int cancel_state, saved_errno;
};

struct lap_critical lap_critical_enter(void);
void lap_critical_leave(const struct lap_critical *critical);
#define LAP_CRITICAL_SECTION                                                                       \
    __attribute__((cleanup(lap_critical_leave), unused)) const struct lap_critical critical =      \
        lap_critical_enter()

/* The signals that a critical section blocks, and the real mask that it will go back to. */
extern uint64_t lap_critical_signals;
uint64_t lap_critical_outer_mask(void);
void lap_critical_set_outer_mask(uint64_t mask);

/* sigprocmask(), past any wrapper. Bit n - 1 is signal n. Returns the mask that it replaced. */
uint64_t lap_mask_set(int how, uint64_t signals);
int32_t lap_gettid(void);

/* settings.c */
int lap_settings_read(const struct lap_config *given, struct lap_settings *out);

/* start.c */
int lap_recorder_start(const struct lap_config *config);
int lap_recorder_secret(const void *start, size_t size);

/* ending.c */
void lap_recorder_leaving(bool leaving);

/* session.c. NULL before lap_start(), or if no arena can be had. */
struct lap_session *lap_session(void);
struct lap_session *lap_session_if_begun(void);
void lap_session_publish(struct lap_session *session);
int lap_session_prepare_first(void);
void *lap_session_annex(void);
void lap_session_end(struct lap_session *session);

static inline void lap_count_loss(const struct lap_session *session, enum lap_loss_counter counter)
{
    atomic_fetch_add_explicit(&session->arena->losses[counter], 1, memory_order_relaxed);
}

/* storage.c */
void lap_storage_grow(struct lap_tables *tables, enum lap_table table, unsigned number);
void lap_storage_publish_places(struct lap_session *session);
int lap_storage_create(struct lap_session *session);
int lap_storage_show(const struct lap_session *session);
bool lap_storage_name(struct lap_session *session);
void lap_storage_destroy(struct lap_session *session);
void lap_storage_close_inherited(const struct lap_session *session);
bool lap_storage_add_ring(struct lap_session *session, struct lap_writer *writer);

/* writers.c. The thread's writer is claimed on first use; NULL if there is none to be had. */
extern LAP_THREAD_LOCAL struct lap_writer *lap_own_writer;
struct lap_writer *lap_writer_claim_own(void);

static inline struct lap_writer *lap_writer_own(void)
{
    struct lap_writer *writer = lap_own_writer;

    return writer && writer->session ? writer : lap_writer_claim_own();
}

/* The thread's writer in a lane, or NULL. */
struct lap_writer *lap_writer_in_lane(struct lap_writer *own, enum lap_lane lane);
void lap_writer_wipe_own(void);
int lap_writer_prepare(struct lap_writer_ **out);

/* The first of the thread's writers that is not in the middle of a record. */
struct lap_writer *lap_writer_find_idle(struct lap_writer *writer, uintptr_t frame);
void lap_recorder_heartbeat(void);
void lap_recorder_idle(void);

/* crash/stacks.c. Readies this thread for a fault. *stack is kept for the next that has none. */
void lap_signal_stack_ensure(void **stack);
stack_t lap_signal_stack(void); /* The kernel's answer. */

/* site.c */
uint32_t lap_site_register(struct lap_site_ *site);
uint32_t lap_site_add_schema(const struct lap_schema *schema);
uint32_t lap_name_hash(const char *name);

/* format.c. A LAP_PRINTF's argument types follow the format where their C types would mislead. */
bool lap_format_describe(const struct lap_site_ *site, struct lap_schema *schema, char names[][8]);
void lap_format_adjust(const struct lap_site_ *site, uint8_t *types, struct lap_value_ *values);

/* emit.c */
ptrdiff_t lap_put_backtrace(const struct lap_unwind_start *caller, unsigned char *at,
                            ptrdiff_t room);
struct lap_writer_ *lap_emit(const struct lap_emission *emission);

/* extra.c */
void lap_extra_watch(const char *name);
bool lap_extra_is_watched(uint32_t name_hash);
enum lap_context lap_extra_vet(struct lap_plan *plan, uintptr_t frame,
                               const struct lap_unwind_start *caller);
bool lap_extra_belongs(struct lap_writer *writer, uint32_t id, const uint32_t last[2],
                       uintptr_t frame, const struct lap_unwind_start *caller);

/* notes.c. Returns 1 + the note's offset, or 0 if there is no room. */
uint32_t lap_note_store(const struct lap_writer *writer, const void *record, size_t size,
                        uint32_t parent, struct lap_instant *time);

/* spans.c. Ending returns how long the span took, or 0 if its beginning is unknown. */
void lap_span_plan(struct lap_plan *plan, const struct lap_site_ *site);
void lap_span_begin(struct lap_writer *writer, const struct lap_plan *plan,
                    const struct lap_value_ *values);
uint64_t lap_span_end(struct lap_writer *writer, const struct lap_plan *plan,
                      const struct lap_value_ *values);

/* late.c. Preparing has the supervisor wait for flags; finishing waits for the dumps that it owes.
 */
void lap_late_prepare(struct lap_session *session);
void lap_late_dump(struct lap_writer *writer, const char *name, uint64_t duration_ns,
                   uint64_t limit_ns);
void lap_late_finish(const struct lap_session *session);

/* For a writer with a late_from_ns, before it overwrites the packet in that slot. */
void lap_late_protect(struct lap_writer *writer, uint32_t slot);

/* modules.c */
void lap_modules_record_all(struct lap_tables *tables);
void lap_module_seen(uintptr_t address);

/* annotate.c */
int lap_recorder_annotate(const char *key, const char *value);
void lap_annotations_set_list(const char *list);
void lap_annotations_publish(struct lap_session *session);

/* notify.c */
void lap_notify(const struct lap_session *session, enum lap_notice_kind kind, bool crash,
                const char *path);

#endif
