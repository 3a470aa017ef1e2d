/* The notes: one area for all threads, which fills once and is never overwritten. */
#include "arena/check.h"
#include "arena/clock.h"
#include "base/macros.h"
#include "record/recorder.h"

uint32_t lap_note_store(const struct lap_writer *writer, const void *record, size_t size,
                        uint32_t parent, struct lap_instant *time)
{
    struct lap_session *session = writer->session;
    uint32_t room = (uint32_t)(sizeof(struct lap_note) + LAP_ROUND_UP(size, 8));
    uint32_t used = atomic_load(&session->notes_used), offset;
    struct lap_note *note;

    /* The time is taken anew with each try, so the notes' order is that of their times. */
    do {
        offset = (uint32_t)lap_table_fit(used, room);
        note = offset <= LAP_NOTES_SIZE - room
                   ? lap_table_make(&session->tables, LAP_TABLE_NOTES, offset, room)
                   : NULL;
        if (!note)
            return 0;
        *time = lap_instant_now(session->identity.ns_per_tick);
    } while (!atomic_compare_exchange_weak(&session->notes_used, &used, offset + room));

    note->size = (uint32_t)size;
    note->parent = parent;
    note->tid = writer->tid;
    note->time = *time;
    memcpy(note->comm, writer->comm, sizeof note->comm);
    memcpy(note + 1, record, size);
    if (!parent)
        memset((char *)(note + 1) + 4, 0, 4); /* No ticks have passed since `time`. */
    /* The dumper goes by the checksum itself, so a note that it sees half-made does not count. */
    atomic_store_explicit(&note->check, lap_note_check(note, size), memory_order_release);
    return offset + 1;
}
