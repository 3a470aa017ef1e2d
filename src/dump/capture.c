/*
 * Reads the memory behind the references, within the budget, and settles the state of each.
 *
 * The thread that the dump is about goes first, and within that the newest reference. A very long
 * one gets only a share at first, in case its length is bad, and the rest if all of it still fits
 * at the end. States are judged by the bytes that were copied, not by their source.
 */
#include "arena/check.h"
#include "arena/clock.h"
#include "base/macros.h"
#include "dump/state.h"

enum {
    LARGEST_SHARE = 64 << 10,
    SHORT_STRING = 256,  /* A first guess; a longer string costs a second read. */
    CHECKING_FACTOR = 4, /* Budgets' worth of reading, to find recycled buffers that are intact. */
};

struct capture {
    struct lap_dump *dump;
    uint64_t budget;
    uint64_t used, planned; /* Of dump->captured: settled, and with the batch. */
    uint64_t shares_left, checking_left;
    bool late, rereading;
    size_t count;
    struct lap_read reads[LAP_READ_BATCH];
    struct lap_ref *refs[LAP_READ_BATCH];
};

static void set_state(struct lap_ref *ref, enum lap_ref_state state, enum lap_ref_reason reason)
{
    ref->state = state;
    ref->reason = reason;
}

static void withhold(struct lap_ref *ref, enum lap_ref_reason reason)
{
    set_state(ref, LAP_REF_OMITTED, reason);
    ref->size = ref->head_size = 0;
}

static bool can_prove_intact(const struct lap_ref *ref)
{
    return (ref->flags & LAP_CHECK) ||
           ((ref->flags & LAP_KEEP_HEAD) && ref->head_size == ref->length);
}

static enum lap_ref_state verify(const struct lap_ref *ref, const unsigned char *bytes)
{
    if (ref->head_size && memcmp(ref->head, bytes, ref->head_size) != 0)
        return LAP_REF_CHANGED;
    if ((ref->flags & LAP_CHECK) && lap_crc32c(bytes, ref->length) != ref->checksum)
        return LAP_REF_CHANGED;
    if (can_prove_intact(ref))
        return LAP_REF_INTACT;
    return ref->head_size ? LAP_REF_HEAD_INTACT : LAP_REF_UNVERIFIED;
}

/* How much lies before the first device mapping: reading a register can change the device. */
static uint64_t before_devices(const struct lap_dump *dump, uint64_t address, uint64_t size)
{
    const struct lap_dump_mapping *mapping =
        dump->has_devices ? lap_mapping_after(dump, address) : NULL;

    for (; mapping && mapping < dump->request->mappings + dump->request->mapping_count; mapping++) {
        uint64_t distance = mapping->start > address ? mapping->start - address : 0;

        if (distance >= size)
            break;
        if (lap_mapping_is_device(mapping))
            return distance;
    }
    return size;
}

/* Finds a string's end, and so its length. False if what was read holds no end. */
static bool measure_string(struct lap_ref *ref, const struct lap_read *read)
{
    const unsigned char *end = memchr(read->into, 0, read->got);

    ref->length = end ? (uint64_t)(end - (const unsigned char *)read->into) : read->got;
    return end != NULL;
}

static void judge(struct capture *capture, struct lap_ref *ref, const struct lap_read *read)
{
    bool string = ref->flags & LAP_REF_IS_STRING;
    bool whole = string ? measure_string(ref, read) : read->got == ref->length;
    bool recycled = ref->state == LAP_REF_RECYCLED;

    ref->size = (uint32_t)LAP_MIN(read->got, ref->length);
    if (lap_is_secret(capture->dump, ref->address, ref->size))
        withhold(ref, LAP_REASON_SECRET);
    else if (whole)
        set_state(ref, verify(ref, read->into), LAP_REASON_NONE);
    else if (read->got < read->size)
        set_state(ref, LAP_REF_UNREADABLE, LAP_REASON_UNMAPPED);
    else if (!before_devices(capture->dump, ref->address + read->got, 1))
        set_state(ref, LAP_REF_UNREADABLE, LAP_REASON_DEVICE);
    else
        set_state(ref, LAP_REF_OMITTED, LAP_REASON_BUDGET);
    if (recycled && ref->state != LAP_REF_INTACT) {
        set_state(ref, LAP_REF_RECYCLED, LAP_REASON_NONE);
        ref->size = 0;
    }
}

static void plan(struct capture *capture, struct lap_ref *ref, uint64_t size);

/* Reads the batch, and closes the gaps that it leaves in the captured bytes. */
static void settle(struct capture *capture)
{
    struct lap_dump *dump = capture->dump;
    struct lap_ref *long_strings[LAP_READ_BATCH];
    size_t count = capture->count, long_count = 0;

    if (!count)
        return;
    dump->request->memory->read(dump->request->memory, capture->reads, count);
    for (size_t i = 0; i < count; i++) {
        struct lap_ref *ref = capture->refs[i];
        const struct lap_read *read = &capture->reads[i];

        judge(capture, ref, read);
        if ((ref->flags & LAP_REF_IS_STRING) && ref->reason == LAP_REASON_BUDGET &&
            read->size == SHORT_STRING && !capture->rereading) {
            long_strings[long_count++] = ref;
            ref->size = 0;
        }
        if (read->into != dump->captured + capture->used)
            memmove(dump->captured + capture->used, read->into, ref->size);
        ref->at = (uint32_t)capture->used;
        capture->used += ref->size;
    }
    capture->count = 0;
    capture->planned = capture->used;
    capture->late =
        dump->request->deadline_ns && lap_clock_ns(CLOCK_MONOTONIC) > dump->request->deadline_ns;
    if (!long_count)
        return;
    capture->rereading = true;
    for (size_t i = 0; i < long_count; i++)
        plan(capture, long_strings[i], LAP_MAX_STRING + 1);
    settle(capture);
    capture->rereading = false;
}

static void plan(struct capture *capture, struct lap_ref *ref, uint64_t size)
{
    if (capture->count == LAP_READ_BATCH || size > capture->budget - capture->planned)
        settle(capture);

    uint64_t fitting = LAP_MIN(size, capture->budget - capture->planned);
    if (ref->state == LAP_REF_RECYCLED && (fitting < size || capture->late))
        return;
    if (capture->late || (size && !fitting)) {
        set_state(ref, LAP_REF_OMITTED, capture->late ? LAP_REASON_DEADLINE : LAP_REASON_BUDGET);
        return;
    }
    fitting = before_devices(capture->dump, ref->address, fitting);
    capture->refs[capture->count] = ref;
    capture->reads[capture->count++] =
        (struct lap_read){ref->address, capture->dump->captured + capture->planned, fitting, 0};
    capture->planned += fitting;
}

static bool is_very_long(const struct capture *capture, const struct lap_ref *ref)
{
    return ref->length > capture->budget ||
           ref->length > LAP_MAX(capture->budget / 4, LARGEST_SHARE);
}

static void plan_first_read(struct capture *capture, struct lap_ref *ref)
{
    if (ref->state == LAP_REF_RECYCLED) {
        if (can_prove_intact(ref) && !is_very_long(capture, ref) &&
            ref->length <= capture->checking_left) {
            capture->checking_left -= ref->length;
            plan(capture, ref, ref->length);
        }
    } else if (ref->flags & LAP_REF_IS_STRING) {
        plan(capture, ref, SHORT_STRING);
    } else if (is_very_long(capture, ref)) {
        uint64_t share = LAP_MIN(capture->budget / 16, LARGEST_SHARE);

        share = LAP_MIN(share, capture->shares_left);
        capture->shares_left -= share;
        plan(capture, ref, share);
    } else {
        plan(capture, ref, ref->length);
    }
}

/* Settles what needs no reading. Returns whether the reference is still open. */
static bool screen(const struct lap_dump *dump, struct lap_ref *ref)
{
    const struct lap_dump_request *request = dump->request;
    /* With a bad length a reference reaches every secret above it, so what is read decides. */
    uint64_t reach = LAP_MIN(ref->length, LARGEST_SHARE);

    if (lap_is_secret(dump, ref->address, ref->flags & LAP_REF_IS_STRING ? 1 : reach))
        withhold(ref, LAP_REASON_SECRET);
    else if (dump->withhold_memory)
        withhold(ref, LAP_REASON_UNDUMPABLE);
    else if (!request->memory && !request->memory_denied)
        set_state(ref, LAP_REF_GONE, LAP_REASON_NONE);
    else if (!ref->address)
        set_state(ref, LAP_REF_UNREADABLE, LAP_REASON_NULL);
    else if (request->memory)
        return true;
    else if (ref->state != LAP_REF_RECYCLED)
        set_state(ref, LAP_REF_UNREADABLE, LAP_REASON_DENIED);
    return false;
}

static void read_in_order(struct capture *capture, const struct lap_sort_item *order, size_t count)
{
    struct lap_ref *refs = capture->dump->refs.items;

    for (size_t i = count; i-- > 0;)
        plan_first_read(capture, &refs[order[i].value]);
    settle(capture);
    for (size_t i = count; i-- > 0;) {
        struct lap_ref *ref = &refs[order[i].value];

        if (ref->reason == LAP_REASON_BUDGET && is_very_long(capture, ref) && !capture->late &&
            ref->length <= capture->budget - capture->used) {
            plan(capture, ref, ref->length);
            settle(capture);
        }
    }
}

void lap_references_capture(struct lap_dump *dump)
{
    const struct lap_dump_request *request = dump->request;
    uint64_t budget = request->ref_budget ? request->ref_budget : dump->arena->identity.ref_budget;
    struct lap_sort_item *order =
        LAP_SCRATCH_NEW(&dump->scratch, struct lap_sort_item, dump->refs.count);
    struct capture *capture = LAP_SCRATCH_NEW(&dump->scratch, struct capture, 1);
    size_t count = 0;

    for (size_t i = 0; i < request->mapping_count; i++)
        dump->has_devices |= lap_mapping_is_device(&request->mappings[i]);
    for (size_t i = 0; i < dump->refs.count; i++) {
        struct lap_ref *ref = &dump->refs.items[i];

        if (!screen(dump, ref))
            continue;
        if (ref->state != LAP_REF_RECYCLED)
            set_state(ref, LAP_REF_OMITTED, LAP_REASON_BUDGET);
        if (order)
            order[count++] =
                (struct lap_sort_item){(uint64_t)ref->urgent << 63 | ref->earliest_ns, i};
    }
    if (!count || !capture || !lap_sort(&dump->scratch, order, count))
        return;

    budget = LAP_MIN(budget, LAP_MAX_REF_BUDGET);
    while (!(dump->captured = lap_scratch_alloc(&dump->scratch, budget)) && budget)
        budget /= 4;
    if (!dump->captured)
        return;
    capture->dump = dump;
    capture->budget = budget;
    capture->shares_left = budget / 4;
    capture->checking_left = budget * CHECKING_FACTOR;
    read_in_order(capture, order, count);
}
