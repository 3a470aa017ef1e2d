#include "dump/walk.h"

#include "arena/clock.h"

enum {
    MAX_EXTRAS = UINT16_MAX,
    SHORT_COPY = 16 /* Fields are copied in steps of this, which may run past their end. */
};

/* Not a step: the record has nothing for the caller. */
#define SKIPPED LAP_STEP_END

static void read_clock(struct lap_walk *walk, uint64_t counter, bool sets_time)
{
    uint64_t time_ns = lap_timebase_time(walk->dump, &walk->ramp, counter);

    /*
     * Counters may differ a little between CPUs, and CTF readers refuse time that runs backwards.
     */
    time_ns = LAP_MIN(time_ns, walk->latest_ns);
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
    step->loss = (struct lap_own_lost){walk->chunk->tid, what, count, reason};
    return LAP_STEP_DAMAGE;
}

static enum lap_step_kind enter_chunk(struct lap_walk *walk, struct lap_step *step)
{
    const struct lap_chunk *chunk = &walk->history->chunks.items[walk->next_chunk++];
    const unsigned char *records = lap_chunk_records(walk->dump, walk->history, chunk);
    bool continues = walk->chunk && walk->chunk->tid == chunk->tid && !chunk->damaged_before;

    walk->chunk = chunk;
    walk->cursor = lap_cursor_over(records, records ? chunk->size : 0);
    walk->event = continues ? walk->event : NULL;
    /* A burst takes its time from the event before, or where that is gone from its packet. */
    rebase(walk, chunk->start, !continues || !walk->clocked);
    walk->clocked &= continues;
    if (chunk->damaged_before)
        return damage(walk, step, "packets", chunk->damaged_before, "the ring is damaged");
    /* The oldest packet is always about to go; more than that is a loss. */
    if (records || walk->next_chunk == 1)
        return SKIPPED;
    damage(walk, step, "packets", 1, LAP_LOSS_LAPPED);
    return LAP_STEP_OVERWRITTEN;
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

/* The cursor moves a byte for each packet, so that each has a position of its own. */
static enum lap_step_kind take_packet(struct lap_walk *walk, struct lap_step *step)
{
    struct lap_burst_reader *burst = &walk->burst;
    size_t left = burst->header.count - burst->next;

    step->class = lap_burst_next(burst, walk->dump, step->fields);
    walk->cursor.position += step->class ? 1 : left;
    if (!step->class)
        return damage(walk, step, "events", left, "a record or its schema is damaged");
    if (step->class->has_rules)
        apply_rules(step);
    if (step->class->schema.kind != LAP_KIND_BURST_) {
        read_clock(walk, walk->base + burst->header.ticks, true);
        walk->clocked = true;
    }
    walk->event = step->class;
    walk->extras = 0;
    return LAP_STEP_EVENT;
}

static enum lap_step_kind take_record(struct lap_walk *walk, struct lap_step *step)
{
    size_t start = walk->cursor.position;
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

    if (id == LAP_ID_CLOCK && body.size == sizeof(uint32_t)) {
        read_clock(walk, walk->base + lap_cursor_u32(&body), true);
        walk->clocked = true;
        return SKIPPED;
    }

    if (id == LAP_ID_PADDING)
        return SKIPPED;
    if (id == LAP_ID_BURST &&
        lap_burst_open(&walk->burst, walk->cursor.data, start, walk->cursor.position)) {
        walk->cursor.position -= walk->burst.header.count;
        return SKIPPED;
    }

    const struct lap_class *class = step->class = lap_class_get(walk->dump, id);
    if (!class)
        return damage(walk, step, "events", 1, "a record or its schema is damaged");

    int kind = class->schema.kind;
    bool clocked = kind != LAP_KIND_BURST_ && kind != LAP_KIND_EXTRA_;
    uint32_t elapsed = clocked ? lap_cursor_u32(&body) : 0;
    if (class->is_plain)
        step->plain = lap_cursor_take(&body, class->plain_size);
    for (size_t i = 0; !class->is_plain && i < class->schema.count; i++) {
        step->fields[i].type = class->schema.fields[i].type;
        lap_field_take(&body, &step->fields[i]);
    }
    if (body.overrun || lap_cursor_left(&body))
        return damage(walk, step, "events", 1, "a record or its schema is damaged");
    if (class->has_rules)
        apply_rules(step);

    if (kind == LAP_KIND_EXTRA_) {
        /* Its event may have been overwritten. */
        if (!walk->event || walk->event->namesake != class->namesake)
            return walk->stray_extras ? LAP_STEP_EXTRA : SKIPPED;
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
        if (lap_burst_has_more(&walk->burst))
            kind = take_packet(walk, step);
        else if (lap_cursor_left(&walk->cursor))
            kind = take_record(walk, step);
        else if (walk->next_chunk != walk->end)
            kind = enter_chunk(walk, step);
        else
            break;
    }
    return kind;
}

/* What lap_walk_plain_events() works with, in a local variable so that it stays in registers. */
struct plain_run {
    const unsigned char *at, *end;
    unsigned char *out, *out_limit; /* NULL if nothing is written. */
    struct lap_ramp ramp;
    uint64_t base, time_ns, latest_ns;
    bool clocked;
};

/* False if the time needs more than the present ramp and the present packet of the dump. */
static inline bool advance_clock(struct plain_run *run, uint32_t elapsed)
{
    uint64_t ticks = run->base + elapsed;
    uint64_t read_ns = run->ramp.start.clock_ns + lap_ticks_to_ns(ticks, run->ramp.ns_per_tick);

    read_ns = LAP_MAX(read_ns, run->time_ns);
    if (ticks >= run->ramp.ticks || read_ns - run->time_ns > UINT32_MAX || read_ns > run->latest_ns)
        return false;
    run->time_ns = read_ns;
    run->clocked = true;
    return true;
}

/*
 * Passes the records in a row that start with this header. Their places are known without loading
 * anything, so the processor works on several at once.
 */
static inline void pass_alike(struct plain_run *run, const struct lap_class *class, uint32_t header)
{
    const size_t size = header & 0xffff, fields = class->plain_size, id = class->id;
    const bool is_clocked = class->schema.kind != LAP_KIND_BURST_;

    for (uint32_t words[2]; (size_t)(run->end - run->at) >= size + SHORT_COPY; run->at += size) {
        memcpy(words, run->at, sizeof words);
        if (words[0] != header || run->out > run->out_limit ||
            (is_clocked && !advance_clock(run, words[1])))
            return;
        if (!run->out)
            continue;
        lap_put_(run->out, id | run->time_ns << 16, sizeof(uint64_t));
        run->out += sizeof(struct lap_dump_event_header);
        for (size_t done = 0; done < fields; done += SHORT_COPY)
            memcpy(run->out + done, run->at + size - fields + done, SHORT_COPY);
        run->out += fields;
    }
}

void lap_walk_plain_events(struct lap_walk *walk, struct lap_stream *stream)
{
    const struct lap_class *last = NULL;
    struct plain_run run = {
        .at = walk->cursor.data + walk->cursor.position,
        .end = walk->cursor.data + walk->cursor.size,
        .out = stream ? stream->buffer + stream->used : NULL,
        .out_limit = stream ? stream->buffer + lap_stream_packet_room(stream) : NULL,
        .ramp = walk->ramp,
        .base = walk->base - walk->ramp.start.counter,
        .time_ns = walk->time_ns,
        .latest_ns = walk->latest_ns,
    };

    /* A counter from before the ramp's start then fails the same test as one after its end. */
    run.ramp.ticks = LAP_MIN(run.ramp.ticks, INT64_MAX);
    /* lap_stream_event() moves an event from time 0. */
    if (!run.time_ns || lap_burst_has_more(&walk->burst))
        return;
    for (uint32_t header; run.end - run.at >= SHORT_COPY;) {
        const unsigned char *first = run.at;

        memcpy(&header, first, sizeof header);

        const struct lap_class *class =
            header >> 16 < LAP_MAX_SCHEMAS ? walk->dump->classes[header >> 16] : NULL;
        if (class && class->plain_record && class->plain_record == (header & 0xffff))
            pass_alike(&run, class, header);
        if (run.at == first)
            break;
        last = class;
    }
    if (!last)
        return;
    walk->cursor.position = (size_t)(run.at - walk->cursor.data);
    walk->event = last;
    walk->extras = 0;
    walk->clocked |= run.clocked;
    walk->readings += run.clocked;
    walk->time_ns = run.time_ns;
    walk->earliest_ns = run.clocked ? run.time_ns : walk->earliest_ns;
    if (stream) {
        stream->used = (size_t)(run.out - stream->buffer);
        stream->packet.end_ns = run.time_ns;
    }
}
