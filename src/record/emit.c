/*
 * The slow path: every record that the inline code does not write itself. That is a thread's first
 * event, one that does not fit its packet or interrupts another, notes, extras, and
 * events that a rule names.
 */
#include "arena/clock.h"
#include "arena/rules.h"
#include "base/macros.h"
#include "record/crash.h"

#include <errno.h>
#include <sched.h>

enum {
    LARGEST_RECORD = LAP_PACKET_ROOM - LAP_INSTANT_RECORD,
    WHOLE_BACKTRACE = LAP_MAX_FRAMES * sizeof(uint64_t),
    /* Enough for a thread that is about to crash too, and too few to overwrite anything. */
    EVENTS_WHILE_FROZEN = 8,
};

struct record {
    uint32_t id;
    bool clocked, has_backtrace;
    size_t count, size; /* The size leaves out the frames of backtraces. */
    uint8_t types[LAP_MAX_FIELDS];
    struct lap_value_ *values;
    const struct lap_unwind_start *caller;
};

/* Cuts the longest values until the record fits a packet. */
__attribute__((cold)) static void shrink(struct record *record, size_t largest)
{
    for (uint32_t cap = LAP_MAX_BYTES; record->size > largest; cap -= cap / 16) {
        for (size_t i = 0; i < record->count; i++) {
            struct lap_value_ *value = &record->values[i];

            if (value->size <= cap)
                continue;
            record->size -= value->size;
            value->size = cap;
            if (record->types[i] == LAP_FIELD_REF_) {
                value->flags = (value->flags & 0xff) | cap / 16 << 8;
                value->size = lap_head_size_(value->bits, value->length, value->flags);
            }
            record->size += value->size;
        }
    }
}

static void measure(struct record *record)
{
    record->size = record->clocked ? 8 : 4;
    for (size_t i = 0; i < record->count; i++) {
        record->size += lap_measure_(record->types[i], &record->values[i]);
        record->has_backtrace |= record->types[i] == LAP_FIELD_BACKTRACE_;
    }

    size_t largest = LARGEST_RECORD - (record->has_backtrace ? WHOLE_BACKTRACE : 0);
    if (record->size > largest)
        shrink(record, largest);
}

/* Ticks since the writer's base, which is moved if it is too long ago. */
static uint64_t read_elapsed(struct lap_writer *writer)
{
    uint64_t ns_per_tick = writer->session->identity.ns_per_tick;
    uint64_t now =
        ns_per_tick == LAP_COUNTER_IS_CLOCK ? lap_clock_ns(CLOCK_MONOTONIC) : lap_counter_();

    writer->last.counter = now;
    if (LAP_LIKELY((now - writer->fast.base) >> 32 == 0))
        return now - writer->fast.base;
    lap_packet_add_instant(writer, LAP_ID_INSTANT, lap_instant_now(ns_per_tick));
    return 0;
}

ptrdiff_t lap_put_backtrace(const struct lap_unwind_start *caller, unsigned char *at,
                            ptrdiff_t room)
{
    if (room < 0)
        return -1;

    size_t most = LAP_MIN(room, WHOLE_BACKTRACE) / sizeof(uint64_t);
    unsigned flags;
    size_t depth =
        lap_unwind(caller, lap_recorder.settings.flags & LAP_FRAME_POINTERS, at + 2, most, &flags);

    lap_put_(at, depth | (flags & LAP_UNWIND_CUT ? LAP_CUT_ : 0), 2);
    return (flags & LAP_UNWIND_CUT) && most < LAP_MAX_FRAMES
               ? -1
               : (ptrdiff_t)(depth * sizeof(uint64_t));
}

/* Takes what it needs of *spare. NULL if that was too little, and `may_cut` is false. */
static unsigned char *put_backtrace(unsigned char *at, const struct record *record, size_t *spare,
                                    bool may_cut)
{
    ptrdiff_t used = lap_put_backtrace(record->caller, at, (ptrdiff_t)*spare);

    if (used < 0 && !may_cut)
        return NULL;
    if (used < 0)
        used = (ptrdiff_t)(*spare / sizeof(uint64_t) * sizeof(uint64_t));
    *spare -= used;
    return at + 2 + used;
}

/* Builds the record at the cursor, which stays. Returns its end; NULL if it needs a new packet. */
static unsigned char *build(struct lap_writer *writer, const struct record *record, bool fresh)
{
    if (record->size + LAP_INSTANT_RECORD > writer->end - writer->fast.cursor)
        return NULL;

    uint64_t elapsed = record->clocked ? read_elapsed(writer) : 0;
    unsigned char *start = (void *)writer->fast.cursor, *at = start + (record->clocked ? 8 : 4);
    size_t spare = writer->end - writer->fast.cursor - record->size;
    for (size_t i = 0; at && i < record->count; i++) {
        size_t width = lap_width_(record->types[i]);

        if (width) {
            /* Where there is room, one store for every width. */
            if (LAP_LIKELY((uintptr_t)at + sizeof(uint64_t) <= writer->end))
                lap_put_(at, record->values[i].bits, sizeof(uint64_t));
            else
                lap_put_(at, record->values[i].bits, width);
            at += width;
        } else if (record->types[i] == LAP_FIELD_BACKTRACE_) {
            at = put_backtrace(at, record, &spare, fresh);
        } else {
            at = lap_store_(at, record->types[i], &record->values[i]);
        }
    }
    if (!at)
        return NULL;
    lap_put_(start, record->id << 16 | (uint32_t)(at - start), 4);
    if (record->clocked)
        lap_put_(start + 4, elapsed, 4);
    return at;
}

/*
 * Writes a record: into the notes if it is one or belongs to one, and else into the ring. Either
 * way it is built in the ring, where its size need not be known beforehand.
 */
static void write_record(struct lap_writer *writer, struct record *record, bool is_note)
{
    measure(record);

    unsigned char *end = build(writer, record, false);
    if (!end) {
        lap_packet_begin(writer);
        end = build(writer, record, true);
    }

    unsigned char *start = (void *)writer->fast.cursor;
    if (is_note || writer->last.note) {
        struct lap_instant time;
        uint32_t note =
            lap_note_store(writer, start, (size_t)(end - start), writer->last.note, &time);

        if (!note)
            lap_count_loss(writer->session, is_note ? LAP_LOST_NOTES : LAP_LOST_EXTRAS);
        if (note && is_note) {
            writer->last.note = note;
            if (writer->end - writer->fast.cursor < LAP_INSTANT_RECORD)
                lap_packet_begin(writer);
            lap_packet_add_instant(writer, LAP_ID_TICK, time);
        }
        if (writer->last.note)
            return;
    }
    writer->fast.cursor = (uintptr_t)end;
    /* Release, as in lap_commit_(). */
    __atomic_store_n(writer->fast.published, (uint32_t)(uintptr_t)end, __ATOMIC_RELEASE);
}

static void append_builtins(struct lap_writer *writer, const struct lap_plan *plan, unsigned extras,
                            const struct lap_unwind_start *caller, int error)
{
    struct lap_value_ values[LAP_BUILTIN_EXTRAS];
    struct record record = {.id = plan->extra_id, .values = values, .caller = caller};
    unsigned cpu = UINT32_MAX, node = UINT32_MAX;

    if (extras & (1U << LAP_EXTRA_CPU | 1U << LAP_EXTRA_NUMA_NODE))
        getcpu(&cpu, &node);

    const uint32_t numbers[LAP_BUILTIN_EXTRAS] = {
        [LAP_EXTRA_CPU] = cpu, [LAP_EXTRA_NUMA_NODE] = node, [LAP_EXTRA_ERRNO] = (uint32_t)error};
    for (unsigned i = 0; i < LAP_BUILTIN_EXTRAS; i++) {
        if (extras >> i & 1) {
            record.types[record.count] =
                i == LAP_EXTRA_BACKTRACE ? LAP_FIELD_BACKTRACE_ : LAP_FIELD_I32_;
            values[record.count++] = lap_integer_(numbers[i]);
        }
    }
    write_record(writer, &record, false);
}

static void write_event(struct lap_writer *writer, const struct lap_site_ *site,
                        struct record *record, uintptr_t frame, int error)
{
    struct lap_plan *plan = &lap_recorder.plans[record->id];
    /* Acquire, with make_plan(). */
    unsigned extras = __atomic_load_n(&plan->extras, __ATOMIC_ACQUIRE);

    writer->last.note = 0;
    write_record(writer, record, site->kind == LAP_KIND_NOTE_);
    if (extras)
        append_builtins(writer, plan, extras, record->caller, error);
    writer->last.context = !plan->seen || plan->watched ? lap_extra_vet(plan, frame, record->caller)
                                                        : LAP_CONTEXT_UNKNOWN;
}

/* Returns the writer's next state. */
static uint64_t write_locked(struct lap_writer *writer, const struct lap_site_ *site,
                             struct record *record, uintptr_t frame, uint64_t state, int error)
{
    /* The inline code has recorded since, and keeps none of this. */
    if (writer->last.cursor != writer->fast.cursor) {
        writer->last.context = LAP_CONTEXT_UNKNOWN;
        writer->last.note = 0;
        writer->last.counter = 0;
    }
    if (site->kind != LAP_KIND_EXTRA_) {
        write_event(writer, site, record, frame, error);
        state = frame << 32 | __atomic_load_n(site->word, __ATOMIC_RELAXED) | LAP_IDLE_;
    } else if (lap_extra_belongs(writer, record->id, state, frame, record->caller)) {
        write_record(writer, record, false);
    } else {
        lap_count_loss(writer->session, LAP_LOST_EXTRAS);
    }
    writer->last.cursor = writer->fast.cursor;
    return state;
}

static void describe(const struct lap_site_ *site, struct record *record)
{
    record->clocked = site->kind != LAP_KIND_BURST_ && site->kind != LAP_KIND_EXTRA_;
    for (const struct lap_site_field_ *field = site->fields;
         field && field->type && record->count < LAP_MAX_FIELDS; field++)
        record->types[record->count++] = (uint8_t)field->type;
    if (site->library_use & LAP_SITE_ODD_FORMAT)
        lap_format_adjust(site, record->types, record->values);
}

/* Keeps signal handlers out of the writer, and returns the state that it had. */
static uint64_t lock(struct lap_writer *writer, uintptr_t frame)
{
    uintptr_t cursor = __atomic_load_n(&writer->fast.cursor, __ATOMIC_RELAXED);

    atomic_signal_fence(memory_order_seq_cst);

    uint64_t state = __atomic_load_n(&writer->fast.state, __ATOMIC_RELAXED);
    __atomic_store_n(&writer->fast.state, frame << 32, __ATOMIC_RELAXED);
    atomic_signal_fence(memory_order_seq_cst);
    /* If a handler recorded between the load and the store, the last event is not known. */
    return writer->fast.cursor == cursor ? state : LAP_IDLE_;
}

static void emit(struct lap_writer *writer, const struct lap_site_ *site, struct record *record,
                 uintptr_t frame, int error)
{
    const struct lap_plan *plan = &lap_recorder.plans[record->id];
    uint64_t duration_ns = 0;

    if (LAP_UNLIKELY(atomic_load_explicit(&writer->session->frozen, memory_order_relaxed)) &&
        writer->events_while_frozen++ >= EVENTS_WHILE_FROZEN)
        lap_crash_wait(writer->session);

    uint64_t state = lock(writer, frame);
    if (plan->slow_ns && site->kind == LAP_KIND_END_)
        duration_ns = lap_span_end(writer, plan);
    state = write_locked(writer, site, record, frame, state, error);
    if (plan->slow_ns && site->kind == LAP_KIND_BEGIN_)
        lap_span_begin(writer, plan);
    atomic_signal_fence(memory_order_seq_cst);
    __atomic_store_n(&writer->fast.state, state, __ATOMIC_RELAXED);
    if (duration_ns > plan->slow_ns)
        lap_span_was_late(writer->session, site->name, duration_ns, plan->slow_ns);
}

struct lap_writer_ *lap_emit(struct lap_site_ *site, struct lap_value_ *values, uintptr_t frame,
                             const struct lap_unwind_start *caller)
{
    int *error_at = &errno, error = *error_at;
    struct lap_writer *own = lap_writer_own(), *writer = own;

    /* Acquire, with lap_site_register(): library_use and the plan are ready. */
    (void)__atomic_load_n(&site->word, __ATOMIC_ACQUIRE);

    struct record record = {
        .id = site->library_use & LAP_SITE_ID, .values = values, .caller = caller};
    if (LAP_UNLIKELY(own && !(own->fast.state & LAP_IDLE_)))
        writer = lap_writer_find_idle(own, frame);
    if (LAP_LIKELY(writer && record.id)) {
        describe(site, &record);
        emit(writer, site, &record, frame, error);
    } else if (lap_session_if_begun()) {
        lap_count_loss(lap_session_if_begun(), record.id ? LAP_LOST_NO_RING : LAP_LOST_NO_SCHEMA);
    }
    *error_at = error;
    return own ? &own->fast : NULL;
}
