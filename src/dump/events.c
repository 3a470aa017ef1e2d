/* The writing walk: a history as CTF events, with each reference now holding its memory. */
#include "dump/stream.h"
#include "dump/walk.h"

#define CUT_MARK "\xe2\x80\xa6[cut]"

struct writer {
    struct lap_dump *dump;
    struct lap_stream *stream;
    size_t next_ref;
};

static void write_ref(struct writer *writer, const struct lap_step_field *field, const char *c_type)
{
    const struct lap_dump *dump = writer->dump;
    struct lap_stream *stream = writer->stream;
    size_t count = lap_step_ref_count(field);
    const struct lap_ref *pieces =
        writer->next_ref + count <= dump->refs.count ? &dump->refs.items[writer->next_ref] : NULL;
    struct lap_ref ref = {
        .length = field->length, .state = LAP_REF_OMITTED, .reason = LAP_REASON_BUDGET};

    writer->next_ref += count;
    if (pieces)
        ref = field->flags & LAP_PIECES_ ? lap_pieces_join(pieces, count, field->length) : *pieces;
    lap_stream_uint(stream, field->bits, 8);
    lap_stream_uint(stream, ref.length, 8);
    lap_stream_uint(stream, ref.state, 1);
    lap_stream_uint(stream, ref.reason, 1);
    lap_stream_uint(stream, field->flags, 1);
    lap_stream_uint(stream, ref.head_size, 2);
    lap_stream_put(stream, ref.head, ref.head_size);
    lap_stream_uint(stream, ref.size, 4);
    for (size_t i = 0, left = ref.size; left; left -= pieces[i++].size)
        lap_stream_put(stream, dump->captured + pieces[i].at, pieces[i].size);
    if (*c_type)
        lap_stream_string(stream, c_type);
}

static void write_fields(struct writer *writer, const struct lap_step *step)
{
    struct lap_stream *stream = writer->stream;

    for (size_t i = 0; i < step->class->schema.count; i++) {
        const struct lap_step_field *field = &step->fields[i];

        switch (field->type) {
        case LAP_FIELD_STR_:
            /* It may have changed while it was copied, and a NUL would shift all that follows. */
            lap_stream_put(stream, field->data, strnlen((const char *)field->data, field->size));
            lap_stream_string(stream, field->cut ? CUT_MARK : "");
            break;
        case LAP_FIELD_BYTES_:
            lap_stream_bytes(stream, field->length, field->data, field->size);
            break;
        case LAP_FIELD_BACKTRACE_:
            lap_stream_uint(stream, field->cut, 1);
            lap_stream_uint(stream, field->size / 8, 2);
            lap_stream_put(stream, field->data, field->size);
            break;
        case LAP_FIELD_REF_:
        case LAP_FIELD_REF_STR_:
            write_ref(writer, field, step->class->schema.fields[i].c_type.start);
            break;
        case LAP_FIELD_BOOL_:
            lap_stream_uint(stream, field->bits != 0, 1);
            break;
        default:
            lap_stream_uint(stream, field->bits, lap_width_(field->type));
        }
    }
}

static uint16_t count_extras(struct lap_walk ahead, struct lap_step *step)
{
    uint16_t count = 0;

    while (lap_walk_next(&ahead, step) == LAP_STEP_EXTRA)
        count++;
    return count;
}

static void write_event(struct writer *writer, const struct lap_walk *walk, struct lap_step *step)
{
    const struct lap_class *class = step->class;

    lap_stream_event(writer->stream, class->id, walk->time_ns, walk->chunk->tid, walk->chunk->comm);
    if (class->schema.kind == LAP_KIND_BEGIN_ || class->schema.kind == LAP_KIND_END_)
        lap_stream_uint(writer->stream, class->schema.kind == LAP_KIND_END_, 1);
    write_fields(writer, step);
    if (class->has_extras)
        lap_stream_uint(writer->stream, count_extras(*walk, step), 2);
}

/* Writes one loss for a run of alike damage, and returns the step after it. */
static enum lap_step_kind write_damage(struct writer *writer, struct lap_walk *walk,
                                       struct lap_step *step)
{
    const struct lap_chunk *chunk = walk->chunk;
    struct lap_dump_loss loss = step->damage;
    uint64_t time_ns = walk->time_ns;
    enum lap_step_kind kind;

    while ((kind = lap_walk_next(walk, step)) == LAP_STEP_DAMAGE && step->damage.tid == loss.tid &&
           strcmp(step->damage.reason, loss.reason) == 0)
        loss.count += step->damage.count;
    lap_stream_loss(writer->stream, time_ns, chunk->comm, &loss);
    return kind;
}

void lap_events_write(struct lap_dump *dump, const struct lap_history *history,
                      struct lap_stream *stream)
{
    struct writer writer = {dump, stream, history->first_ref};
    struct lap_walk walk;
    struct lap_step step;

    lap_walk_start(&walk, dump, history);
    for (enum lap_step_kind kind = lap_walk_next(&walk, &step); kind && !stream->error;) {
        if (kind == LAP_STEP_DAMAGE) {
            kind = write_damage(&writer, &walk, &step);
            continue;
        }
        if (kind == LAP_STEP_EVENT) {
            write_event(&writer, &walk, &step);
        } else {
            lap_stream_uint(stream, step.class->id, 2);
            write_fields(&writer, &step);
        }
        kind = lap_walk_next(&walk, &step);
    }
}
