/*
 * Copies the rings and the notes out of the arena.
 *
 * A writer may lap its ring meanwhile. So packets are copied newest first, and each counts only if
 * it has the expected sequence number both before and after its records are copied.
 */
#include "arena/check.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "dump/state.h"
#include "os/line.h"

enum {
    COPY_TRIES = 3,
    MOST_PREFAULTED = 64 << 20
};

struct ring {
    struct lap_memory *source;
    uint64_t start;
    uint32_t packet_count;
};

enum outcome {
    COPIED,
    LAPPED,
    BLANK,
    DAMAGED
};

struct lap_history *lap_history_add(struct lap_dump *dump, const char *prefix)
{
    struct lap_history *history =
        dump->histories.count < UINT16_MAX ? LAP_LIST_ADD(&dump->scratch, &dump->histories) : NULL;

    if (history)
        LAP_FORMAT(history->name, "%s-%lu", prefix, dump->histories.count - 1);
    return history;
}

static bool read_header(struct lap_memory *source, uint64_t address, struct lap_packet *header)
{
    memset(header, 0, sizeof *header);
    lap_memory_read(source, address, header, sizeof *header);
    /* With the releases in record/packet.c and lap_commit_(): what it covers is read later. */
    atomic_thread_fence(memory_order_acquire);
    return header->sequence && header->check == lap_packet_check(header) &&
           header->packet_count >= LAP_MIN_RING / LAP_PACKET_SIZE &&
           header->packet_count <= LAP_MAX_RING / LAP_PACKET_SIZE;
}

static uint64_t packet_address(const struct ring *ring, uint64_t sequence)
{
    return ring->start + sequence % ring->packet_count * LAP_PACKET_SIZE;
}

/* The entry's hint is checked, and failing that every packet is asked. */
static uint64_t find_newest(const struct ring *ring, uint64_t hint)
{
    struct lap_packet header;
    uint64_t newest = 0;

    if (read_header(ring->source, packet_address(ring, hint), &header) && header.sequence == hint &&
        !(read_header(ring->source, packet_address(ring, hint + 1), &header) &&
          header.sequence > hint))
        return hint;
    for (uint32_t i = 0; i < ring->packet_count; i++)
        if (read_header(ring->source, packet_address(ring, i), &header) &&
            header.sequence % ring->packet_count == i)
            newest = LAP_MAX(newest, header.sequence);
    return newest;
}

static enum outcome copy_packet(const struct ring *ring, uint64_t sequence, unsigned char *into,
                                struct lap_chunk *chunk)
{
    uint64_t address = packet_address(ring, sequence), after = 0;
    struct lap_packet header;

    if (!read_header(ring->source, address, &header))
        return header.sequence ? DAMAGED : BLANK;
    if (header.sequence != sequence)
        return header.sequence > sequence ? LAPPED : DAMAGED;

    size_t size = (uint32_t)(header.published - header.origin);
    if (size > LAP_PACKET_ROOM ||
        lap_memory_read(ring->source, address + sizeof header, into, size) != size)
        return DAMAGED;
    /* With the fence in record/packet.c: if we saw a newer record, we see that the number went. */
    atomic_thread_fence(memory_order_acquire);
    lap_memory_read(ring->source, address, &after, sizeof after);
    if (after != sequence)
        return LAPPED;
    *chunk = (struct lap_chunk){into, size, header.start, header.tid};
    memcpy(chunk->comm, header.comm, LAP_COMM_SIZE - 1);
    return COPIED;
}

struct copy {
    struct lap_chunk *chunks; /* Filled from the end. */
    unsigned char *bytes;
    uint32_t capacity, count, lapped, damaged;
};

static void copy_packets(const struct ring *ring, uint64_t newest, bool running, struct copy *copy)
{
    uint32_t wanted = (uint32_t)LAP_MIN(newest, copy->capacity);

    copy->count = copy->lapped = copy->damaged = 0;
    for (uint32_t age = 0; age < wanted; age++) {
        struct lap_chunk *chunk = &copy->chunks[copy->capacity - 1 - copy->count];
        enum outcome outcome = copy_packet(
            ring, newest - age, copy->bytes + (size_t)copy->count * LAP_PACKET_SIZE, chunk);
        bool oldest = age == ring->packet_count - 1;

        if (outcome == COPIED) {
            copy->count++;
        } else if (outcome == LAPPED || (outcome == BLANK && (running || oldest)) ||
                   (running && find_newest(ring, 0) - (newest - age) >= ring->packet_count - 1)) {
            /* The oldest packet is always about to go; more than that is a loss. */
            copy->lapped = wanted - age - (wanted == ring->packet_count);
            return;
        } else if (copy->count) {
            chunk[1].damaged_before++;
        } else {
            copy->damaged++;
        }
    }
}

/* `hint_at` is the address in `control` of the ring's sequence number, or 0. */
static uint64_t ask_newest(const struct ring *ring, struct lap_memory *control, uint64_t hint_at)
{
    uint64_t hint = 0;

    if (hint_at)
        lap_memory_read(control, hint_at, &hint, sizeof hint);
    return find_newest(ring, hint);
}

static bool make_room(struct lap_dump *dump, struct copy *copy, uint64_t packets)
{
    if (copy->capacity >= packets)
        return true;
    copy->chunks = LAP_SCRATCH_NEW(&dump->scratch, struct lap_chunk, packets);
    copy->bytes = lap_scratch_alloc(&dump->scratch, packets * LAP_PACKET_SIZE);
    copy->capacity = copy->chunks && copy->bytes ? (uint32_t)packets : 0;
    /* Page faults now, so that they do not give a hot writer the time to lap us. */
    if (copy->capacity && dump->request->running && dump->prefaulted < MOST_PREFAULTED) {
        size_t size = LAP_MIN(packets * LAP_PACKET_SIZE, MOST_PREFAULTED - dump->prefaulted);

        memset(copy->bytes, 0, size);
        dump->prefaulted += size;
    }
    return copy->capacity > 0;
}

static void copy_ring(struct lap_dump *dump, const struct ring *ring, struct lap_memory *control,
                      uint64_t hint_at)
{
    struct copy best = {0}, other = {0};

    for (int try = 0; try < COPY_TRIES && (!try || best.lapped > best.count); try++) {
        uint64_t newest = ask_newest(ring, control, hint_at);

        if (!newest || !make_room(dump, &other, LAP_MIN(newest + 1, ring->packet_count)))
            break;
        if (dump->request->running)
            newest = ask_newest(ring, control, hint_at);
        copy_packets(ring, newest, dump->request->running, &other);
        if (other.count >= best.count) {
            struct copy worse = best;

            best = other;
            other = worse;
        }
    }

    int32_t tid = best.count ? best.chunks[best.capacity - 1].tid : -1;
    lap_dump_lose(dump, tid, "packets", best.lapped, "overwritten while the dump was being made");
    lap_dump_lose(dump, tid, "packets", best.damaged, "the newest in a ring are damaged");
    dump->result->damaged |= best.damaged > 0;

    struct lap_history *history = best.count ? lap_history_add(dump, "ring") : NULL;
    if (history) {
        history->chunks.items = best.chunks + best.capacity - best.count;
        history->chunks.count = history->chunks.capacity = best.count;
    }
}

static bool is_placed(const struct lap_ring_place *place)
{
    return place->check == lap_ring_place_check(place) &&
           place->packet_count >= LAP_MIN_RING / LAP_PACKET_SIZE &&
           place->packet_count <= LAP_MAX_RING / LAP_PACKET_SIZE;
}

static uint64_t ring_size(uint32_t packet_count)
{
    return (uint64_t)packet_count * LAP_PACKET_SIZE;
}

/* The entry of the ring that covers an offset in the file. */
static const struct lap_ring *entry_at(const struct lap_dump *dump, uint64_t offset)
{
    for (const struct lap_ring *entry = dump->arena->rings;
         entry < dump->arena->rings + dump->ring_count; entry++)
        if (entry->place.offset &&
            offset - entry->place.offset < ring_size(entry->place.packet_count) &&
            is_placed(&entry->place))
            return entry;
    return NULL;
}

static uint64_t hint_offset(const struct lap_dump *dump, const struct lap_ring *entry)
{
    return (uint64_t)((const char *)&entry->sequence - (const char *)dump->arena);
}

/* Goes by the packets, which describe their ring, so that damaged entries lose nothing. */
static void copy_file_rings(struct lap_dump *dump)
{
    struct lap_memory *file = dump->request->arena_file;
    uint64_t covered = LAP_ARENA_SIZE, blank = 0;
    struct lap_packet header;
    char byte;

    for (uint64_t offset = covered;
         blank <= LAP_MAX_RING && lap_memory_read(file, offset, &byte, 1);) {
        bool valid = read_header(file, offset, &header);
        uint64_t before = valid ? ring_size((uint32_t)(header.sequence % header.packet_count)) : 0;

        if (!valid || before > offset - covered) {
            offset += LAP_PACKET_SIZE;
            blank += LAP_PACKET_SIZE;
            continue;
        }

        const struct lap_ring *entry = entry_at(dump, offset);
        struct ring ring = {file, offset - before, header.packet_count};
        copy_ring(dump, &ring, file, entry ? hint_offset(dump, entry) : 0);
        offset = covered = ring.start + ring_size(ring.packet_count);
        blank = 0;
    }
}

void lap_history_copy_rings(struct lap_dump *dump)
{
    const struct lap_dump_request *request = dump->request;
    uint64_t unreachable = 0;

    /* The ring that the dump is about goes first, while it still holds what went wrong. */
    for (int urgent = 1; urgent >= 0; urgent--) {
        for (const struct lap_ring *entry = dump->arena->rings;
             entry < dump->arena->rings + dump->ring_count; entry++) {
            struct ring ring = {request->memory, entry->place.address, entry->place.packet_count};

            if (!ring.start || (entry->tid == request->causes[0].tid) != urgent ||
                (request->arena_file && entry->place.offset) || !is_placed(&entry->place))
                continue;
            if (ring.source)
                copy_ring(dump, &ring, ring.source,
                          dump->arena->identity.address + hint_offset(dump, entry));
            else
                unreachable++;
        }
    }
    if (request->arena_file)
        copy_file_rings(dump);
    lap_dump_lose(dump, -1, "rings", unreachable, "they were in private memory: tmpfs was full");
}

/* The note at that offset, if it is whole. */
static const struct lap_note *note_at(const struct lap_arena *arena, size_t offset)
{
    const struct lap_note *note = (const void *)(arena->notes + offset);

    if (offset > sizeof arena->notes - sizeof *note || !note->check ||
        note->size > LAP_MIN(sizeof arena->notes - sizeof *note - offset, LAP_PACKET_ROOM))
        return NULL;
    return note->check == lap_note_check(note, note->size) ? note : NULL;
}

void lap_history_add_notes(struct lap_dump *dump)
{
    LAP_LIST(struct lap_sort_item) order = {0};
    const struct lap_arena *arena = dump->arena;

    /* Sorted by the offset of the note that each belongs to, extras follow their notes. */
    for (size_t offset = 0; offset < dump->notes_size; offset += 8) {
        const struct lap_note *note = note_at(arena, offset);
        struct lap_sort_item *item = note ? LAP_LIST_ADD(&dump->scratch, &order) : NULL;

        if (item) {
            *item = (struct lap_sort_item){note->parent ? note->parent - 1 : offset, offset};
            offset += sizeof *note + LAP_ROUND_UP(note->size, 8) - 8;
        }
    }

    struct lap_history *history = order.count && lap_sort(&dump->scratch, order.items, order.count)
                                      ? lap_history_add(dump, "notes")
                                      : NULL;
    if (!history)
        return;
    LAP_FORMAT(history->name, "notes");
    for (size_t i = 0, owner = SIZE_MAX; i < order.count; i++) {
        const struct lap_note *note = (const void *)(arena->notes + order.items[i].value);

        owner = note->parent ? owner : order.items[i].value;
        if (order.items[i].key != owner)
            continue;

        struct lap_chunk *chunk = LAP_LIST_ADD(&dump->scratch, &history->chunks);
        if (!chunk)
            return;
        *chunk = (struct lap_chunk){(const void *)(note + 1), note->size, note->time, note->tid};
        memcpy(chunk->comm, note->comm, LAP_COMM_SIZE - 1);
    }
}

/* Threads are often named after their first event, so a live thread's present name wins. */
void lap_history_name_threads(struct lap_dump *dump)
{
    const struct lap_dump_request *request = dump->request;

    for (size_t h = 0; h < dump->histories.count; h++) {
        const struct lap_history *history = &dump->histories.items[h];
        const struct lap_dump_thread *thread = NULL;

        for (size_t c = 0; c < history->chunks.count; c++) {
            struct lap_chunk *chunk = &history->chunks.items[c];

            if (!c || chunk[-1].tid != chunk->tid) {
                thread = NULL;
                for (size_t t = 0; t < request->thread_count && !thread; t++)
                    thread = request->threads[t].tid == chunk->tid ? &request->threads[t] : NULL;
            }
            if (thread && thread->comm[0])
                memcpy(chunk->comm, thread->comm, LAP_COMM_SIZE - 1);
        }
    }
}
