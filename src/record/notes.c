/* The notes: one area for all threads, which fills once and is never overwritten. */
#include "arena/check.h"
#include "arena/clock.h"
#include "base/macros.h"
#include "record/recorder.h"

uint32_t lap_note_store(const struct lap_writer *writer, const void *record, size_t size,
                        uint32_t parent, struct lap_instant *time)
{
    struct lap_session *session = writer->session;
    struct lap_arena *arena = session->arena;
    uint32_t room = (uint32_t)(sizeof(struct lap_note) + LAP_ROUND_UP(size, 8));
    uint32_t offset = atomic_load(&session->notes_used);

    /* The time is taken anew with each try, so the notes' order is that of their times. */
    do {
        if (offset > sizeof arena->notes - room)
            return 0;
        *time = lap_instant_now(session->identity.ns_per_tick);
    } while (!atomic_compare_exchange_weak(&session->notes_used, &offset, offset + room));

    struct lap_note *note = (void *)(arena->notes + offset);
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
