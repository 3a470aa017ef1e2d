/*
 * lap_annotate() and LASTLAP_ANNOTATE. The annotations are kept in plain memory, so that a child
 * inherits them and they may be set before lap_start(), and the arena has a copy.
 */
#include "arena/annotations.h"
#include "os/line.h"
#include "record/recorder.h"

#include <errno.h>

static struct lap_annotation slots[LAP_ANNOTATION_SLOTS];
static _Atomic uint64_t last_order;

/* Another thread may change the slot meanwhile; whoever copies last has seen its last change. */
static void copy_slot(struct lap_annotation *to, const struct lap_annotation *from)
{
    const size_t start = offsetof(struct lap_annotation, check);

    for (uint64_t order; (order = from->order) != LAP_ANNOTATION_BUSY;) {
        if (order == to->order && (!order || !memcmp(&to->check, &from->check, sizeof *to - start)))
            return;
        to->order = 0;
        memcpy((char *)to + start, (const char *)from + start, sizeof *to - start);
        to->order = order;
    }
}

static struct lap_annotation *slots_in_arena(struct lap_session *session)
{
    return session && last_order ? lap_table_make(&session->tables, LAP_TABLE_ANNOTATIONS,
                                                  LAP_ANNOTATIONS_OFFSET, LAP_ANNOTATIONS_SIZE)
                                 : NULL;
}

void lap_annotations_publish(struct lap_session *session)
{
    struct lap_annotation *copies = slots_in_arena(session);

    for (size_t i = 0; copies && i < LAP_ANNOTATION_SLOTS; i++)
        copy_slot(&copies[i], &slots[i]);
}

static bool has_room_for(const char *key)
{
    size_t others = 0;

    for (size_t i = 0; i < LAP_ANNOTATION_SLOTS; i++) {
        if (!lap_annotation_is_current(slots, i))
            continue;
        if (strcmp(slots[i].key, key) == 0)
            return true;
        others++;
    }
    return others < LAP_MAX_ANNOTATIONS;
}

static struct lap_annotation *claim_slot(void)
{
    for (size_t i = 0; i < LAP_ANNOTATION_SLOTS; i++)
        if (atomic_compare_exchange_strong(&slots[i].order, &(uint64_t){0}, LAP_ANNOTATION_BUSY))
            return &slots[i];
    return NULL;
}

static int set(const struct lap_annotation *annotation)
{
    struct lap_annotation *slot = has_room_for(annotation->key) ? claim_slot() : NULL;

    if (!slot)
        return -ENOSPC;
    memcpy(slot->key, annotation->key, sizeof slot->key);
    memcpy(slot->value, annotation->value, sizeof slot->value);
    slot->check = annotation->check;
    slot->order = ++last_order;

    /* The arena gets the new value before it loses the old. */
    struct lap_annotation *copies = slots_in_arena(lap_session_if_begun());
    if (copies)
        copy_slot(&copies[slot - slots], slot);
    for (size_t i = 0; i < LAP_ANNOTATION_SLOTS; i++) {
        uint64_t order = slots[i].order;

        /* No order is used twice, so the exchange fails if the slot has changed since. */
        if (order && order != LAP_ANNOTATION_BUSY && !lap_annotation_is_current(slots, i) &&
            atomic_compare_exchange_strong(&slots[i].order, &order, 0) && copies)
            copy_slot(&copies[i], &slots[i]);
    }
    return 0;
}

int lap_recorder_annotate(const char *key, const char *value)
{
    struct lap_annotation annotation;
    int status = lap_annotation_make(lap_text_of(key), value ? value : "", &annotation);
    LAP_CRITICAL_SECTION;

    return status < 0 ? status : set(&annotation);
}

void lap_annotations_set_list(const char *list)
{
    bool has_byte_order_mark = list && strncmp(list, "\xef\xbb\xbf", 3) == 0;
    struct lap_text rest = lap_text_of(has_byte_order_mark ? list + 3 : list), entry;
    struct lap_annotation annotation;

    for (const char *fault; lap_annotation_parse(&rest, &entry, &annotation, &fault);)
        if (fault || set(&annotation) < 0)
            lap_say("LASTLAP_ANNOTATE: '%.*s' is ignored: %s", LAP_TEXT_ARGS(entry),
                    fault ? fault : "there may be 64 keys");
}
