/* Copies of events that outlive their source's next call, though not the source itself. */
#ifndef LAP_ANALYSIS_KEEP_H
#define LAP_ANALYSIS_KEEP_H

#include "base/pool.h"
#include "base/vec.h"
#include "timeline/event.h"

/* A zeroed one is empty. Its memory is reused by the next copy. */
struct lap_kept {
    struct lap_event event;
    struct lap_pool pool;
};

/* A copy has no `task` or `other`. False when out of memory. */
bool lap_kept_set(struct lap_kept *kept, const struct lap_event *event);
void lap_kept_free(struct lap_kept *kept);

/* The newest events of a series. A zeroed one is empty. */
struct lap_recent {
    LAP_VEC(struct lap_kept) slots;
    size_t oldest;
    uint64_t total; /* Of the series. */
};

/* Keeps at most `limit`, which is the same in every call. False when out of memory. */
bool lap_recent_add(struct lap_recent *recent, const struct lap_event *event, size_t limit);
void lap_recent_free(struct lap_recent *recent);

static inline size_t lap_recent_count(const struct lap_recent *recent)
{
    return recent->slots.count;
}

/* Oldest first. */
static inline const struct lap_event *lap_recent_at(const struct lap_recent *recent, size_t index)
{
    return &recent->slots.items[(recent->oldest + index) % recent->slots.count].event;
}

#endif
