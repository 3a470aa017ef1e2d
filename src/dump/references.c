/* The planning walk: lists the references and when each was made, and notes what classes need. */
#include "base/macros.h"
#include "dump/walk.h"

static void add_ref(struct lap_dump *dump, const struct lap_ref *ref)
{
    /* If the list cannot grow, it must stay a prefix of the references that events.c will meet. */
    struct lap_ref *listed = dump->out_of_refs ? NULL : LAP_LIST_ADD(&dump->scratch, &dump->refs);

    dump->out_of_refs = !listed;
    if (listed)
        *listed = *ref;
}

/* Each piece is a reference of its own, with its part of the head, until events.c joins them. */
static void add_pieces(struct lap_dump *dump, const struct lap_step_field *field,
                       struct lap_ref piece)
{
    struct lap_cursor list = lap_cursor_over(field->pieces, field->piece_count * LAP_PIECE_SIZE);

    for (size_t head_left = field->size; lap_cursor_left(&list); head_left -= piece.head_size) {
        piece.address = lap_cursor_u64(&list);
        piece.length = lap_cursor_u32(&list);
        piece.head = field->data + (field->size - head_left);
        piece.head_size = (uint16_t)LAP_MIN(head_left, piece.length);
        add_ref(dump, &piece);
    }
}

static void add_refs(struct lap_dump *dump, const struct lap_walk *walk,
                     const struct lap_step *step, uint32_t history)
{
    uint32_t record = (uint32_t)dump->refs.count;

    for (size_t i = 0; i < step->class->schema.count; i++) {
        const struct lap_step_field *field = &step->fields[i];

        if (!lap_step_is_ref(field))
            continue;

        struct lap_ref ref = {
            .address = field->bits,
            .length = field->length,
            .earliest_ns = walk->earliest_ns,
            .latest_ns = UINT64_MAX,
            .head = field->data,
            .checksum = field->checksum,
            .record = record,
            .history = (uint16_t)history,
            .head_size = (uint16_t)field->size,
            .flags = (uint8_t)field->flags,
            .state = LAP_REF_UNVERIFIED,
            .urgent = walk->chunk->tid == dump->request->causes[0].tid,
        };
        if (field->flags & LAP_PIECES_)
            add_pieces(dump, field, ref);
        else
            add_ref(dump, &ref);
    }
}

/* Ends the intervals of the references from *open on. */
static void close_intervals(struct lap_dump *dump, size_t *open, uint64_t time_ns)
{
    for (; *open < dump->refs.count; ++*open)
        dump->refs.items[*open].latest_ns = time_ns;
}

static void plan_history(struct lap_dump *dump, uint32_t index)
{
    struct lap_history *history = &dump->histories.items[index];
    size_t open = history->first_ref = dump->refs.count;
    uint64_t readings = 0;
    struct lap_walk walk;
    struct lap_step step;

    lap_walk_start(&walk, dump, history);
    for (enum lap_step_kind kind; (kind = lap_walk_next(&walk, &step));) {
        if (kind == LAP_STEP_DAMAGE) {
            dump->result->damaged = true;
            continue;
        }
        if (walk.readings != readings)
            close_intervals(dump, &open, walk.earliest_ns);
        readings = walk.readings;
        walk.event->has_extras |= kind == LAP_STEP_EXTRA;
        dump->result->events += kind == LAP_STEP_EVENT;
        if (!step.class->has_refs)
            continue;
        add_refs(dump, &walk, &step, index);
        if (kind == LAP_STEP_EVENT && step.class->schema.kind != LAP_KIND_BURST_)
            close_intervals(dump, &open, walk.earliest_ns);
    }
    dump->last_event_ns = LAP_MAX(dump->last_event_ns, walk.earliest_ns);
}

void lap_references_find(struct lap_dump *dump)
{
    for (uint32_t i = 0; i < dump->histories.count; i++)
        plan_history(dump, i);
}
