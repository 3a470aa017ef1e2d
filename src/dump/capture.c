/*
 * Shares the budget among the references, reads their memory and settles the state of each.
 *
 * The thread that the dump is about goes first, and within that the newest reference. A very long
 * one gets only a share at first, in case its length is bad, and the rest if all of it still fits
 * at the end. The memory itself is read later, just before each record is written, and states are
 * judged by the bytes that were copied then.
 */
#include "arena/check.h"
#include "arena/digest.h"
#include "dump/state.h"

enum {
    LARGEST_SHARE = 64 << 10,
    SHORT_STRING = 256,      /* A first guess; a longer string costs a second read. */
    PROBE_BYTES = 256 << 10, /* Of one batch, so that it stays in the cache. */
};

/* The CRC32C of every block that ends in its own. In an arena of version 1 it proves nothing. */
#define CRC_RESIDUE 0x48674bc7U

struct allotment {
    struct lap_dump *dump;
    uint64_t left, shares_left;
    bool contended; /* Not all can have what they ask for. */

    /* References that hold a part of the budget until a probe shows how much they need. */
    size_t count, buffered;
    struct lap_read reads[LAP_READ_BATCH];
    struct lap_ref *refs[LAP_READ_BATCH];
};

uint32_t lap_ref_checksum(const struct lap_dump *dump, const void *bytes, size_t size)
{
    return dump->arena->identity.version == 1 ? lap_crc32c(bytes, size) : lap_digest(bytes, size);
}

static void set_state(struct lap_ref *ref, enum lap_reference_state state,
                      enum lap_ref_reason reason)
{
    ref->state = state;
    ref->reason = reason;
}

bool lap_ref_screen(const struct lap_dump *dump, struct lap_ref *ref)
{
    const struct lap_dump_request *request = dump->request;
    /* With a bad length a reference reaches every secret above it, so what is read decides. */
    uint64_t reach = LAP_MIN(ref->length, LARGEST_SHARE);

    if ((ref->flags & LAP_REF_WITHHELD) ||
        lap_is_secret(dump, ref->address, ref->flags & LAP_REF_IS_STRING ? 1 : reach))
        set_state(ref, LAP_STATE_OMITTED, LAP_REASON_SECRET);
    else if (dump->withhold_memory)
        set_state(ref, LAP_STATE_OMITTED, LAP_REASON_UNDUMPABLE);
    else if (dump->is_long_history)
        set_state(ref, LAP_STATE_OMITTED, LAP_REASON_HISTORY);
    else if (!request->memory && !request->memory_denied)
        set_state(ref, LAP_STATE_GONE, LAP_REASON_NONE);
    else if (!ref->address)
        set_state(ref, LAP_STATE_UNREADABLE, LAP_REASON_NULL);
    else if (request->memory)
        return true;
    else if (ref->state != LAP_STATE_RECYCLED)
        set_state(ref, LAP_STATE_UNREADABLE, LAP_REASON_DENIED);
    return false;
}

void lap_references_read(const struct lap_dump *dump, struct lap_ref *refs, size_t count)
{
    struct lap_read reads[LAP_READ_BATCH];
    uint32_t at = 0;

    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t used = 0;

        for (; end < count && used < LAP_READ_BATCH; at += refs[end++].size) {
            refs[end].at = at;
            if (refs[end].size)
                reads[used++] =
                    (struct lap_read){refs[end].address, dump->buffer + at, refs[end].size};
        }
        if (used)
            dump->request->memory->read(dump->request->memory, reads, used);
        for (size_t i = end; i-- > first;)
            refs[i].got = refs[i].size ? (uint32_t)reads[--used].got : 0;
    }
}

static enum lap_reference_state verify(const struct lap_dump *dump, const struct lap_ref *ref,
                                       const unsigned char *head, size_t head_size)
{
    const unsigned char *bytes = dump->buffer + ref->at;

    if (head_size && memcmp(head, bytes, head_size) != 0)
        return LAP_STATE_CHANGED;
    if ((ref->flags & LAP_CHECK) && lap_ref_checksum(dump, bytes, ref->length) != ref->checksum)
        return LAP_STATE_CHANGED;

    bool vouches = dump->arena->identity.version != 1 || ref->checksum != CRC_RESIDUE;
    if (((ref->flags & LAP_CHECK) && vouches) ||
        ((ref->flags & LAP_KEEP_HEAD) && head_size == ref->length))
        return LAP_STATE_INTACT;
    return head_size ? LAP_STATE_HEAD_INTACT : LAP_STATE_UNVERIFIED;
}

/* Finds a string's end, and so its length. False if what was read holds no end. */
static bool measure_string(const struct lap_dump *dump, struct lap_ref *ref)
{
    ref->length = strnlen((const char *)dump->buffer + ref->at, ref->got);
    return ref->length < ref->got;
}

void lap_ref_judge(const struct lap_dump *dump, struct lap_ref *ref, const unsigned char *head,
                   size_t head_size)
{
    bool whole =
        ref->flags & LAP_REF_IS_STRING ? measure_string(dump, ref) : ref->got == ref->length;
    bool recycled = ref->state == LAP_STATE_RECYCLED, fell_short = ref->got < ref->size;

    ref->size = (uint32_t)LAP_MIN(ref->got, ref->length);
    if (lap_is_secret(dump, ref->address, ref->size))
        set_state(ref, LAP_STATE_OMITTED, LAP_REASON_SECRET);
    else if (whole)
        set_state(ref, verify(dump, ref, head, head_size), LAP_REASON_NONE);
    else if (fell_short || ref->state == LAP_STATE_UNREADABLE)
        set_state(ref, LAP_STATE_UNREADABLE, LAP_REASON_UNMAPPED);
    else if (!lap_before_devices(dump, ref->address + ref->got, 1))
        set_state(ref, LAP_STATE_UNREADABLE, LAP_REASON_DEVICE);
    else
        set_state(ref, LAP_STATE_OMITTED, LAP_REASON_BUDGET);
    if (recycled && ref->state != LAP_STATE_INTACT && !lap_ref_is_withheld(ref))
        set_state(ref, LAP_STATE_RECYCLED, LAP_REASON_NONE);
    if (ref->state == LAP_STATE_RECYCLED || lap_ref_is_withheld(ref))
        ref->size = 0;
}

/* How much of the budget a reference needs, now that its probe has been read. */
static uint32_t needed(const struct lap_dump *dump, struct lap_ref *ref,
                       const struct lap_read *read)
{
    if (ref->state == LAP_STATE_RECYCLED)
        return lap_ref_checksum(dump, read->into, read->got) == ref->checksum ? ref->size : 0;
    if (!read->got) {
        ref->state = LAP_STATE_UNREADABLE;
        return 0;
    }
    if (!(ref->flags & LAP_REF_IS_STRING))
        return ref->size;

    size_t length = strnlen(read->into, read->got);
    if (length == SHORT_STRING)
        length = strnlen(read->into, lap_memory_read(dump->request->memory, ref->address,
                                                     read->into, ref->size));
    return (uint32_t)LAP_MIN(length + 1, ref->size);
}

/* Reads the batch of probes, and takes back what is not needed. */
static void probe(struct allotment *allotment)
{
    const struct lap_dump *dump = allotment->dump;

    if (allotment->count)
        dump->request->memory->read(dump->request->memory, allotment->reads, allotment->count);
    for (size_t i = 0; i < allotment->count; i++) {
        struct lap_ref *ref = allotment->refs[i];
        uint32_t size = needed(dump, ref, &allotment->reads[i]);

        allotment->left += ref->size - size;
        ref->size = size;
    }
    allotment->count = allotment->buffered = 0;
}

static void allot(struct allotment *allotment, struct lap_ref *ref, uint64_t wanted)
{
    bool recycled = ref->state == LAP_STATE_RECYCLED;

    if (allotment->count == LAP_READ_BATCH || allotment->buffered >= PROBE_BYTES ||
        wanted > allotment->left)
        probe(allotment);
    if (recycled && wanted > allotment->left)
        return;
    ref->size = (uint32_t)lap_before_devices(allotment->dump, ref->address,
                                             LAP_MIN(wanted, allotment->left));
    allotment->left -= ref->size;
    if (!allotment->contended || !ref->size)
        return;

    /* For most, one byte tells whether the address is good. */
    bool string = ref->flags & LAP_REF_IS_STRING;
    size_t room = recycled || string ? ref->size : 1,
           size = string ? LAP_MIN(room, SHORT_STRING) : room;
    allotment->refs[allotment->count] = ref;
    allotment->reads[allotment->count++] =
        (struct lap_read){ref->address, allotment->dump->buffer + allotment->buffered, size};
    allotment->buffered += room;
}

static uint64_t wanted_by(const struct lap_ref *ref)
{
    return ref->flags & LAP_REF_IS_STRING ? LAP_MAX_STRING + 1 : ref->length;
}

static bool is_very_long(const struct lap_dump *dump, const struct lap_ref *ref)
{
    return ref->length > dump->ref_budget ||
           ref->length > LAP_MAX(dump->ref_budget / 4, LARGEST_SHARE);
}

static void allot_in_order(struct allotment *allotment, const struct lap_sort_item *order,
                           size_t count)
{
    const struct lap_dump *dump = allotment->dump;

    for (size_t i = count; i-- > 0;) {
        struct lap_ref *ref = &dump->refs.items[order[i].value];
        uint64_t share =
            LAP_MIN(LAP_MIN(dump->ref_budget / 16, LARGEST_SHARE), allotment->shares_left);

        if (!is_very_long(dump, ref)) {
            allot(allotment, ref, wanted_by(ref));
        } else if (ref->state != LAP_STATE_RECYCLED) {
            allotment->shares_left -= share;
            allot(allotment, ref, share);
        }
    }
    probe(allotment);
    for (size_t i = count; i-- > 0;) {
        struct lap_ref *ref = &dump->refs.items[order[i].value];

        if (is_very_long(dump, ref) && ref->state == LAP_STATE_UNVERIFIED &&
            ref->length <= allotment->left + ref->size) {
            allotment->left += ref->size;
            allot(allotment, ref, ref->length);
            probe(allotment);
        }
    }
}

void lap_references_allot(struct lap_dump *dump)
{
    if (!dump->refs.count || !dump->request->memory)
        return;
    while (!(dump->buffer = lap_scratch_alloc_sparse(&dump->scratch, dump->ref_budget)) &&
           dump->ref_budget)
        dump->ref_budget /= 4;

    struct lap_scratch temporary = lap_scratch_borrow(&dump->scratch);
    struct allotment *allotment = LAP_SCRATCH_NEW(&temporary, struct allotment, 1);
    struct lap_sort_item *order =
        LAP_SCRATCH_NEW(&temporary, struct lap_sort_item, dump->refs.count);
    uint64_t wanted = 0;
    size_t count = 0;

    for (size_t i = dump->refs.count; dump->buffer && allotment && order && i-- > 0;) {
        struct lap_ref ref = dump->refs.items[i];

        if (ref.state == LAP_STATE_OMITTED || (ref.state == LAP_STATE_RECYCLED && !ref.provable) ||
            !lap_ref_screen(dump, &ref))
            continue;
        order[count++] = (struct lap_sort_item){(uint64_t)ref.urgent << 63 | ref.earliest_ns, i};
        wanted += LAP_MIN(wanted_by(&ref), dump->ref_budget + 1);
    }

    /* If there is enough for all, the order does not matter. */
    bool contended = wanted > dump->ref_budget;
    if (count && (!contended || lap_sort(&temporary, order, count))) {
        *allotment = (struct allotment){dump, dump->ref_budget, dump->ref_budget / 4, contended};
        allot_in_order(allotment, order, count);
    }
    lap_scratch_return(&dump->scratch, &temporary);
}
