/*
 * Adds, for each ring, a history of the rare events that were saved from it: see record/rare.h.
 *
 * Of each id it takes the newest entries, back to the first gap. So the events of an id are
 * consecutive from its oldest here to its newest in the ring.
 */
#include "arena/check.h"
#include "base/macros.h"
#include "dump/state.h"
#include "format/files.h"

enum {
    COPY_TRIES = 3,
    MOST_KEPT = 16 << 20, /* Bytes, of all rings. */
    TIME_RECORDS = 4 + sizeof(struct lap_instant) + 8,
};

struct id_state {
    uint32_t oldest;   /* The number of the oldest event that is taken. */
    uint32_t name;     /* For a span, 1 + its name's place in `cutoffs`. */
    uint64_t position; /* From here on no event is missing. */
    bool seen, ended;
};

struct saved {
    struct lap_dump *dump;
    struct lap_scratch scratch;
    unsigned char *packets;
    LAP_LIST(struct lap_sort_item) order; /* Positions, and offsets in `packets`: 0 if left out. */
    struct id_state *ids;
    uint64_t *cutoffs; /* By a hash of a span's name. */
};

/* The position of the ring's oldest record. All saved ones are lower. */
#define RING_START (UINT64_C(1) << 48)

static struct lap_rare_entry entry_at(const struct saved *saved, size_t offset, uint32_t *header)
{
    struct lap_rare_entry entry;

    memcpy(&entry, saved->packets + offset, sizeof entry);
    memcpy(header, saved->packets + offset + sizeof entry, sizeof *header);
    return entry;
}

/* Returns whether no packet was replaced meanwhile. One that was is left empty. */
static bool copy_packets(struct saved *saved, const struct lap_history *ring)
{
    bool steady = true;

    for (size_t i = 0; i < ring->rare.size / LAP_PACKET_SIZE; i++) {
        struct lap_packet *packet = (void *)(saved->packets + i * LAP_PACKET_SIZE);
        uint64_t address = ring->rare.start + i * LAP_PACKET_SIZE;

        memset(packet, 0, sizeof *packet);
        lap_memory_read(ring->source, address, packet, sizeof *packet);
        /* With the releases in record/rare_store.c: what the header covers is read later. */
        atomic_thread_fence(memory_order_acquire);

        size_t size = packet->published - packet->origin;
        if (!packet->rare || packet->check != lap_packet_check(packet) || size > LAP_PACKET_ROOM ||
            lap_memory_read(ring->source, address + sizeof *packet, packet->records, size) != size)
            packet->published = packet->origin;
        /* Slot 0 is the last to be used for the first time. */
        if (i && !packet->sequence && !((struct lap_packet *)(void *)saved->packets)->sequence)
            break;
    }
    atomic_thread_fence(memory_order_acquire);
    for (size_t i = 0; saved->dump->request->running && i < ring->rare.size / LAP_PACKET_SIZE;
         i++) {
        struct lap_packet *packet = (void *)(saved->packets + i * LAP_PACKET_SIZE);
        uint64_t sequence = 0;

        if (packet->published == packet->origin)
            continue;
        lap_memory_read(ring->source, ring->rare.start + i * LAP_PACKET_SIZE, &sequence,
                        sizeof sequence);
        if (sequence != packet->sequence) {
            packet->published = packet->origin;
            steady = false;
        }
    }
    return steady;
}

/* Lists the entries whose events are no longer in the ring. */
static void list_entries(struct saved *saved, size_t start, const struct lap_chunk *oldest)
{
    const struct lap_packet *packet = (const void *)(saved->packets + start);
    size_t at = start + sizeof *packet, end = at + (packet->published - packet->origin);
    struct lap_rare_entry entry;
    uint32_t header;

    for (; packet->tid == oldest->tid && at + sizeof entry + sizeof header <= end;
         at += sizeof entry + entry.size) {
        entry = entry_at(saved, at, &header);
        if (entry.size < sizeof header || entry.size > end - at - sizeof entry)
            return;

        int32_t age = (int32_t)((uint32_t)oldest->sequence - entry.sequence);
        struct lap_sort_item *item = age > 0 && header >> 16 < LAP_MAX_SCHEMAS
                                         ? LAP_LIST_ADD(&saved->scratch, &saved->order)
                                         : NULL;
        if (item)
            *item = (struct lap_sort_item){RING_START - ((uint64_t)age << 16) + entry.offset, at};
    }
}

static uint32_t span_name(const struct lap_dump *dump, uint32_t id)
{
    struct lap_schema schema;

    if (!lap_schema_get(&dump->tables, id, &schema) ||
        (schema.kind != LAP_KIND_BEGIN_ && schema.kind != LAP_KIND_END_))
        return 0;
    return 1 + lap_crc32c(schema.name.start, schema.name.size) % (LAP_MAX_SCHEMAS * 4);
}

/* Leaves out gaps, what lies before them, and second copies of entries that were being moved. */
static void keep_consecutive(struct saved *saved)
{
    for (size_t i = saved->order.count; i-- > 0;) {
        struct lap_sort_item *item = &saved->order.items[i];
        uint32_t header;
        struct lap_rare_entry entry = entry_at(saved, item->value, &header);
        struct id_state *id = &saved->ids[header >> 16];

        if (!id->seen)
            *id = (struct id_state){entry.number + 1, span_name(saved->dump, header >> 16),
                                    RING_START, true};
        if (entry.number != id->oldest)
            id->ended |= !(header & 0xffff) || entry.number + 1 != id->oldest;
        if (id->ended || entry.number == id->oldest) {
            item->value = 0;
            continue;
        }
        id->oldest = entry.number;
        id->position = entry.number ? item->key : 0;
    }
}

/* A span must not lose one end alone, so all ids of its name start where the shortest does. */
static void keep_whole_spans(struct saved *saved)
{
    for (size_t i = 0; i < LAP_MAX_SCHEMAS; i++) {
        const struct id_state *id = &saved->ids[i];

        if (id->name)
            saved->cutoffs[id->name - 1] = LAP_MAX(saved->cutoffs[id->name - 1], id->position);
    }
    for (size_t i = 0; i < saved->order.count; i++) {
        struct lap_sort_item *item = &saved->order.items[i];
        uint32_t header;

        if (!item->value)
            continue;
        entry_at(saved, item->value, &header);

        uint32_t name = saved->ids[header >> 16].name;
        if (name && item->key < saved->cutoffs[name - 1])
            item->value = 0;
    }
}

/* Each event follows two records that give it its time. */
static unsigned char *put_event(unsigned char *at, struct lap_rare_entry entry, const void *records)
{
    at = lap_put_(at, LAP_ID_INSTANT << 16 | (4 + sizeof entry.base), 4);
    at = mempcpy(at, &entry.base, sizeof entry.base);
    at = lap_put_(lap_put_(at, LAP_ID_CLOCK << 16 | 8, 4), entry.ticks, 4);
    return mempcpy(at, records, entry.size);
}

/* Returns the bytes that the history takes. */
static size_t add_history(struct saved *saved, struct lap_chunk like, size_t room)
{
    struct lap_dump *dump = saved->dump;
    size_t size = 0, count = 0;
    uint32_t header;

    for (size_t i = 0; i < saved->order.count; i++) {
        if (saved->order.items[i].value) {
            size += TIME_RECORDS + entry_at(saved, saved->order.items[i].value, &header).size;
            count++;
        }
    }

    unsigned char *at = size && size <= room ? lap_scratch_alloc(&dump->scratch, size) : NULL;
    struct lap_history *history = at ? lap_history_add(dump, LAP_RARE_PREFIX) : NULL;
    struct lap_chunk *chunk = NULL;
    if (!history) {
        lap_dump_lose(dump, like.tid, "rare events", count, "all threads together have too many");
        return 0;
    }
    for (size_t i = 0; i < saved->order.count; i++) {
        size_t offset = saved->order.items[i].value;

        if (!offset)
            continue;

        struct lap_rare_entry entry = entry_at(saved, offset, &header);
        if (!chunk || chunk->size + TIME_RECORDS + entry.size > LAP_PACKET_SIZE) {
            if (!(chunk = LAP_LIST_ADD(&dump->scratch, &history->chunks)))
                break;
            *chunk = (struct lap_chunk){.records = at, .start = entry.base, .tid = like.tid};
            memcpy(chunk->comm, like.comm, sizeof chunk->comm);
        }
        at = put_event(at, entry, saved->packets + offset + sizeof entry);
        chunk->size = (size_t)(at - chunk->records);
    }
    return size;
}

/* Reads and chooses. It allocates only from its own scratch. */
static bool gather(struct saved *saved, const struct lap_history *ring)
{
    saved->packets = lap_scratch_alloc_sparse(&saved->scratch, ring->rare.size);
    if (!saved->packets)
        return false;
    for (int try = 1; !copy_packets(saved, ring) && try < COPY_TRIES; try++)
        ;
    for (size_t start = 0; start < ring->rare.size; start += LAP_PACKET_SIZE)
        list_entries(saved, start, ring->chunks.items);
    if (!saved->order.count || !lap_sort(&saved->scratch, saved->order.items, saved->order.count))
        return false;
    saved->ids = lap_scratch_alloc_sparse(&saved->scratch, LAP_MAX_SCHEMAS * sizeof *saved->ids);
    saved->cutoffs =
        lap_scratch_alloc_sparse(&saved->scratch, 4 * (size_t)LAP_MAX_SCHEMAS * sizeof(uint64_t));
    if (!saved->ids || !saved->cutoffs)
        return false;
    keep_consecutive(saved);
    keep_whole_spans(saved);
    return true;
}

void lap_history_add_rare(struct lap_dump *dump)
{
    size_t count = dump->histories.count, room = MOST_KEPT;

    for (int urgent = 1; urgent >= 0; urgent--) {
        for (size_t i = 0; i < count; i++) {
            const struct lap_history *ring = &dump->histories.items[i];
            struct saved saved = {dump};

            if (!ring->rare.size || ring->chunks.items[0].sequence == 1 ||
                lap_history_is_urgent(dump, ring) != urgent)
                continue;

            size_t place = dump->histories.count;
            if (gather(&saved, ring))
                room -= add_history(&saved, ring->chunks.items[0], room);
            dump->histories.items[i].rare_history = place < dump->histories.count ? place : 0;
            dump->scratch.exhausted |= saved.scratch.exhausted;
            lap_scratch_free(&saved.scratch);
        }
    }
}
