/*
 * Lists the packets of the rings, and copies the notes.
 *
 * A running writer may lap its ring meanwhile. So its packets are copied at once, newest first, as
 * far as a share of memory allows. The rest, and all those of a process that stands still, are read
 * when they are needed. Either way a packet counts only if it has the expected sequence number both
 * before and after its records are read.
 */
#include "arena/check.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "dump/state.h"
#include "format/files.h"
#include "os/line.h"

enum {
    COPY_TRIES = 3,
    POOLED_FROM = 256 << 10,
    COPY_POOL = 20 << 20, /* Bytes for the copies of all rings, */
    OWN_SHARE = 16,       /* beyond this fraction of each, which two tries may share. */
};

struct ring {
    struct lap_memory *source;
    uint64_t start;
    uint32_t packet_count, packet_size;
    const struct lap_ring *entry; /* NULL if it is damaged. */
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
        LAP_FORMAT(history->name, "%s%lu", prefix, dump->histories.count - 1);
    return history;
}

bool lap_history_is_urgent(const struct lap_dump *dump, const struct lap_history *history)
{
    return history->chunks.count &&
           history->chunks.items[history->chunks.count - 1].tid == dump->request->causes[0].tid;
}

static bool is_shape(uint32_t packet_count, uint32_t shift)
{
    return shift <= LAP_MAX_PACKET_SHIFT && packet_count >= LAP_MIN_RING / LAP_PACKET_SIZE &&
           packet_count <= (uint32_t)LAP_MAX_RING / LAP_PACKET_SIZE >> shift;
}

static bool read_header(struct lap_memory *source, uint64_t address, struct lap_packet *header)
{
    memset(header, 0, sizeof *header);
    lap_memory_read(source, address, header, sizeof *header);
    /* With the releases in record/packet.c and lap_commit_(): what it covers is read later. */
    atomic_thread_fence(memory_order_acquire);
    return header->sequence && header->check == lap_packet_check(header) && !header->rare &&
           is_shape(header->packet_count, header->shift);
}

static uint64_t packet_address(const struct ring *ring, uint64_t sequence)
{
    return ring->start + sequence % ring->packet_count * ring->packet_size;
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

static enum outcome read_records(struct lap_memory *source, const struct lap_chunk *chunk,
                                 unsigned char *into)
{
    uint64_t after = 0;

    if (lap_memory_read(source, chunk->address + sizeof(struct lap_packet), into, chunk->size) !=
        chunk->size)
        return DAMAGED;
    /* With the fence in record/packet.c: if we saw a newer record, we see that the number went. */
    atomic_thread_fence(memory_order_acquire);
    lap_memory_read(source, chunk->address, &after, sizeof after);
    return after == chunk->sequence ? COPIED : LAPPED;
}

const unsigned char *lap_chunk_records(const struct lap_dump *dump,
                                       const struct lap_history *history,
                                       const struct lap_chunk *chunk)
{
    if (chunk->records)
        return chunk->records;
    return read_records(history->source, chunk, dump->packet) == COPIED ? dump->packet : NULL;
}

/* With `into` NULL, the records stay where they are. */
static enum outcome copy_packet(const struct ring *ring, uint64_t sequence, unsigned char *into,
                                struct lap_chunk *chunk)
{
    uint64_t address = packet_address(ring, sequence);
    struct lap_packet header;

    if (!read_header(ring->source, address, &header))
        return header.sequence ? DAMAGED : BLANK;
    if (header.sequence != sequence)
        return header.sequence > sequence ? LAPPED : DAMAGED;

    size_t size = (uint32_t)(header.published - header.origin);
    if (size > ring->packet_size - sizeof header)
        return DAMAGED;
    *chunk = (struct lap_chunk){
        into, size, header.start, header.tid, .address = address, .sequence = sequence};
    memcpy(chunk->comm, header.comm, LAP_COMM_SIZE - 1);
    return into ? read_records(ring->source, chunk, into) : COPIED;
}

struct copy {
    struct lap_chunk *chunks; /* Filled from the end. */
    unsigned char *bytes;     /* For the records of the newest `room` packets. */
    uint32_t capacity, room, count, lapped, damaged;
};

static void copy_packets(const struct ring *ring, uint64_t first, uint64_t newest, bool running,
                         struct copy *copy)
{
    uint32_t wanted = (uint32_t)LAP_MIN(newest + 1 - LAP_MIN(first, newest + 1), copy->capacity);

    copy->count = copy->lapped = copy->damaged = 0;
    for (uint32_t age = 0; age < wanted; age++) {
        struct lap_chunk *chunk = &copy->chunks[copy->capacity - 1 - copy->count];
        unsigned char *into =
            copy->count < copy->room ? copy->bytes + (size_t)copy->count * ring->packet_size : NULL;
        enum outcome outcome = copy_packet(ring, newest - age, into, chunk);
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

static uint64_t ask_newest(const struct lap_dump *dump, const struct ring *ring)
{
    uint64_t hint = 0;

    if (ring->entry)
        lap_arena_read_table(
            &dump->source, LAP_TABLE_RINGS,
            (size_t)((const char *)&ring->entry->sequence - (const char *)dump->rings), &hint,
            sizeof hint);
    return find_newest(ring, hint);
}

/* Rings of the usual size share one block, which is large enough to get huge pages. */
static unsigned char *from_pool(struct lap_dump *dump)
{
    if (!dump->copy_pool)
        dump->copy_pool = lap_scratch_alloc(&dump->scratch, COPY_POOL);
    return dump->copy_pool ? dump->copy_pool + dump->ring_copies : NULL;
}

static bool make_room(struct lap_dump *dump, const struct ring *ring, struct copy *copy,
                      uint32_t packets)
{
    if (copy->capacity >= packets)
        return true;
    copy->chunks = LAP_SCRATCH_NEW(&dump->scratch, struct lap_chunk, packets);
    copy->capacity = copy->chunks ? packets : 0;
    if (!copy->chunks || !dump->request->running || copy->room >= packets)
        return copy->chunks != NULL;

    /* Half of what is left of the pool, so that later rings get some too. */
    uint32_t own = packets / OWN_SHARE / 2;
    size_t pooled = LAP_MIN(packets - own, (COPY_POOL - dump->ring_copies) / 2 / ring->packet_size);
    size_t size = (own + pooled) * ring->packet_size;

    copy->bytes =
        own || size < POOLED_FROM ? lap_scratch_alloc(&dump->scratch, size) : from_pool(dump);
    copy->room = copy->bytes ? (uint32_t)(own + pooled) : 0;
    dump->ring_copies += pooled * ring->packet_size;
    /* Page faults now, so that they do not give a hot writer the time to lap us. */
    if (copy->bytes)
        lap_scratch_populate(copy->bytes, size);
    return true;
}

/* NULL unless the dump is one of a series. */
static struct lap_ring_progress *progress_of(const struct lap_dump *dump, const struct ring *ring)
{
    struct lap_dump_progress *all = dump->request->progress;

    for (size_t i = 0; all && i < LAP_MAX_RINGS; i++) {
        if (i == all->ring_count)
            all->rings[all->ring_count++].start = ring->start;
        if (all->rings[i].start == ring->start)
            return &all->rings[i];
    }
    return NULL;
}

/* How many events that many bytes of records hold, if they are like those of the chunk. */
static uint64_t estimate_events(const struct lap_dump *dump, const struct lap_history *history,
                                const struct lap_chunk *chunk, uint64_t bytes)
{
    const unsigned char *records = lap_chunk_records(dump, history, chunk);
    struct lap_cursor cursor = lap_cursor_over(records, records ? chunk->size : 0);
    uint64_t count = 0;

    while (lap_cursor_left(&cursor) && !cursor.overrun) {
        uint32_t header = lap_cursor_u32(&cursor);

        count += header >> 16 >= LAP_FIRST_SCHEMA;
        lap_cursor_skip(&cursor, (uint64_t)(header & 0xffff) - sizeof header);
    }
    return chunk->size ? bytes * count / chunk->size : 0;
}

/* Leaves out what the series has had, and counts what was overwritten before it could. */
static void continue_series(struct lap_dump *dump, const struct ring *ring,
                            struct lap_history *history, struct lap_ring_progress *progress)
{
    struct lap_chunk *oldest = history->chunks.items, *newest = oldest + history->chunks.count - 1;
    struct lap_dump_progress *all = dump->request->progress;
    uint64_t missed = progress->sequence ? oldest->sequence - progress->sequence : 0;

    if (oldest->sequence == progress->sequence)
        oldest->seen = progress->size;
    if (missed) {
        uint64_t bytes = missed * (ring->packet_size - sizeof(struct lap_packet)) - progress->size;

        lap_dump_lose(dump, oldest->tid, "packets", missed, "overwritten before they were read");
        all->missed_packets += missed;
        all->missed_events += estimate_events(dump, history, oldest, bytes);
    }
    progress->sequence = newest->sequence;
    progress->size = newest->size;
}

static void copy_ring(struct lap_dump *dump, const struct ring *ring)
{
    struct lap_ring_progress *progress = progress_of(dump, ring);
    uint64_t first = progress && progress->sequence ? progress->sequence : 1;
    struct copy best = {0}, other = {0};

    for (int try = 0; try < COPY_TRIES && (!try || best.lapped > best.count); try++) {
        uint64_t newest = ask_newest(dump, ring);

        if (newest < first || !make_room(dump, ring, &other,
                                         (uint32_t)LAP_MIN(newest + 2 - first, ring->packet_count)))
            break;
        /* A series must go on where it was, and has the rest next time. */
        if (dump->request->running && !progress)
            newest = ask_newest(dump, ring);
        copy_packets(ring, first, newest, dump->request->running, &other);
        if (other.count >= best.count) {
            struct copy worse = best;

            best = other;
            other = worse;
        }
    }

    int32_t tid = best.count ? best.chunks[best.capacity - 1].tid : -1;
    lap_dump_lose(dump, tid, "packets", progress ? 0 : best.lapped, LAP_LOSS_LAPPED);
    lap_dump_lose(dump, tid, "packets", best.damaged, "the newest in a ring are damaged");
    dump->result->damaged |= best.damaged > 0;

    struct lap_history *history = best.count ? lap_history_add(dump, LAP_RING_PREFIX) : NULL;
    if (history) {
        history->source = ring->source;
        history->ring = ring->entry;
        history->rare = (struct lap_range){
            ring->start + (uint64_t)ring->packet_count * ring->packet_size,
            ring->entry ? LAP_MIN(ring->entry->rare_count * LAP_PACKET_SIZE, LAP_MAX_RARE) : 0};
        history->chunks.items = best.chunks + best.capacity - best.count;
        history->chunks.count = history->chunks.capacity = best.count;
    }
    if (history && progress)
        continue_series(dump, ring, history, progress);
}

static bool is_placed(const struct lap_ring *entry)
{
    return entry->place.check == lap_ring_place_check(&entry->place) &&
           is_shape(entry->place.packet_count, entry->shift);
}

/* The entry of the ring that starts at an offset in the file. */
static const struct lap_ring *entry_at(const struct lap_dump *dump, uint64_t offset)
{
    for (size_t i = 0; i < dump->ring_count; i++)
        if ((dump->rings[i].place.offset == offset || dump->rings[i].moved_from == offset) &&
            is_placed(&dump->rings[i]))
            return &dump->rings[i];
    return NULL;
}

/* Goes by the packets, which describe their ring, so that damaged entries lose nothing. */
static void copy_file_rings(struct lap_dump *dump)
{
    struct lap_memory *file = dump->request->arena_file;
    uint64_t covered = lap_arena_head_size(dump->source.version), blank = 0;
    struct lap_packet header;
    char byte;

    for (uint64_t offset = covered;
         blank <= LAP_MAX_RING && lap_memory_read(file, offset, &byte, 1);) {
        bool valid = read_header(file, offset, &header);
        uint64_t before =
            valid ? header.sequence % header.packet_count * LAP_PACKET_SIZE << header.shift : 0;

        if (!valid || before > offset - covered) {
            offset += LAP_PACKET_SIZE;
            blank += LAP_PACKET_SIZE;
            continue;
        }

        struct ring ring = {file, offset - before, header.packet_count,
                            LAP_PACKET_SIZE << header.shift, entry_at(dump, offset - before)};
        /* What a ring left behind in the file is better than nothing. */
        if (!ring.entry || ring.entry->place.offset || !dump->request->memory)
            copy_ring(dump, &ring);
        offset = covered = ring.start + (uint64_t)ring.packet_count * ring.packet_size;
        blank = 0;
    }
}

void lap_history_copy_rings(struct lap_dump *dump)
{
    const struct lap_dump_request *request = dump->request;
    uint64_t unreachable = 0;

    /* The ring that the dump is about goes first, while it still holds what went wrong. */
    for (int urgent = 1; urgent >= 0; urgent--) {
        for (size_t i = 0; i < dump->ring_count; i++) {
            const struct lap_ring *entry = &dump->rings[i];
            struct ring ring = {request->memory, entry->place.address, entry->place.packet_count,
                                LAP_PACKET_SIZE << entry->shift % 4, entry};

            if (!ring.start || (entry->tid == request->causes[0].tid) != urgent ||
                (request->arena_file && entry->place.offset) || !is_placed(entry))
                continue;
            if (ring.source)
                copy_ring(dump, &ring);
            else
                unreachable++;
        }
    }
    if (request->arena_file)
        copy_file_rings(dump);
    lap_dump_lose(dump, -1, "rings", unreachable, "they were in private memory: tmpfs was full");
}

/* The note at that offset, if it is whole. */
static const struct lap_note *note_at(const struct lap_dump *dump, size_t offset)
{
    const struct lap_note *note = (const void *)(dump->notes + offset);

    if (offset > dump->notes_size - sizeof *note || !note->check ||
        note->size > LAP_MIN(dump->notes_size - sizeof *note - offset, LAP_PACKET_ROOM))
        return NULL;
    return note->check == lap_note_check(note, note->size) ? note : NULL;
}

void lap_history_add_notes(struct lap_dump *dump)
{
    struct lap_dump_progress *progress = dump->request->progress;
    LAP_LIST(struct lap_sort_item) order = {0};

    /* Sorted by the offset of the note that each belongs to, extras follow their notes. */
    for (size_t offset = progress ? progress->notes_size : 0; offset < dump->notes_size;
         offset += 8) {
        const struct lap_note *note = note_at(dump, offset);
        struct lap_sort_item *item = note ? LAP_LIST_ADD(&dump->scratch, &order) : NULL;

        if (item) {
            *item = (struct lap_sort_item){note->parent ? note->parent - 1 : offset, offset};
            offset += sizeof *note + LAP_ROUND_UP(note->size, 8) - 8;
        }
        if (item && progress)
            progress->notes_size = offset + 8;
    }

    struct lap_history *history = order.count && lap_sort(&dump->scratch, order.items, order.count)
                                      ? lap_history_add(dump, "")
                                      : NULL;
    if (!history)
        return;
    LAP_FORMAT(history->name, LAP_NOTES_FILE);
    for (size_t i = 0, owner = SIZE_MAX; i < order.count; i++) {
        const struct lap_note *note = (const void *)(dump->notes + order.items[i].value);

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
