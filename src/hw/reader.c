#include "hw/reader.h"

#include <inttypes.h>

void lap_hw_reader_start(struct lap_hw_reader *reader,
                         const struct lap_hw_stretch *const *stretches, size_t count)
{
    reader->next = stretches;
    reader->left = count;
    reader->lane = NULL;
}

static bool enter(struct lap_hw_reader *reader, const struct lap_hw_stretch *stretch)
{
    const struct lap_hw_plan *plan = reader->plan;
    const struct lap_hw_unit *unit = &plan->units.items[stretch->unit];
    struct lap_hw_lane *lane = &reader->lanes[unit->lane % LAP_HW_READER_LANES];
    bool on_the_way = lane->reached && lane->reached > unit->stretches && lane->reached <= stretch;

    if (!lane->decoder)
        lane->decoder = plan->recording->kind == LAP_HW_CORESIGHT
                            ? lap_etm_decoder_new(plan, reader->sites)
                            : lap_pt_decoder_new(plan, reader->sites);
    lane->reached = NULL;
    if (!lane->decoder || (!on_the_way && lane->decoder->start(lane->decoder, unit) < 0))
        return false;
    lane->has_step &= on_the_way;
    lane->reached = stretch + 1;
    reader->stretch = stretch;
    reader->lane = lane;
    return true;
}

static const struct lap_hw_step *give_loss(struct lap_hw_reader *reader)
{
    reader->loss = (struct lap_hw_step){
        .kind = LAP_STEP_GAP,
        .gap = LAP_GAP_LOST,
        .stretch = reader->stretch,
        .about = reader->plan->units.items[reader->stretch->unit].time,
    };
    return &reader->loss;
}

const struct lap_hw_step *lap_hw_reader_next(struct lap_hw_reader *reader)
{
    for (;;) {
        struct lap_hw_lane *lane = reader->lane;

        if (LAP_UNLIKELY(!lane)) {
            if (!reader->left || reader->sites->out_of_memory)
                return NULL;
            reader->left--;
            reader->sites->out_of_memory = !enter(reader, *reader->next++);
            continue;
        }

        bool has_step = lane->has_step || lane->decoder->next(lane->decoder, &lane->step);
        lane->has_step = has_step && lane->step.stretch > reader->stretch;
        if (LAP_UNLIKELY(!has_step || lane->has_step)) {
            reader->lane = NULL;
            if (reader->stretch->then_lost)
                return give_loss(reader);
        } else if (LAP_LIKELY(lane->step.stretch == reader->stretch)) {
            /* Whose code this is was only a guess, so a misfit is no fault of the trace. */
            if (LAP_UNLIKELY(lane->step.gap == LAP_GAP_WRONG_CODE) &&
                reader->stretch->tid == LAP_UNKNOWN)
                lane->step.gap = LAP_GAP_NO_CODE;
            return &lane->step;
        }
    }
}

void lap_hw_reader_free(struct lap_hw_reader *reader)
{
    for (size_t i = 0; i < LAP_HW_READER_LANES; i++) {
        if (reader->lanes[i].decoder)
            reader->lanes[i].decoder->close(reader->lanes[i].decoder);
        reader->lanes[i] = (struct lap_hw_lane){0};
    }
    reader->lane = NULL;
}

void lap_hw_gaps_add(struct lap_hw_gaps *sum, const struct lap_hw_gaps *more)
{
    for (size_t gap = 0; gap < LAP_GAP_KINDS; gap++)
        sum->count[gap] += more->count[gap];
}

void lap_hw_gaps_report(const struct lap_hw_gaps *gaps, const struct lap_hw_plan *plan)
{
    for (enum lap_hw_gap gap = 0; gap < LAP_GAP_KINDS; gap++) {
        bool damage = gap == LAP_GAP_WRONG_CODE || gap == LAP_GAP_BAD_PACKET;

        if (gaps->count[gap])
            lap_problem(plan->problems, damage ? LAP_DAMAGE : LAP_WARNING, plan->recording->path,
                        LAP_NO_OFFSET, "%" PRIu64 " gap%s in the flow: %s", gaps->count[gap],
                        gaps->count[gap] == 1 ? "" : "s", lap_hw_gap_reason(gap));
    }
}
