#include "history/drain.h"

#include "arena/check.h"
#include "arena/clock.h"
#include "arena/digest.h"
#include "base/scope.h"
#include "dump/fields.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

enum {
    PACKETS_PER_TURN = 8, /* So that one hot ring does not starve the others. */
    WORD = sizeof(uint32_t),
};

struct place {
    uint64_t sequence; /* Of the packet that is next. */
    uint32_t taken;    /* Bytes of its records. */
    uint64_t missed;
};

struct lap_drain {
    struct lap_file_memory file;
    struct lap_arena_source source;
    struct lap_identity identity;
    struct lap_journal journal;
    LAP_VEC(struct place) places; /* By ring. */
    uint32_t state_digest;

    /* Copies of the schemas, and those that have been looked up in them. */
    struct lap_scratch scratch;
    struct lap_tables tables;
    struct lap_schema **schemas;
    bool schemas_are_fresh;

    bool secrets_are_fresh, undumpable;
    size_t secret_count;
    struct lap_range secrets[LAP_MAX_SECRETS + 1];
};

void lap_drain_tools_free(struct lap_drain_tools *tools)
{
    lap_block_coder_free(&tools->coder);
    free(LAP_TAKE(tools->records));
}

struct lap_drain *lap_drain_open(int arena, const struct lap_identity *identity,
                                 const char *dump_folder)
{
    struct lap_drain *drain = calloc(1, sizeof *drain);

    if (!drain)
        return NULL;
    drain->file = lap_file_memory(fcntl(arena, F_DUPFD_CLOEXEC, 0));
    drain->source =
        (struct lap_arena_source){&drain->file.memory, NULL, identity->address, identity->version};
    drain->identity = *identity;
    drain->journal = lap_journal_at(lap_journal_path(dump_folder, identity));
    if (drain->file.fd >= 0 && drain->journal.path)
        return drain;
    lap_drain_close(drain);
    return NULL;
}

void lap_drain_close(struct lap_drain *drain)
{
    if (!drain)
        return;
    lap_journal_close(&drain->journal);
    lap_close_at_exit(&drain->file.fd);
    lap_scratch_free(&drain->scratch);
    LAP_VEC_FREE(&drain->places);
    free(drain);
}

struct lap_journal *lap_drain_journal(struct lap_drain *drain)
{
    return &drain->journal;
}

static void copy_schemas(struct lap_drain *drain)
{
    lap_scratch_free(&drain->scratch);
    drain->tables = (struct lap_tables){0};
    lap_arena_copy_table(&drain->source, LAP_TABLE_INDEX, &drain->scratch, &drain->tables);
    lap_arena_copy_table(&drain->source, LAP_TABLE_SCHEMAS, &drain->scratch, &drain->tables);
    drain->schemas = LAP_SCRATCH_NEW(&drain->scratch, struct lap_schema *, LAP_MAX_SCHEMAS);
    drain->schemas_are_fresh = true;
}

/* It lasts until the next call. NULL if the arena has none. */
static const struct lap_schema *schema_of(struct lap_drain *drain, uint32_t id)
{
    struct lap_schema schema;

    if (id < LAP_FIRST_SCHEMA || id >= LAP_MAX_SCHEMAS)
        return NULL;
    if (drain->schemas && drain->schemas[id])
        return drain->schemas[id];
    if (!drain->schemas_are_fresh &&
        !(drain->schemas && lap_schema_get(&drain->tables, id, &schema)))
        copy_schemas(drain);
    if (!drain->schemas || !lap_schema_get(&drain->tables, id, &schema) ||
        !(drain->schemas[id] = LAP_SCRATCH_NEW(&drain->scratch, struct lap_schema, 1)))
        return NULL;
    *drain->schemas[id] = schema;
    return drain->schemas[id];
}

static bool is_clocked(const struct lap_schema *schema)
{
    return schema->kind != LAP_KIND_BURST_ && schema->kind != LAP_KIND_EXTRA_;
}

static void add_column(struct lap_row_layout *layout, size_t width, bool is_number)
{
    if (width && layout->count < LAP_MAX_COLUMNS)
        layout->widths[layout->count++] = (uint16_t)(width | (is_number ? 0 : LAP_RAW_COLUMN));
}

static void describe(void *context, const uint8_t *record, size_t size, struct lap_row_layout *out)
{
    struct lap_cursor body = lap_cursor_over(record, size);
    uint32_t id = lap_cursor_u32(&body) >> 16;
    const struct lap_schema *schema = schema_of(context, id);

    out->clocked = id == LAP_ID_CLOCK || (schema && is_clocked(schema));
    if (out->clocked && lap_cursor_skip(&body, WORD))
        add_column(out, WORD, true);
    for (size_t i = 0; schema && i < schema->count; i++) {
        struct lap_step_field field = {schema->fields[i].type};
        size_t start = body.position;

        lap_field_take(&body, &field);
        if (body.overrun)
            return;

        /* The numbers that come before a field's bytes: an address, a length, a checksum. */
        size_t numbers = body.position - start - field.size;
        for (size_t width = 8, count = 0; width && count < 3; width /= 2)
            for (; numbers >= width && count < 3; numbers -= width, count++)
                add_column(out, width, true);
        add_column(out, numbers + field.size, false);
    }
}

/* Read after the packet, so that it has every secret that was named before any of its events. */
static void read_secrets(struct lap_drain *drain)
{
    uint32_t undumpable = 0;

    lap_arena_read(&drain->source, offsetof(struct lap_arena, undumpable), &undumpable,
                   sizeof undumpable);
    drain->undumpable = undumpable == 1 && !(drain->identity.flags & LAP_MEMORY_ALWAYS);
    lap_arena_read(&drain->source, offsetof(struct lap_arena, secrets), drain->secrets,
                   LAP_MAX_SECRETS * sizeof *drain->secrets);
    drain->secrets[LAP_MAX_SECRETS] = drain->identity.environment;
    drain->secret_count = 0;
    for (size_t i = 0; i <= LAP_MAX_SECRETS; i++)
        if (drain->secrets[i].size)
            drain->secrets[drain->secret_count++] = drain->secrets[i];
    drain->secrets_are_fresh = true;
}

static bool is_secret(struct lap_drain *drain, const struct lap_step_field *field)
{
    const struct lap_dump tags = {.tag_bits = lap_arch_info(drain->identity.arch)->tag_bits};

    if (!drain->secrets_are_fresh)
        read_secrets(drain);
    for (size_t n = 0; n < lap_field_piece_count(field); n++) {
        struct lap_ref piece = lap_field_piece(&tags, field, n);

        for (const struct lap_range *secret = drain->secrets;
             secret < drain->secrets + drain->secret_count; secret++)
            if (piece.address - secret->start < secret->size ||
                secret->start - piece.address < LAP_MIN(piece.length, field->size))
                return true;
    }
    return drain->undumpable;
}

static void strip_references(struct lap_drain *drain, const struct lap_schema *schema,
                             uint8_t *record, size_t size)
{
    struct lap_cursor body = lap_cursor_over(record, size);

    lap_cursor_skip(&body, is_clocked(schema) ? 2 * WORD : WORD);
    for (size_t i = 0; i < schema->count; i++) {
        struct lap_step_field field = {schema->fields[i].type};
        size_t flags_at = body.position + sizeof(uint64_t);

        lap_field_take(&body, &field);
        if (field.type != LAP_FIELD_REF_ || body.overrun)
            continue;
        if (field.flags & LAP_CHECK)
            lap_put_(record + flags_at + sizeof(uint64_t), 0, sizeof field.checksum);
        if (field.size && is_secret(drain, &field)) {
            memset(record + body.position - field.size, 0, field.size);
            record[flags_at] |= LAP_REF_WITHHELD;
        }
    }
}

static bool has_reference(const struct lap_schema *schema)
{
    for (size_t i = 0; schema && i < schema->count; i++)
        if (schema->fields[i].type == LAP_FIELD_REF_)
            return true;
    return false;
}

/*
 * Wipes two things. Kept heads of secret memory, which must not reach the disk. And checksums,
 * which do not compress, and which the history has no memory to compare with.
 */
static void strip_records(struct lap_drain *drain, uint8_t *records, size_t size)
{
    uint32_t harmless[256] = {
        0}; /* First words that have been looked up, by their id's low byte. */

    drain->secrets_are_fresh = false;
    for (uint32_t at = 0, word; size - at >= WORD; at += word & 0xffff) {
        memcpy(&word, records + at, sizeof word);
        if ((word & 0xffff) < WORD || (word & 0xffff) > size - at)
            return;
        if (harmless[word >> 16 & 0xff] == word)
            continue;

        const struct lap_schema *schema = schema_of(drain, word >> 16);
        if (has_reference(schema))
            strip_references(drain, schema, records + at, word & 0xffff);
        else
            harmless[word >> 16 & 0xff] = word;
    }
}

static int append(struct lap_drain *drain, struct lap_drain_tools *tools, struct lap_block block)
{
    const struct lap_block *packed =
        lap_block_pack(&tools->coder, block, tools->records, describe, drain);

    return packed ? lap_journal_append(&drain->journal, packed, tools->segment_limit) : ENOMEM;
}

/* Copies what is new of a packet, and describes it. False if the packet is no longer there. */
static bool copy_piece(struct lap_drain *drain, const struct lap_ring *ring,
                       const struct place *place, uint8_t *records, struct lap_block *out)
{
    struct lap_memory *file = &drain->file.memory;
    size_t packet_size = (size_t)LAP_PACKET_SIZE << ring->shift;
    uint64_t address =
        ring->place.offset + place->sequence % ring->place.packet_count * packet_size;
    struct lap_packet header = {0};
    uint64_t after = 0;

    lap_memory_read(file, address, &header, sizeof header);
    /* These two fences have the same partners as those in dump/history.c. */
    atomic_thread_fence(memory_order_acquire);

    uint32_t size = header.published - header.origin;
    if (header.sequence != place->sequence || header.check != lap_packet_check(&header) ||
        size > packet_size - sizeof header || size < place->taken)
        return false;
    size -= place->taken;
    if (lap_memory_read(file, address + sizeof header + place->taken, records, size) != size)
        return false;
    atomic_thread_fence(memory_order_acquire);
    lap_memory_read(file, address, &after, sizeof after);

    *out = (struct lap_block){
        .offset = (uint16_t)place->taken,
        .size = (uint16_t)size,
        .time_ns = lap_clock_ns(CLOCK_MONOTONIC),
        .missed = place->missed,
        .sequence = place->sequence,
        .start = header.start,
        .tid = header.tid,
        .shift = ring->shift,
    };
    memcpy(out->comm, header.comm, LAP_COMM_SIZE - 1);
    return after == place->sequence;
}

static void skip_to(struct place *place, uint64_t sequence)
{
    *place = (struct place){sequence, 0, place->missed + (sequence - place->sequence)};
}

static void take_packet(struct lap_drain *drain, struct lap_drain_tools *tools, size_t index,
                        const struct lap_ring *ring, struct lap_drained *result)
{
    struct place *place = &drain->places.items[index];
    bool is_full = place->sequence < ring->sequence;
    struct lap_block block;

    if (!copy_piece(drain, ring, place, tools->records, &block)) {
        if (is_full)
            skip_to(place, place->sequence + 1);
        return;
    }
    if (!block.size && !is_full)
        return;
    block.kind = is_full ? LAP_BLOCK_LAST_PIECE : LAP_BLOCK_PIECE;
    block.ring = (uint16_t)index;
    drain->schemas_are_fresh = false;
    strip_records(drain, tools->records, block.size);

    int error = append(drain, tools, block);
    result->error = error ? error : result->error;
    result->blocks += !error;
    if (!error)
        *place = (struct place){place->sequence + is_full, is_full ? 0 : place->taken + block.size};
    else if (is_full)
        skip_to(place, place->sequence + 1);
}

static void take_ring(struct lap_drain *drain, struct lap_drain_tools *tools, size_t index,
                      const struct lap_ring *ring, bool all, struct lap_drained *result)
{
    struct place *place = &drain->places.items[index];
    uint64_t newest = ring->sequence, count = ring->place.packet_count;

    if (!ring->place.offset || ring->place.check != lap_ring_place_check(&ring->place) || !count ||
        count > LAP_MAX_RING / LAP_PACKET_SIZE || ring->shift > LAP_MAX_PACKET_SHIFT ||
        newest < place->sequence)
        return;
    if (newest - place->sequence >= count)
        skip_to(place, newest - count + 1);

    uint64_t waiting = newest - place->sequence,
             turn = all ? waiting + 1 : LAP_MIN(waiting, PACKETS_PER_TURN);
    result->urgency = LAP_MAX(result->urgency, (double)waiting / (double)count);
    result->is_behind |= turn < waiting;
    while (turn-- > 0)
        take_packet(drain, tools, index, ring, result);
}

void lap_drain_take(struct lap_drain *drain, struct lap_drain_tools *tools, bool all,
                    struct lap_drained *result)
{
    struct lap_ring rings[64];
    uint32_t count = 0;

    lap_arena_read(&drain->source, offsetof(struct lap_arena, ring_count), &count, sizeof count);
    count = LAP_MIN(count, LAP_MAX_RINGS);
    while (drain->places.count < count && LAP_VEC_PUSH(&drain->places, ((struct place){1})))
        ;
    if (!tools->records && !(tools->records = calloc(1, LAP_RECORDS_ROOM)))
        return;
    for (size_t i = 0; i < drain->places.count; i++) {
        if (i % LAP_COUNT(rings) == 0)
            lap_arena_read_table(&drain->source, LAP_TABLE_RINGS, i * sizeof *rings, rings,
                                 LAP_MIN(drain->places.count - i, LAP_COUNT(rings)) *
                                     sizeof *rings);
        take_ring(drain, tools, i, &rings[i % LAP_COUNT(rings)], all, result);
    }
}

int lap_drain_mark(struct lap_drain *drain, struct lap_drain_tools *tools, uint64_t time_ns)
{
    int64_t wall_offset_ns =
        (int64_t)(lap_clock_ns(CLOCK_REALTIME) - lap_clock_ns(CLOCK_MONOTONIC));

    return append(drain, tools,
                  (struct lap_block){.kind = LAP_BLOCK_MARK,
                                     .time_ns = time_ns,
                                     .wall_offset_ns = wall_offset_ns});
}

struct state {
    struct lap_drain *drain;
    int fd;
    uint32_t digest;
    bool failed;
};

/* Pages of zeros stay holes. */
static void put_state(struct state *state, uint64_t offset, const uint8_t *bytes, size_t size)
{
    enum {
        PAGE = 4096
    };

    state->digest = state->digest * 31 + lap_digest(bytes, size);
    for (size_t at = 0, step; (step = LAP_MIN(PAGE, size - at)); at += step)
        if (bytes[at] || memcmp(bytes + at, bytes + at + 1, step - 1) != 0)
            state->failed |=
                pwrite(state->fd, bytes + at, step, (off_t)(offset + at)) != (ssize_t)step;
}

/* Leaves out what changes all the time, so that an idle state is written only once. */
static void calm_rings(void *part, size_t size)
{
    for (struct lap_ring *ring = part; (char *)(ring + 1) <= (char *)part + size; ring++) {
        ring->sequence = 0;
        ring->heartbeats = 0;
    }
}

static void put_parts(struct state *state, enum lap_table table)
{
    struct lap_part_place place;

    for (unsigned part = 1; part < LAP_TABLE_PARTS; part++) {
        if (!lap_arena_find_part(&state->drain->source, table, part, &place) || !place.offset)
            continue;

        LAP_AUTO_FREE uint8_t *bytes = malloc(lap_part_size(part));
        size_t size = bytes ? lap_memory_read(&state->drain->file.memory, place.offset, bytes,
                                              lap_part_size(part))
                            : 0;
        state->failed |= !bytes;
        if (table == LAP_TABLE_RINGS && bytes)
            calm_rings(bytes, size);
        if (size)
            put_state(state, place.offset, bytes, size);
    }
}

int lap_drain_copy_state(struct lap_drain *drain)
{
    LAP_AUTO_CLOSE int fd = memfd_create("lastlap-state", MFD_CLOEXEC);
    LAP_AUTO_FREE struct lap_arena *head = aligned_alloc(_Alignof(struct lap_arena), sizeof *head);
    struct state state = {drain, fd};

    if (fd < 0 || !head || !lap_arena_read(&drain->source, 0, head, sizeof *head))
        return -1;
    memset(&head->fault, 0, sizeof head->fault);
    memset(&head->late, 0, sizeof head->late);
    head->dumping = 0;
    calm_rings(head->first_parts[LAP_TABLE_RINGS], LAP_FIRST_PART_SIZE);
    put_state(&state, 0, (const uint8_t *)head, sizeof *head);
    for (enum lap_table table = 0; table < LAP_TABLE_ANNEX; table++)
        put_parts(&state, table);
    if (state.failed || (state.digest | 1) == drain->state_digest)
        return -1;
    drain->state_digest = state.digest | 1;
    return lap_take_fd(&fd);
}

void lap_drain_forget_state(struct lap_drain *drain)
{
    drain->state_digest = 0;
}
