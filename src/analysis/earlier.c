#include "analysis/earlier.h"

static bool see_event(struct lap_report_part *part, struct lap_report_thread *thread,
                      const struct lap_event *event)
{
    if (!thread || event->class->kind == LAP_EVENT_NOTE || !lap_report_is_earlier(thread, event))
        return true;

    struct lap_earlier *earlier = lap_part_thread(part, thread);
    const char *name = event->class->name;
    uint64_t key = lap_hash(name, strlen(name), 0);
    size_t place = (size_t)lap_map_get(&earlier->places, key);
    if (place) {
        earlier->names.items[place - 1].count++;
        return true;
    }
    return LAP_VEC_PUSH(&earlier->names, ((struct lap_earlier_events){name, 1, event->time_ns})) &&
           lap_map_put(&earlier->places, key, (void *)earlier->names.count);
}

static void free_names(struct lap_report_part *part)
{
    LAP_VEC_FOR (thread, &part->report->threads) {
        struct lap_earlier *earlier = lap_part_thread(part, *thread);

        LAP_VEC_FREE(&earlier->names);
        lap_map_free(&earlier->places);
    }
}

const struct lap_analysis lap_earlier_analysis = {
    .thread_size = sizeof(struct lap_earlier),
    .roles = LAP_ROLES(PROGRAM) | LAP_ROLES(CALL),
    .see = see_event,
    .free = free_names,
};
