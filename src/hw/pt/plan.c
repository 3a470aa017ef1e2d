/* Cuts Intel PT at its PSBs, and gives a CPU's trace to the threads that ran there at the time. */
#include "base/search.h"
#include "hw/pt/query.h"

/*
 * Short units are merged, the more so the longer the trace, which keeps the plan small. Beyond the
 * upper size one unit's output would no longer fit a worker's buffer.
 */
#define MIN_UNIT_SIZE 2048
#define MAX_UNIT_SIZE 16384
#define WANTED_UNITS 1024

#define RELEASE_STEP (1U << 20)

struct owner {
    int32_t pid, tid;
};

static const struct owner nobody = {LAP_UNKNOWN, LAP_UNKNOWN};

struct planner {
    struct lap_hw_plan *plan;
    const struct lap_pt_stream *stream;
    struct lap_pt_query query;
    size_t unit_size;
    bool by_time;   /* Context switches decide; else the buffer or the AUX record does. */
    uint64_t lag;   /* How far the trace's time may be behind. */
    uint64_t order; /* Never falls within a stream. */
};

/* What a unit's PSB says. */
struct opening {
    uint64_t address; /* 0 if tracing is off. */
    uint64_t time;
};

static void planner_free(struct planner *planner)
{
    lap_pt_query_close(&planner->query);
}

/* How many of the CPU's switches have happened by then. */
static size_t switches_by(const struct planner *planner, uint64_t time)
{
    const struct lap_pt_stream *stream = planner->stream;

    return LAP_PARTITION(i, stream->switch_count, stream->switches[i].time <= time);
}

static struct owner owner_of(const struct lap_hw_switch *change)
{
    return (struct owner){change->pid, change->tid};
}

static struct owner owner_at(const struct planner *planner, uint64_t time)
{
    const struct lap_pt_stream *stream = planner->stream;
    size_t past = switches_by(planner, time);
    const struct lap_hw_switch *before = past ? &stream->switches[past - 1] : NULL;
    const struct lap_hw_switch *after =
        past < stream->switch_count ? &stream->switches[past] : NULL;

    if (!time || (after && after->kind == LAP_SWITCH_LOST))
        return nobody;
    if (after && after->kind == LAP_SWITCH_OUT) {
        /* If another thread came in, or another left, then records are missing in between. */
        bool agree = !before || before->kind == LAP_SWITCH_LOST ||
                     (before->kind == LAP_SWITCH_IN && before->tid == after->tid);

        return agree ? owner_of(after) : nobody;
    }
    if (before && before->kind == LAP_SWITCH_IN)
        return owner_of(before);
    return after && after->time - time <= planner->lag ? owner_of(after) : nobody;
}

static struct owner recorded_owner(const struct planner *planner, const struct lap_pt_piece *piece)
{
    const struct lap_hw_fragment *fragment = piece->fragment;

    if (planner->stream->cpu == LAP_UNKNOWN)
        return (struct owner){LAP_UNKNOWN, planner->stream->tid};

    if (lap_hw_fragment_follows_task(fragment))
        return (struct owner){fragment->aux->pid, fragment->aux->tid};
    return nobody;
}

static bool add_stretch(struct planner *planner, struct owner owner, uint64_t mark, uint64_t time)
{
    struct lap_hw_plan *plan = planner->plan;
    struct lap_hw_stretch stretch = {
        .unit = plan->units.count - 1,
        .mark = mark,
        .pid = owner.pid,
        .tid = owner.tid,
        .cpu = planner->stream->cpu,
        .order = planner->order = LAP_MAX(planner->order, time),
    };

    return LAP_VEC_PUSH(&plan->stretches, stretch);
}

static bool in_kernel(uint64_t address)
{
    return address >> 63;
}

/* A thread can change only in the kernel, or while tracing is off. */
static bool attribute_by_skimming(struct planner *planner, const struct lap_hw_unit *unit)
{
    struct lap_pt_query *query = &planner->query;
    size_t first = planner->plan->stretches.count, period = 0;
    bool traces_switches = !lap_hw_fragment_follows_task(unit->piece->fragment);
    bool was_in_kernel = false, damaged = false;
    struct owner owner = nobody;

    if (!lap_pt_query_open(query, planner->plan->recording, unit))
        return false;
    for (enum lap_pt_find found; (found = lap_pt_query_skim(query)) != LAP_PT_END;) {
        if (found == LAP_PT_PASSES)
            continue;

        bool started = planner->plan->stretches.count > first;
        bool may_change = found != LAP_PT_BRANCH ||
                          (traces_switches && (was_in_kernel || in_kernel(query->address)));

        was_in_kernel = in_kernel(query->address);
        damaged |= found == LAP_PT_BAD_PACKET;
        if (found == LAP_PT_BAD_PACKET || (started && !may_change))
            continue;

        /* The same thread may have been on another CPU meanwhile. */
        struct owner now = owner_at(planner, query->time);
        size_t past = switches_by(planner, query->time);
        if (started && past == period && now.tid == owner.tid)
            continue;
        owner = now;
        period = past;
        if (!add_stretch(planner, owner, query->marks, query->time))
            return false;
    }
    if (planner->plan->stretches.count == first && (damaged || unit->after_loss))
        return add_stretch(planner, owner_at(planner, query->time), 0, query->time);
    return true;
}

/* `next` is of the unit that continues this one, or NULL. */
static bool add_unit(struct planner *planner, struct lap_hw_unit unit, struct opening opening,
                     const struct opening *next)
{
    unit.ends_stream = !next;
    unit.stop_address = next ? next->address : 0;
    if (!LAP_VEC_PUSH(&planner->plan->units, unit))
        return false;
    if (!planner->by_time)
        return add_stretch(planner, recorded_owner(planner, unit.piece), 0,
                           opening.time ? opening.time : unit.time);

    struct owner owner = owner_at(planner, opening.time);
    if (next && opening.address && owner.tid != LAP_UNKNOWN &&
        switches_by(planner, opening.time) == switches_by(planner, next->time))
        return add_stretch(planner, owner, 0, opening.time);
    return attribute_by_skimming(planner, &unit);
}

static bool read_opening(struct planner *planner, struct lap_hw_unit unit, struct opening *out)
{
    /* Enough for the packets after a PSB, and for libipt's look beyond them for errata. */
    static const size_t most = 512;
    const struct lap_pt_piece *end = planner->stream->pieces + planner->stream->piece_count;
    struct lap_pt_query *query = &planner->query;

    unit.size = unit.piece->size - unit.start;
    if (unit.piece + 1 < end && unit.piece[1].continues)
        unit.size += unit.piece[1].size;
    unit.size = LAP_MIN(unit.size, most);
    if (!lap_pt_query_open(query, planner->plan->recording, &unit))
        return false;
    *out = (struct opening){query->fresh ? query->address : 0, query->time};
    return true;
}

/* The unit that is growing. */
struct draft {
    struct lap_hw_unit unit;
    struct opening opening;
    bool after_loss;
};

static bool finish_draft(struct planner *planner, struct draft *draft, const struct opening *next)
{
    bool enough = !draft->unit.piece || add_unit(planner, draft->unit, draft->opening, next);

    draft->unit = (struct lap_hw_unit){0};
    return enough;
}

static bool meet_psb(struct planner *planner, struct draft *draft, const struct lap_pt_piece *piece,
                     size_t start)
{
    const struct lap_hw_aux *aux = piece->fragment->aux;
    struct lap_hw_unit unit = {
        .lane = (size_t)(planner->stream - planner->plan->streams.list.items),
        .time = aux ? aux->time : 0,
        .after_loss = draft->after_loss,
        .in_mid_flow = draft->unit.piece != NULL,
        .piece = piece,
        .start = start,
    };
    struct opening opening;

    if (!read_opening(planner, unit, &opening))
        return false;
    if (draft->unit.piece == piece && draft->unit.size < planner->unit_size &&
        switches_by(planner, draft->opening.time) == switches_by(planner, opening.time))
        return true;
    if (!finish_draft(planner, draft, &opening))
        return false;
    *draft = (struct draft){unit, opening};
    return true;
}

static bool cut_piece(struct planner *planner, struct draft *draft,
                      const struct lap_pt_piece *piece)
{
    size_t at = 0, released = 0;

    for (size_t from = 0;; from = at + LAP_PT_PSB_SIZE) {
        size_t next = lap_pt_find_psb(piece->data, piece->size, from);

        draft->unit.size += next - at;
        at = next;
        if (at - released >= RELEASE_STEP) {
            lap_hw_recording_release(planner->plan->recording, piece->data + released,
                                     at - released);
            released = at;
        }
        if (at == piece->size)
            return true;
        if (!meet_psb(planner, draft, piece, at))
            return false;
    }
}

/* Trace that was lost after the last unit shows as an empty one. */
static bool add_final_loss(struct planner *planner, const struct lap_pt_piece *piece)
{
    struct lap_hw_plan *plan = planner->plan;
    struct lap_hw_unit unit = plan->units.items[plan->units.count - 1];
    const struct lap_hw_stretch *last = &plan->stretches.items[plan->stretches.count - 1];

    unit = (struct lap_hw_unit){.lane = unit.lane, .after_loss = true, .piece = piece};
    return LAP_VEC_PUSH(&plan->units, unit) &&
           add_stretch(planner, (struct owner){last->pid, last->tid}, 0, 0);
}

static bool plan_stream(struct planner *planner)
{
    const struct lap_pt_stream *stream = planner->stream;
    const struct lap_pt_piece *last = &stream->pieces[stream->piece_count - 1];
    struct lap_hw_plan *plan = planner->plan;
    size_t units = plan->units.count, stretches = plan->stretches.count;
    struct draft draft = {0};

    for (const struct lap_pt_piece *piece = stream->pieces; piece <= last; piece++) {
        if (!piece->continues) {
            if (!finish_draft(planner, &draft, NULL))
                return false;
            draft.after_loss = plan->units.count > units;
        }
        if (!cut_piece(planner, &draft, piece))
            return false;
    }
    if (!finish_draft(planner, &draft, NULL))
        return false;
    if (plan->units.count == units)
        lap_problem(plan->problems, LAP_WARNING, plan->recording->path,
                    stream->pieces->fragment->buffer->file_offset,
                    "the trace of %s %d has no synchronisation point, and cannot be decoded",
                    stream->cpu == LAP_UNKNOWN ? "thread" : "cpu",
                    LAP_MAX(stream->cpu, stream->tid));
    if (plan->stretches.count > stretches &&
        (draft.after_loss || last->fragment->flags & LAP_AUX_TRUNCATED))
        return add_final_loss(planner, last);
    return true;
}

/* Between two MTC packets the trace's time stands still. */
static uint64_t clock_lag(const struct lap_hw_recording *recording)
{
    struct pt_config config = lap_pt_config(recording, (const uint8_t *)"", 0);

    if (!(recording->config & LAP_PT_MTC) || !config.cpuid_0x15_eax)
        return 0;

    uint64_t ticks = ((uint64_t)config.cpuid_0x15_ebx << config.mtc_freq) / config.cpuid_0x15_eax;
    return lap_hw_clock_ns(&recording->clock, 2 * ticks) - recording->clock.zero;
}

static size_t unit_size_for(const struct lap_hw_recording *recording)
{
    size_t share = 0;

    LAP_VEC_FOR (buffer, &recording->buffers)
        share += buffer->size;
    share /= WANTED_UNITS;
    return LAP_MAX(MIN_UNIT_SIZE, LAP_MIN(share, MAX_UNIT_SIZE));
}

int lap_pt_plan(struct lap_hw_plan *plan, struct lap_error *err)
{
    const struct lap_hw_recording *recording = plan->recording;
    size_t unit_size = unit_size_for(recording);
    int status = lap_pt_streams_make(recording, plan->problems, &plan->streams, err);

    if (status < 0)
        return status;
    LAP_VEC_FOR (stream, &plan->streams.list) {
        LAP_SCOPED(planner_free)
        struct planner planner = {
            .plan = plan,
            .stream = stream,
            .unit_size = unit_size,
            .by_time =
                stream->cpu != LAP_UNKNOWN && recording->switches.count && recording->clock.mult,
            .lag = clock_lag(recording),
        };

        if (!plan_stream(&planner))
            return lap_fail_memory(err);
    }
    return 0;
}

bool lap_pt_knows_errata(const struct lap_hw_recording *recording)
{
    struct pt_config config = lap_pt_config(recording, (const uint8_t *)"", 0);

    return pt_cpu_errata(&config.errata, &config.cpu) == 0;
}

bool lap_pt_has_timestamps(const struct lap_hw_recording *recording)
{
    LAP_SCOPED(lap_pt_query_close) struct lap_pt_query query = {0};

    LAP_VEC_FOR (buffer, &recording->buffers) {
        struct lap_hw_fragment fragment = {buffer};
        struct lap_pt_piece piece = {&fragment, buffer->data, buffer->size};
        struct lap_hw_unit unit = {.size = buffer->size, .piece = &piece};

        if (lap_pt_find_psb(buffer->data, buffer->size, 0) == buffer->size ||
            !lap_pt_query_open(&query, recording, &unit))
            continue;
        lap_pt_query_skim(&query);
        if (!query.counter)
            return false;
    }
    return true;
}
