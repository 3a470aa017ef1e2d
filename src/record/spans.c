/*
 * Times the spans that LASTLAP_SLOW names, pairing them as readers do (docs/dump-format.md).
 *
 * Every span goes on its thread's stack of open ones. One that states an identity may end on any
 * thread, so its start is kept in a table of the process, which takes no lock: a slot belongs to
 * whoever swaps its key for BUSY.
 */
#include "format/spans.h"
#include "arena/clock.h"
#include "base/macros.h"
#include "record/recorder.h"

enum {
    BUCKETS = 4096,
    SLOTS = 16, /* In a bucket. The first overflows at about 20,000 open spans. */
    BUSY = 1,   /* Every true key has bit 1 set. */
};

struct lap_span_bucket {
    _Atomic uint64_t keys[SLOTS], starts_ns[SLOTS];
};

void lap_span_plan(struct lap_plan *plan, const struct lap_site_ *site)
{
    for (uint8_t i = 0; site->fields && i < LAP_MAX_FIELDS && site->fields[i].type; i++) {
        const char *name = site->fields[i].name;

        if (!lap_width_(site->fields[i].type) || site->fields[i].type == LAP_FIELD_F64_)
            continue;
        if (!plan->key_field &&
            (strcmp(name, LAP_SPAN_ID_FIELD) == 0 ||
             (!i && (strcmp(name, LAP_SCOPE_FIELD) == 0 || strcmp(name, LAP_FRAME_FIELD) == 0))))
            plan->key_field = i + 1;
        plan->ends_by_id |= plan->key_field == i + 1 && strcmp(name, LAP_SPAN_ID_FIELD) == 0;
        if (strcmp(name, LAP_SPAN_START_FIELD) == 0)
            plan->start_field = i + 1;
    }
}

/* 0 for a span that states no identity. */
static uint64_t key_of(const struct lap_plan *plan, const struct lap_value_ *values)
{
    if (!plan->key_field || !values)
        return 0;

    uint64_t key =
        (values[plan->key_field - 1].bits ^ (uint64_t)plan->name_hash << 32) * 0x9e3779b97f4a7c15U;
    return (key ^ key >> 32) * 0x9e3779b97f4a7c15U | 2;
}

/* NULL if there is no memory for the table. */
static struct lap_span_bucket *bucket_of(struct lap_session *session, uint64_t key)
{
    struct lap_span_bucket *table = atomic_load(&session->late.table), *first = NULL;

    if (!table && (table = lap_map_private(BUCKETS * sizeof *table)) &&
        !atomic_compare_exchange_strong(&session->late.table, &first, table)) {
        lap_unmap(table, BUCKETS * sizeof *table);
        table = first;
    }
    return table ? &table[key / (UINT64_MAX / BUCKETS + 1)] : NULL;
}

/* Returns when the span started; 0 if it is not in the table. */
static uint64_t take(struct lap_span_bucket *bucket, uint64_t key)
{
    for (size_t i = 0; bucket && i < SLOTS; i++) {
        /* Acquire, with the release in put(): the start that is read is this key's. */
        if (atomic_load_explicit(&bucket->keys[i], memory_order_acquire) != key)
            continue;

        uint64_t start_ns = atomic_load_explicit(&bucket->starts_ns[i], memory_order_relaxed);
        if (atomic_compare_exchange_strong(&bucket->keys[i], &(uint64_t){key}, 0))
            return start_ns;
    }
    return 0;
}

/* Into a free slot, or that of the oldest span. False if a span is no longer timed. */
static bool put(struct lap_span_bucket *bucket, uint64_t key, uint64_t start_ns)
{
    for (size_t try = 0; bucket && try < SLOTS; try++) {
        size_t slot = 0;

        for (size_t i = 0; i < SLOTS && bucket->keys[slot]; i++)
            if (!bucket->keys[i] || bucket->keys[slot] == BUSY ||
                (bucket->keys[i] != BUSY && bucket->starts_ns[i] < bucket->starts_ns[slot]))
                slot = i;

        uint64_t old = bucket->keys[slot];
        if (old == BUSY || !atomic_compare_exchange_strong(&bucket->keys[slot], &old, BUSY))
            continue;
        atomic_store_explicit(&bucket->starts_ns[slot], start_ns, memory_order_relaxed);
        /* Release: take() must not see this key with the start of the slot's last span. */
        atomic_store_explicit(&bucket->keys[slot], key, memory_order_release);
        return !old;
    }
    return false;
}

static void remove_span(struct lap_writer *writer, size_t index)
{
    writer->span_count--;
    memmove(&writer->spans[index], &writer->spans[index + 1],
            (writer->span_count - index) * sizeof *writer->spans);
}

/* One with an identity goes first, since the table has it. Else the oldest has probably leaked. */
static void make_room(struct lap_writer *writer)
{
    size_t index = 0;

    while (index < LAP_MAX_OPEN_SPANS && !writer->spans[index].key)
        index++;
    if (index == LAP_MAX_OPEN_SPANS)
        lap_count_loss(writer->session, LAP_LOST_SPANS);
    remove_span(writer, index % LAP_MAX_OPEN_SPANS);
}

void lap_span_begin(struct lap_writer *writer, const struct lap_plan *plan,
                    const struct lap_value_ *values)
{
    struct lap_session *session = writer->session;
    uint64_t key = key_of(plan, values), start_ns = lap_clock_ns(CLOCK_MONOTONIC);
    uint64_t stated_ns = plan->start_field && values ? values[plan->start_field - 1].bits : 0;

    if (stated_ns && stated_ns < start_ns)
        start_ns = stated_ns;
    if (writer->span_count == LAP_MAX_OPEN_SPANS)
        make_room(writer);
    writer->spans[writer->span_count++] = (struct lap_open_span){plan->name_hash, start_ns, key};
    if (key) {
        struct lap_span_bucket *bucket = bucket_of(session, key);

        /* An identity is one span's at a time. */
        take(bucket, key);
        if (!put(bucket, key, start_ns))
            lap_count_loss(session, LAP_LOST_SPANS);
    }
    if (!session->late.prepared && !atomic_exchange(&session->late.prepared, true))
        lap_late_prepare(session);
}

/* The innermost span of that name, with that key unless `any_key`. Its start is 0 if there is none.
 */
static struct lap_open_span pop(struct lap_writer *writer, uint32_t name_hash, uint64_t key,
                                bool any_key)
{
    for (size_t i = writer->span_count; i-- > 0;) {
        struct lap_open_span span = writer->spans[i];

        if (span.name_hash == name_hash && (any_key || span.key == key)) {
            remove_span(writer, i);
            return span;
        }
    }
    return (struct lap_open_span){0};
}

uint64_t lap_span_end(struct lap_writer *writer, const struct lap_plan *plan,
                      const struct lap_value_ *values)
{
    uint64_t key = key_of(plan, values);
    struct lap_open_span span = pop(writer, plan->name_hash, key, !key);

    /* A program may state an identity at only one end of a span. */
    key = key ? key : span.key;
    if (key)
        span.begin_ns = take(bucket_of(writer->session, key), key);
    if (!span.begin_ns && plan->ends_by_id)
        span = pop(writer, plan->name_hash, 0, false);
    return span.begin_ns ? lap_clock_ns(CLOCK_MONOTONIC) - span.begin_ns : 0;
}
