/*
 * The slow path: every record that the inline code does not write itself. That is a thread's first
 * event, one that does not fit its packet or interrupts another, notes, rare events, an extra that
 * is in doubt, events that a rule names, and all those of programs built for the first release.
 */
#include "arena/clock.h"
#include "arena/rules.h"
#include "arena/switches.h"
#include "base/macros.h"
#include "os/libc.h"
#include "record/crash.h"

#include <errno.h>
#include <sched.h>

enum {
    LARGEST_RECORD = LAP_RARE_ROOM,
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
    const void *packed; /* In place of the values. */
    size_t packed_size;
    const struct lap_unwind_start *caller;

    /* Once it is built: distances from fast.published, and its time. */
    uint32_t start, end, ticks;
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
    record->size = (record->clocked ? 8 : 4) + record->packed_size;
    for (size_t i = 0; i < record->count; i++) {
        record->values[i].size = 0;
        record->size += lap_measure_(record->types[i], &record->values[i]);
        record->has_backtrace |= record->types[i] == LAP_FIELD_BACKTRACE_;
    }

    size_t largest = LARGEST_RECORD - (record->has_backtrace ? WHOLE_BACKTRACE : 0);
    if (record->size > largest)
        shrink(record, largest);
}

static uint64_t read_counter(const struct lap_writer *writer)
{
    return writer->session->identity.ns_per_tick == LAP_COUNTER_IS_CLOCK
               ? lap_clock_ns(CLOCK_MONOTONIC)
               : lap_counter_();
}

/* Sets the ticks since the writer's base. False if that was too long ago, so an instant is added.
 */
static bool read_elapsed(struct lap_writer *writer, uint32_t *ticks)
{
    uint64_t elapsed = (writer->last.counter = read_counter(writer)) - writer->fast.base;

    *ticks = elapsed >> 32 ? 0 : (uint32_t)elapsed;
    if (LAP_LIKELY(elapsed >> 32 == 0))
        return true;
    lap_packet_add_instant(writer, LAP_ID_INSTANT,
                           lap_instant_now(writer->session->identity.ns_per_tick));
    return false;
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

/* Builds the record after the last one, without publishing it. False if it needs a new packet. */
static bool build(struct lap_writer *writer, struct record *record, bool fresh)
{
    record->start = lap_writer_used(writer);
    if (record->size + LAP_INSTANT_RECORD > writer->end - record->start)
        return false;
    if (record->clocked && !read_elapsed(writer, &record->ticks))
        record->start += LAP_INSTANT_RECORD;

    unsigned char *start = lap_writer_at(writer, record->start);
    unsigned char *at = start + (record->clocked ? 8 : 4),
                  *limit = lap_writer_at(writer, writer->end);
    size_t spare = LAP_MIN(writer->end - record->start, LARGEST_RECORD) - record->size;
    if (record->packed_size)
        at = mempcpy(at, record->packed, record->packed_size);
    for (size_t i = 0; at && i < record->count; i++) {
        size_t width = lap_width_(record->types[i]);

        if (width) {
            /* Where there is room, one store for every width. */
            if (LAP_LIKELY(limit - at >= (ptrdiff_t)sizeof(uint64_t)))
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
        return false;
    lap_put_(start, record->id << 16 | (uint32_t)(at - start), 4);
    if (record->clocked)
        lap_put_(start + 4, record->ticks, 4);
    record->end = record->start + (uint32_t)(at - start);
    return true;
}

/* Does what the inline code does with an event's credit, and sees to one that has none. */
static void count(struct lap_writer *writer, const struct record *record)
{
    if (record->id < LAP_FIRST_SCHEMA || lap_recorder.kinds[record->id] == LAP_KIND_EXTRA_)
        return;
    if (writer->fast.credit[record->id] > 0) {
        writer->fast.credit[record->id]--;
        return;
    }

    /* A burst may outlive the event that it takes its time from, so it needs one of its own. */
    uint64_t ticks = record->clocked ? record->ticks : read_counter(writer) - writer->fast.base;
    lap_rare_count(writer, record->id, record->start - LAP_PACKET_ORIGIN,
                   ticks >> 63 ? 0 : (uint32_t)LAP_MIN(ticks, UINT32_MAX));
}

/*
 * Writes a record: into the notes if it is one or belongs to one, and else into the ring. Either
 * way it is built in the ring, where its size need not be known beforehand.
 */
static void write_record(struct lap_writer *writer, struct record *record, bool is_note)
{
    measure(record);
    if (!build(writer, record, false)) {
        lap_packet_begin(writer);
        if (!build(writer, record, true))
            return;
    }
    if (is_note || writer->last.note) {
        struct lap_instant time;
        uint32_t note = lap_note_store(writer, lap_writer_at(writer, record->start),
                                       record->end - record->start, writer->last.note, &time);

        if (!note)
            lap_count_loss(writer->session, is_note ? LAP_LOST_NOTES : LAP_LOST_EXTRAS);
        if (note && is_note) {
            writer->last.note = note;
            lap_packet_add_instant(writer, LAP_ID_TICK, time);
        }
        if (writer->last.note)
            return;
    }
    count(writer, record);
    lap_writer_publish(writer, record->end);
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

/* The inline code may append to the last event by itself, unless more is known about that. */
static bool is_ordinary(const struct lap_writer *writer)
{
    return !writer->last.note && writer->last.context != LAP_CONTEXT_HANDLER;
}

static void write_extra(struct lap_writer *writer, const struct lap_site_ *site,
                        struct record *record, uintptr_t frame, const uint32_t event[2])
{
    uint32_t word = __atomic_load_n(site->word, __ATOMIC_RELAXED);
    uint32_t *pair = writer->fast.pairs[record->id % LAP_PAIRS_];

    if (!lap_extra_belongs(writer, record->id, event, frame, record->caller)) {
        lap_count_loss(writer->session, LAP_LOST_EXTRAS);
        return;
    }
    write_record(writer, record, false);
    if ((word & LAP_WORD_INLINE_) && (event[1] & LAP_WORD_ON)) {
        pair[0] = word;
        pair[1] = event[1];
    }
}

/* `state` is the writer's from before it was locked, and becomes its next. */
static void write_locked(struct lap_writer *writer, const struct lap_site_ *site,
                         struct record *record, uintptr_t frame, uint32_t state[2], int error)
{
    /* The inline code has recorded since, and keeps none of this. */
    if (writer->last.position != lap_writer_position(writer)) {
        writer->last.context = LAP_CONTEXT_UNKNOWN;
        writer->last.note = 0;
        writer->last.counter = 0;
    }
    if (!site) {
        writer->last.note = 0;
        write_record(writer, record, false);
        state[1] = LAP_IDLE_;
    } else if (site->kind == LAP_KIND_EXTRA_) {
        write_extra(writer, site, record, frame, state);
    } else {
        write_event(writer, site, record, frame, error);
        state[0] = (uint32_t)frame;
        state[1] = __atomic_load_n(site->word, __ATOMIC_RELAXED) | LAP_IDLE_;
        /* No pair has a word without this bit. */
        state[1] &= is_ordinary(writer) ? ~0U : ~LAP_WORD_ON;
    }
    writer->last.position = lap_writer_position(writer);
}

static void describe(const struct lap_site_ *site, struct record *record)
{
    record->clocked = site->kind != LAP_KIND_BURST_ && site->kind != LAP_KIND_EXTRA_;
    for (const struct lap_site_field_ *field = site->fields;
         field && !record->packed && field->type && record->count < LAP_MAX_FIELDS; field++)
        record->types[record->count++] = (uint8_t)field->type;
    if (site->library_use & LAP_SITE_ODD_FORMAT)
        lap_format_adjust(site, record->types, record->values);
}

/* Keeps signal handlers out of the writer, and gets the state that it had. */
static void lock(struct lap_writer *writer, uintptr_t frame, uint32_t state[2])
{
    uint64_t position = lap_writer_position(writer);

    atomic_signal_fence(memory_order_seq_cst);
    state[0] = writer->fast.state.last[0];
    state[1] = writer->fast.state.last[1];
    writer->fast.state.lock = (uint32_t)frame;
    atomic_signal_fence(memory_order_seq_cst);
    /* If a handler recorded between the loads and the store, the last event is not known. */
    if (lap_writer_position(writer) != position)
        state[1] = LAP_IDLE_;
}

static void emit(struct lap_writer *writer, const struct lap_site_ *site, struct record *record,
                 uintptr_t frame, int error)
{
    const struct lap_plan *plan = &lap_recorder.plans[record->id];
    bool timed = site && plan->slow_ns;
    uint64_t duration_ns = 0;
    uint32_t state[2];

    if (LAP_UNLIKELY(atomic_load_explicit(&writer->session->frozen, memory_order_relaxed)) &&
        writer->events_while_frozen++ >= EVENTS_WHILE_FROZEN)
        lap_crash_wait(writer->session);

    lock(writer, frame, state);
    if (timed && site->kind == LAP_KIND_END_)
        duration_ns = lap_span_end(writer, plan, record->values);
    write_locked(writer, site, record, frame, state, error);
    if (timed && site->kind == LAP_KIND_BEGIN_)
        lap_span_begin(writer, plan, record->values);
    writer->fast.state.last[0] = state[0];
    lap_unlock_(&writer->fast, state[1]);
    if (timed && duration_ns > plan->slow_ns)
        lap_late_dump(writer, site->name, duration_ns, plan->slow_ns);
}

struct lap_writer_ *lap_emit(const struct lap_emission *emission)
{
    int *error_at = &errno, error = *error_at;
    const struct lap_site_ *site = emission->site;
    struct lap_writer *own = lap_writer_own();
    struct record record = {.id = LAP_ID_CLOCK,
                            .clocked = true,
                            .values = emission->values,
                            .packed = emission->packed,
                            .packed_size = emission->packed_size,
                            .caller = emission->caller};

    if (LAP_UNLIKELY(own && emission->lane != LAP_LANE_MAIN))
        own = lap_writer_in_lane(own, emission->lane);
    if (site) {
        /* Acquire, with lap_site_register(): library_use and the plan are ready. */
        (void)__atomic_load_n(&site->word, __ATOMIC_ACQUIRE);
        record.id = record.packed_size <= LAP_MAX_PACKED ? site->library_use & LAP_SITE_ID : 0;
    }

    struct lap_writer *writer = LAP_UNLIKELY(own && !lap_writer_is_idle(own))
                                    ? lap_writer_find_idle(own, emission->frame)
                                    : own;
    if (LAP_LIKELY(writer && record.id)) {
        if (site)
            describe(site, &record);
        emit(writer, site, &record, emission->frame, error);
    } else if (site && lap_session_if_begun()) {
        lap_count_loss(lap_session_if_begun(), record.id ? LAP_LOST_NO_RING : LAP_LOST_NO_SCHEMA);
    }
    *error_at = error;
    return own ? &own->fast : NULL;
}
