#include "analysis/losses.h"

static bool see_loss(struct lap_report_part *part, struct lap_report_thread *thread,
                     const struct lap_event *event)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool scratch = {0};
    struct lap_loss_sums *losses = part->state;
    struct lap_loss loss;

    (void)thread;
    if (!lap_loss_of_event(event, &scratch, &loss))
        return false;

    uint64_t key = lap_hash(loss.what, strlen(loss.what) + 1, lap_hash(&loss.tid, 4, 0));
    key = lap_hash(loss.reason, strlen(loss.reason), key) + !loss.count;
    size_t place = (size_t)lap_map_get(&losses->places, key);
    if (place) {
        losses->sums.items[place - 1].count += loss.count;
        return true;
    }
    return lap_loss_of_event(event, &part->report->pool, &loss) &&
           LAP_VEC_PUSH(&losses->sums, loss) &&
           lap_map_put(&losses->places, key, (void *)losses->sums.count);
}

static bool add_forgotten_spans(struct lap_report_part *part)
{
    struct lap_loss_sums *losses = part->state;
    struct lap_loss loss = {LAP_UNKNOWN, "open spans", "more than 65,536 were open at once",
                            part->report->spans.forgotten};

    return !loss.count || LAP_VEC_PUSH(&losses->sums, loss);
}

static void free_losses(struct lap_report_part *part)
{
    struct lap_loss_sums *losses = part->state;

    LAP_VEC_FREE(&losses->sums);
    lap_map_free(&losses->places);
}

const struct lap_analysis lap_losses_analysis = {
    .size = sizeof(struct lap_loss_sums),
    .roles = LAP_ROLES(LOSS),
    .see = see_loss,
    .finish = add_forgotten_spans,
    .free = free_losses,
};
