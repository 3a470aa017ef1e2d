#include "dump/walk.h"

#include "base/macros.h"

enum {
    MAX_EXTRAS = UINT16_MAX
};

/* Not a step: the record has nothing for the caller. */
#define SKIPPED LAP_STEP_END

void lap_walk_start(struct lap_walk *walk, struct lap_dump *dump, const struct lap_history *history)
{
    *walk = (struct lap_walk){
        .dump = dump,
        .next_chunk = history->chunks.items,
        .end = history->chunks.count ? history->chunks.items + history->chunks.count
                                     : history->chunks.items,
    };
}

static void read_clock(struct lap_walk *walk, uint64_t counter, bool sets_time)
{
    uint64_t time_ns = lap_timebase_time(walk->dump, &walk->ramp, counter);

    /*
     * Counters may differ a little between CPUs, and CTF readers refuse time that runs backwards.
     */
    time_ns = LAP_MIN(time_ns, LAP_LATEST_TIME_NS);
    walk->earliest_ns = LAP_MAX(time_ns, walk->time_ns);
    walk->readings++;
    if (sets_time)
        walk->time_ns = walk->earliest_ns;
}

static void rebase(struct lap_walk *walk, struct lap_instant instant, bool sets_time)
{
    walk->base = instant.counter;
    walk->ramp = lap_timebase_at(walk->dump, instant);
    read_clock(walk, instant.counter, sets_time);
}

static enum lap_step_kind damage(struct lap_walk *walk, struct lap_step *step, const char *what,
                                 uint64_t count, const char *reason)
{
    walk->event = NULL;
    step->damage = (struct lap_dump_loss){walk->chunk->tid, what, reason, count};
    return LAP_STEP_DAMAGE;
}

static enum lap_step_kind enter_chunk(struct lap_walk *walk, struct lap_step *step)
{
    const struct lap_chunk *chunk = walk->next_chunk++;
    bool continues = walk->chunk && walk->chunk->tid == chunk->tid && !chunk->damaged_before;

    walk->chunk = chunk;
    walk->cursor = lap_cursor_over(chunk->records, chunk->size);
    walk->event = continues ? walk->event : NULL;
    /* A burst takes its time from the event before, or where that is gone from its packet. */
    rebase(walk, chunk->start, !continues || !walk->clocked);
    walk->clocked &= continues;
    if (chunk->damaged_before)
        return damage(walk, step, "packets", chunk->damaged_before, "the ring is damaged");
    return SKIPPED;
}

static uint64_t take_scalar(struct lap_cursor *body, int type)
{
    switch (lap_width_(type)) {
    case 1:
        return lap_cursor_u8(body);
    case 2:
        return lap_cursor_u16(body);
    case 4:
        return lap_cursor_u32(body);
    default:
        return lap_cursor_u64(body);
    }
}

static void take_pieces(struct lap_cursor *body, struct lap_step_field *field)
{
    field->flags |= LAP_PIECES_;
    field->piece_count = lap_cursor_u16(body);
    field->pieces = lap_cursor_take(body, field->piece_count * LAP_PIECE_SIZE);

    struct lap_cursor list = lap_cursor_over(field->pieces, field->piece_count * LAP_PIECE_SIZE);
    uint64_t total = 0;
    while (field->pieces && lap_cursor_skip(&list, sizeof(uint64_t)))
        total += lap_cursor_u32(&list);
    body->overrun |= field->piece_count == 0 || total > field->length;
}

static void take_field(struct lap_cursor *body, struct lap_step_field *field)
{
    uint64_t packed;

    switch (field->type) {
    case LAP_FIELD_STR_:
    case LAP_FIELD_BACKTRACE_:
        packed = lap_cursor_u16(body);
        field->cut = packed & LAP_CUT_;
        field->size = (packed & ~LAP_CUT_) * (field->type == LAP_FIELD_STR_ ? 1 : 8);
        break;
    case LAP_FIELD_BYTES_:
        packed = lap_cursor_u64(body);
        field->length = packed >> 16;
        field->size = packed & 0xffff;
        break;
    case LAP_FIELD_REF_:
        field->bits = lap_cursor_u64(body);
        packed = lap_cursor_u64(body);
        field->length = packed >> 16;
        field->flags = packed & (LAP_FRESH | LAP_KEEP_HEAD | LAP_CHECK | LAP_ETHERNET);
        field->checksum = packed & LAP_CHECK ? lap_cursor_u32(body) : 0;
        if (packed & LAP_PIECES_)
            take_pieces(body, field);
        field->size = lap_head_size_(field->bits, field->length, packed & 0xffff);
        break;
    case LAP_FIELD_REF_STR_:
        *field = (struct lap_step_field){
            .type = field->type, .flags = LAP_REF_IS_STRING, .bits = lap_cursor_u64(body)};
        return;
    default:
        field->bits = take_scalar(body, field->type);
        return;
    }
    field->data = lap_cursor_take(body, field->size);
}

/* A negative length, such as a failed read() returns, refers to nothing. */
static uint64_t length_in(const struct lap_step_field *field, int type)
{
    bool negative = type >= LAP_FIELD_I8_ && field->bits >> (8 * lap_width_(type) - 1);

    return negative ? 0 : field->bits;
}

static void apply_rules(struct lap_step *step)
{
    const struct lap_class *class = step->class;

    for (size_t i = 0; i < class->schema.count; i++) {
        const struct lap_length_rule *rule = &class->rules[i];

        if (!rule->applies)
            continue;

        uint64_t length = rule->field < 0 ? rule->fixed
                                          : length_in(&step->fields[rule->field],
                                                      class->schema.fields[rule->field].type);
        step->fields[i] = (struct lap_step_field){.type = LAP_FIELD_REF_,
                                                  .bits = step->fields[i].bits,
                                                  .length = LAP_MIN(length, LAP_MAX_LENGTH_)};
    }
}

static enum lap_step_kind take_record(struct lap_walk *walk, struct lap_step *step)
{
    uint32_t header = lap_cursor_u32(&walk->cursor), id = header >> 16;
    struct lap_cursor body = lap_cursor_slice(&walk->cursor, (uint64_t)(header & 0xffff) - 4);
    struct lap_instant instant;

    if (walk->cursor.overrun)
        return damage(walk, step, "events", 0, "the rest of a packet is damaged");
    if ((id == LAP_ID_INSTANT || id == LAP_ID_TICK) && body.size == sizeof instant) {
        lap_cursor_copy(&body, &instant, sizeof instant);
        rebase(walk, instant, id == LAP_ID_TICK);
        walk->clocked |= id == LAP_ID_TICK;
        return SKIPPED;
    }

    struct lap_class *class = step->class = lap_class_get(walk->dump, id);
    if (!class)
        return damage(walk, step, "events", 1, "a record or its schema is damaged");

    int kind = class->schema.kind;
    bool clocked = kind != LAP_KIND_BURST_ && kind != LAP_KIND_EXTRA_;
    uint32_t elapsed = clocked ? lap_cursor_u32(&body) : 0;
    for (size_t i = 0; i < class->schema.count; i++) {
        step->fields[i].type = class->schema.fields[i].type;
        take_field(&body, &step->fields[i]);
    }
    if (body.overrun || lap_cursor_left(&body))
        return damage(walk, step, "events", 1, "a record or its schema is damaged");
    if (class->has_rules)
        apply_rules(step);

    if (kind == LAP_KIND_EXTRA_) {
        /* Its event may have been overwritten. */
        if (!walk->event || walk->event->namesake != class->namesake)
            return SKIPPED;
        if (walk->extras++ < MAX_EXTRAS)
            return LAP_STEP_EXTRA;
        return damage(walk, step, "extras", 0, "an event has more than 65,535");
    }
    if (clocked)
        read_clock(walk, walk->base + elapsed, true);
    walk->clocked |= clocked;
    walk->event = class;
    walk->extras = 0;
    return LAP_STEP_EVENT;
}

enum lap_step_kind lap_walk_next(struct lap_walk *walk, struct lap_step *step)
{
    enum lap_step_kind kind = SKIPPED;

    while (kind == SKIPPED) {
        if (lap_cursor_left(&walk->cursor))
            kind = take_record(walk, step);
        else if (walk->next_chunk != walk->end)
            kind = enter_chunk(walk, step);
        else
            break;
    }
    return kind;
}
