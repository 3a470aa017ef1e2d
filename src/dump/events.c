/* A history as CTF events, with each reference now holding its memory. */
#include "dump/walk.h"

enum {
    READ_AHEAD =
        256 << 10 /* Bytes of referenced memory: few system calls, and still in the cache. */
};

/* Has the memory of the present record read, and with it that of the next few. */
static void read_ahead(struct lap_events *writer)
{
    const struct lap_chunk *chunk = writer->walk.chunk;
    struct lap_ref *refs = writer->dump->refs.items;
    uint64_t record = lap_walk_record(&writer->walk), size = 0;

    if (writer->chunk != chunk)
        writer->unread = writer->unmet = (size_t)chunk->first_ref + chunk->ref_count;
    writer->chunk = chunk;
    while (writer->unmet > chunk->first_ref && refs[writer->unmet - 1].record < record)
        writer->unmet--;

    size_t end = LAP_MIN(writer->unmet, writer->walk.history->ref_end);
    if (writer->unread < end || end <= chunk->first_ref)
        return;
    for (writer->unread = end; writer->unread > chunk->first_ref;
         size += refs[--writer->unread].size)
        if (size >= READ_AHEAD && refs[writer->unread - 1].record != refs[writer->unread].record)
            break;
    lap_references_read(writer->dump, refs + writer->unread, end - writer->unread);
}

/* Settles the next piece of memory that the record refers to. */
static struct lap_ref settle(const struct lap_events *writer, size_t *unmet, struct lap_ref ref,
                             const unsigned char *head, size_t head_size)
{
    const struct lap_dump *dump = writer->dump;
    const struct lap_ref *entry =
        *unmet > writer->chunk->first_ref ? &dump->refs.items[*unmet - 1] : NULL;
    bool listed = entry && entry->record == lap_walk_record(&writer->walk) &&
                  entry->address == ref.address && entry->length == ref.length &&
                  entry->flags == ref.flags;

    *unmet -= listed;
    ref.state = listed                  ? entry->state
                : writer->chunk->listed ? LAP_STATE_RECYCLED
                                        : LAP_STATE_OMITTED;
    if (!lap_ref_screen(dump, &ref))
        return ref;
    if (listed && dump->buffer && *unmet < writer->walk.history->ref_end) {
        ref.size = entry->size;
        ref.at = entry->at;
        ref.got = entry->got;
        lap_ref_judge(dump, &ref, head, head_size);
    } else if (ref.state != LAP_STATE_RECYCLED) {
        ref.state = LAP_STATE_OMITTED;
        ref.reason = lap_dump_time_left(dump) ? LAP_REASON_BUDGET : LAP_REASON_DEADLINE;
    }
    return ref;
}

/* Settles all the pieces of a reference. With a stream, it also writes `size` of their bytes. */
static struct lap_ref join(const struct lap_events *writer, size_t *unmet,
                           const struct lap_step_field *field, struct lap_stream *stream,
                           uint32_t size)
{
    struct lap_ref joined = {.length = field->length, .state = LAP_STATE_INTACT};
    size_t head_used = 0;

    for (size_t i = 0; i < field->piece_count; i++) {
        struct lap_ref piece = lap_field_piece(writer->dump, field, i);
        size_t head_size = LAP_MIN(field->size - head_used, piece.length);

        piece = settle(writer, unmet, piece, field->data + head_used, head_size);
        head_used += head_size;
        if (stream && piece.size && joined.size < size)
            lap_stream_put(stream, writer->dump->buffer + piece.at, piece.size);
        lap_pieces_add(&joined, &piece, head_used);
    }
    /* It had more pieces than a record holds. */
    if (joined.state <= LAP_STATE_UNVERIFIED && joined.size < field->length) {
        joined.state = LAP_STATE_OMITTED;
        joined.reason = LAP_REASON_BUDGET;
    }
    return joined;
}

static void write_ref(struct lap_events *writer, const struct lap_step_field *field,
                      const char *c_type)
{
    struct lap_stream *stream = writer->stream;
    size_t first = writer->unmet;
    bool has_pieces = field->flags & LAP_PIECES_;
    struct lap_ref ref =
        has_pieces ? join(writer, &writer->unmet, field, NULL, 0)
                   : settle(writer, &writer->unmet, lap_field_piece(writer->dump, field, 0),
                            field->data, field->size);
    size_t head_size = lap_ref_is_withheld(&ref) ? 0 : field->size;

    lap_stream_uint(stream, field->bits & ~writer->dump->tag_bits, 8);
    lap_stream_uint(stream, ref.length, 8);
    lap_stream_uint(stream, ref.state, 1);
    lap_stream_uint(stream, ref.reason, 1);
    lap_stream_uint(stream, field->flags, 1);
    lap_stream_uint(stream, head_size, 2);
    lap_stream_put(stream, field->data, head_size);
    lap_stream_uint(stream, ref.size, 4);
    if (ref.size && has_pieces)
        join(writer, &first, field, stream, ref.size);
    else if (ref.size)
        lap_stream_put(stream, writer->dump->buffer + ref.at, ref.size);
    if (*c_type)
        lap_stream_string(stream, c_type);
}

static void write_fields(struct lap_events *writer, const struct lap_step *step)
{
    const struct lap_class *class = step->class;

    if (class->is_plain) {
        lap_stream_put(writer->stream, step->plain, class->plain_size);
        return;
    }
    if (class->has_refs)
        read_ahead(writer);

    bool has_nulls = lap_schema_has_nulls(&class->schema);
    for (size_t i = has_nulls; i < class->schema.count; i++) {
        bool is_null = has_nulls && step->fields[0].bits >> (i - 1) & 1;

        if (has_nulls)
            lap_stream_uint(writer->stream, !is_null, 1);
        if (is_null && lap_field_is_ref(step->fields[i].type))
            settle(writer, &writer->unmet, lap_field_piece(writer->dump, &step->fields[i], 0), NULL,
                   0);
        else if (is_null)
            continue;
        else if (lap_field_is_ref(step->fields[i].type))
            write_ref(writer, &step->fields[i], class->schema.fields[i].c_type.start);
        else
            lap_field_put(writer->stream, &step->fields[i]);
    }
}

static void write_event(struct lap_events *writer, const struct lap_step *step)
{
    const struct lap_class *class = step->class;
    const struct lap_walk *walk = &writer->walk;

    lap_stream_event(writer->stream, class->id, walk->time_ns, walk->chunk->tid, walk->chunk->comm);
    if (class->schema.kind == LAP_KIND_BEGIN_ || class->schema.kind == LAP_KIND_END_)
        lap_stream_uint(writer->stream, class->schema.kind == LAP_KIND_END_, 1);
    write_fields(writer, step);
    if (class->namesake->first_extra) {
        writer->extras_at = lap_stream_position(writer->stream);
        writer->extras = 0;
        lap_stream_uint(writer->stream, 0, sizeof writer->extras);
    }
}

static void write_extra(struct lap_events *writer, const struct lap_step *step)
{
    writer->extras++;
    lap_stream_patch(writer->stream, writer->extras_at, &writer->extras, sizeof writer->extras);
    lap_stream_uint(writer->stream, step->class->id, 2);
    write_fields(writer, step);
}

/* Writes one loss for a run of alike ones, and returns the step after it. */
static enum lap_step_kind write_loss(struct lap_events *writer, enum lap_step_kind kind,
                                     struct lap_step *step)
{
    const struct lap_chunk *chunk = writer->walk.chunk;
    struct lap_own_lost loss = step->loss;
    uint64_t time_ns = writer->walk.time_ns;
    enum lap_step_kind next;

    writer->dump->result->damaged |= kind == LAP_STEP_DAMAGE;
    while ((next = lap_walk_next(&writer->walk, step)) == kind && step->loss.tid == loss.tid &&
           strcmp(step->loss.reason, loss.reason) == 0)
        loss.count += step->loss.count;
    lap_stream_own(writer->stream, LAP_OWN_LOST, &loss, time_ns, chunk->comm);
    return next;
}

size_t lap_events_continue(struct lap_events *writer)
{
    const struct lap_history *history = writer->walk.history;
    struct lap_stream *stream = writer->stream;
    const struct lap_dump *dump = writer->dump;
    size_t first = writer->walk.next_chunk;
    size_t done = first; /* The chunks before this one have been written. */
    struct lap_step step;

    for (enum lap_step_kind kind = lap_walk_next(&writer->walk, &step); kind;) {
        if (writer->walk.next_chunk > done + 1) {
            if (stream->error || !lap_dump_time_left(dump))
                return done - first;
            done = writer->walk.next_chunk - 1;
        }
        if (kind >= LAP_STEP_DAMAGE) {
            kind = write_loss(writer, kind, &step);
            continue;
        }
        writer->started |=
            kind == LAP_STEP_EVENT &&
            writer->walk.cursor.position > LAP_MAX(history->skipped, writer->walk.chunk->seen);
        if (writer->started && kind == LAP_STEP_EVENT)
            write_event(writer, &step);
        else if (writer->started)
            write_extra(writer, &step);
        if (writer->started)
            lap_walk_plain_events(&writer->walk, stream);
        kind = lap_walk_next(&writer->walk, &step);
    }
    return writer->walk.end - first;
}

size_t lap_events_write(struct lap_dump *dump, const struct lap_history *history, size_t first,
                        struct lap_stream *stream)
{
    return lap_events_continue(&(struct lap_events){
        dump, stream, lap_walk_over(dump, history, first, history->chunks.count)});
}
