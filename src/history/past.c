#include "history/past.h"

#include "base/file.h"
#include "base/scope.h"
#include "format/files.h"

enum {
    MOST_READINGS = 4096, /* Of the clock, for one line through the whole history. */
    /* Two fits of the clock differ by less. A rare event so near the start is left out, not
     * doubled. */
    CLOCK_MARGIN_NS = 100000,
};

void lap_past_close(struct lap_past *past)
{
    if (!past)
        return;
    LAP_VEC_FREE(&past->segments);
    LAP_VEC_FREE(&past->rings);
    lap_block_coder_free(&past->coder);
    lap_scratch_free(&past->dump.scratch);
    lap_pool_free(&past->pool);
    free(past);
}
LAP_DEFINE_AUTO(struct lap_past, lap_past_close)

static struct lap_past_ring *ring_at(struct lap_past *past, size_t index)
{
    while (past->rings.count <= index)
        if (!LAP_VEC_PUSH(&past->rings, ((struct lap_past_ring){0})))
            return NULL;
    return &past->rings.items[index];
}

/* An aligned copy. NULL if the file is too short, or when out of memory. */
static void *take_array(struct lap_past *past, struct lap_cursor *in, uint64_t count, size_t size)
{
    const uint8_t *bytes = lap_cursor_take(in, count * size);
    void *copy = bytes ? lap_scratch_alloc(&past->dump.scratch, count * size) : NULL;

    return copy ? memcpy(copy, bytes, count * size) : NULL;
}

static bool take_tables(struct lap_past *past, struct lap_cursor *in)
{
    const struct lap_junction *junction = &past->junction;
    struct lap_dump *dump = &past->dump;
    unsigned char *index = take_array(past, in, junction->index_size, 1);
    unsigned char *schemas = take_array(past, in, junction->schemas_size, 1);
    struct lap_range *secrets = take_array(past, in, junction->secret_count, sizeof *secrets);
    struct lap_cut *cuts = take_array(past, in, junction->cut_count, sizeof *cuts);

    if (!index || !schemas || !secrets || !cuts || lap_cursor_left(in))
        return false;
    dump->tables.of[LAP_TABLE_INDEX].parts[0] = junction->index_size ? index : NULL;
    dump->tables.of[LAP_TABLE_INDEX].copy_size = junction->index_size;
    dump->tables.of[LAP_TABLE_SCHEMAS].parts[0] = junction->schemas_size ? schemas : NULL;
    dump->tables.of[LAP_TABLE_SCHEMAS].copy_size = junction->schemas_size;
    dump->secrets.items = secrets;
    dump->secrets.count = junction->secret_count;
    for (struct lap_cut *cut = cuts; cut < cuts + junction->cut_count; cut++) {
        struct lap_past_ring *ring = cut->ring < LAP_MAX_RINGS ? ring_at(past, cut->ring) : NULL;

        if (!ring)
            return false;
        cut->rare[sizeof cut->rare - 1] = '\0';
        cut->first_ns = LAP_MIN(cut->first_ns, LAP_LATEST_TIME_NS);
        cut->last_ns = LAP_MIN(cut->last_ns, LAP_LATEST_TIME_NS - 1);
        ring->cut = cut;
    }
    return true;
}

/* Sets the writer up as it was for the dump, but with no memory to read. */
static bool prepare_writer(struct lap_past *past)
{
    static const struct lap_dump_cause no_cause = {.tid = -1};
    struct lap_junction *junction = &past->junction;
    struct lap_dump *dump = &past->dump;

    dump->arena = lap_scratch_alloc_sparse(&dump->scratch, sizeof *dump->arena);
    past->piece = lap_scratch_alloc(&dump->scratch, LAP_RECORDS_ROOM);
    dump->packet = lap_scratch_alloc(&dump->scratch, LAP_LARGEST_PACKET);
    past->stream_buffer = lap_scratch_alloc(&dump->scratch, LAP_STREAM_BUFFER);
    if (!dump->arena || !past->piece || !dump->packet || !past->stream_buffer)
        return false;
    junction->refs[0][LAP_MAX_RULES - 1] = junction->refs[1][LAP_MAX_RULES - 1] = '\0';
    dump->arena->identity = (struct lap_identity){
        .version = LAP_ARENA_VERSION,
        .pid = junction->pid,
        .arch = junction->arch,
        .start = junction->start,
        .ns_per_tick = junction->ns_per_tick,
    };
    memcpy(dump->arena->identity.refs, junction->refs[0], LAP_MAX_RULES);
    past->request =
        (struct lap_dump_request){.causes = &no_cause, .cause_count = 1, .refs = junction->refs[1]};
    dump->request = &past->request;
    dump->result = &past->result;
    dump->is_long_history = true;
    dump->withhold_memory = junction->withhold_memory;
    dump->tag_bits = lap_arch_info(junction->arch)->tag_bits;
    lap_classes_load(dump);
    return !dump->scratch.exhausted;
}

static int read_junction(struct lap_past *past, const struct lap_segment_file *file,
                         struct lap_error *err)
{
    LAP_SCOPED(lap_file_unmap) struct lap_file mapped = {0};
    int status = file->path ? lap_file_map(file->path, &mapped, err) : 0;
    struct lap_cursor in = file->path ? lap_cursor_over(mapped.data, mapped.size)
                                      : lap_cursor_over(file->data, file->size);
    struct lap_junction *junction = &past->junction;

    if (status < 0)
        return status;
    lap_cursor_copy(&in, junction, sizeof *junction);

    bool is_one = memcmp(junction->magic, LAP_JUNCTION_MAGIC, sizeof junction->magic) == 0;
    if (is_one && junction->version > LAP_JUNCTION_VERSION)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "a later lastlap wrote this long history");
    if (!is_one || !take_tables(past, &in))
        return lap_fail(err, LAP_BAD_DATA, in.position,
                        "this file is damaged, so the long history cannot be read");
    return prepare_writer(past) ? 0 : lap_fail_memory(err);
}

bool lap_past_is_on(const struct lap_past *past, const struct lap_block *block, enum lap_side side)
{
    const struct lap_cut *cut = past->rings.items[block->ring].cut;

    if (!cut)
        return (block->start.clock_ns > past->junction.time_ns) == (side == LAP_SIDE_AFTER);
    return side == LAP_SIDE_PAST ? block->sequence < cut->first_sequence
                                 : block->sequence >= cut->last_sequence;
}

static bool note_block(struct lap_past *past, struct lap_past_segment *segment,
                       const struct lap_block *block)
{
    struct lap_past_ring *ring = ring_at(past, block->ring);

    if (!ring)
        return false;
    segment->rings[block->ring / 64 % LAP_COUNT(segment->rings)] |= UINT64_C(1) << block->ring % 64;
    if (!ring->oldest.sequence && !block->offset)
        ring->oldest = *block;
    for (enum lap_side side = 0; ring->oldest.sequence && side < LAP_SIDES; side++)
        ring->has[side] |= past->shows[side] && lap_past_is_on(past, block, side);
    if (ring->has[LAP_SIDE_PAST] &&
        (!past->first_ns || ring->oldest.start.clock_ns < past->first_ns))
        past->first_ns = ring->oldest.start.clock_ns;
    if (ring->has[LAP_SIDE_AFTER])
        past->last_ns = LAP_MAX(past->last_ns, block->time_ns);
    return true;
}

struct survey {
    lap_block_list blocks;
    LAP_VEC(struct lap_instant) readings;
};

static void end_survey(struct survey *survey)
{
    LAP_VEC_FREE(&survey->blocks);
    LAP_VEC_FREE(&survey->readings);
}

/* One pass over the headers. This is also when their damage is reported. */
static int survey(struct lap_past *past, struct lap_error *err)
{
    LAP_SCOPED(end_survey) struct survey found = {0};
    size_t count = past->segments.count, share = MOST_READINGS / LAP_MAX(count, 1);

    for (size_t i = 0; i < count; i++) {
        struct lap_past_segment *segment = &past->segments.items[i];
        int status =
            lap_segment_list(&segment->file, LAP_ALL_RINGS, past->problems, &found.blocks, err);
        size_t readings = i % (count / MOST_READINGS + 1) ? 0 : LAP_MAX(share, 1);

        if (status < 0)
            return status;
        for (size_t n = 0; n < found.blocks.count; n++) {
            const struct lap_block *block = &found.blocks.items[n].block;
            bool is_reading = readings && n % (found.blocks.count / readings + 1) == 0;

            if (block->kind != LAP_BLOCK_MARK &&
                (!note_block(past, segment, block) ||
                 (is_reading && !LAP_VEC_PUSH(&found.readings, block->start))))
                return lap_fail_memory(err);
        }
    }
    LAP_VEC_FOR (ring, &past->rings)
        if (ring->cut && !LAP_VEC_PUSH(&found.readings, ring->cut->start))
            return lap_fail_memory(err);
    lap_timebase_fit(&past->dump, found.readings.items, found.readings.count);
    return 0;
}

static bool add_segment(struct lap_past *past, struct lap_segment_file file)
{
    file.label = lap_pool_string(&past->pool, file.label);
    if (file.path && !(file.path = lap_pool_string(&past->pool, file.path)))
        return false;
    return file.label && LAP_VEC_PUSH(&past->segments, ((struct lap_past_segment){file}));
}

int lap_past_open(const struct lap_segment_file *files, size_t count, struct lap_problems *problems,
                  struct lap_past **out, struct lap_error *err)
{
    LAP_AUTO(lap_past_close) struct lap_past *past = calloc(1, sizeof *past);
    const struct lap_segment_file *junction = NULL;

    if (!past)
        return lap_fail_memory(err);
    past->problems = problems;
    for (const struct lap_segment_file *file = files; file < files + count; file++) {
        const char *name = basename(file->label);

        junction = strcmp(name, LAP_JUNCTION_FILE) == 0 ? file : junction;
        past->shows[LAP_SIDE_PAST] |= strcmp(name, LAP_PAST_FLAG) == 0;
        past->shows[LAP_SIDE_AFTER] |= strcmp(name, LAP_AFTER_FLAG) == 0;
        if (lap_is_numbered(name, LAP_SEGMENT_PREFIX) && !add_segment(past, *file))
            return lap_fail_memory(err);
    }

    int status = 0;
    if (past->segments.count && !junction)
        status = lap_fail_in(
            err, past->segments.items->file.label,
            lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                     "the long history cannot be read without its file " LAP_JUNCTION_FILE));
    else if (past->segments.count &&
             (status = lap_fail_in(err, junction->label, read_junction(past, junction, err))) == 0)
        status = survey(past, err);
    if (status == 0)
        *out = LAP_TAKE(past);
    return status;
}

int64_t lap_past_rare_until(const struct lap_past *past, size_t ring)
{
    const struct lap_block *oldest = &past->rings.items[ring].oldest;
    uint64_t start_ns = LAP_MIN(oldest->start.clock_ns, LAP_LATEST_TIME_NS);

    return oldest->sequence == 1 ? INT64_MIN : (int64_t)start_ns - CLOCK_MARGIN_NS;
}
