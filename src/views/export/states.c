#include "views/export/states.h"

size_t lap_state_changes(const struct lap_event *event,
                         const struct lap_task *tasks[LAP_MAX_STATE_CHANGES])
{
    static const enum lap_task_role roles[] = {LAP_TASK_PREV, LAP_TASK_NEXT, LAP_TASK_WAKEE};
    size_t count = 0;

    for (size_t i = 0; i < LAP_MAX_STATE_CHANGES && event->context.count; i++) {
        const struct lap_task *task = lap_kernel_task(event, roles[i]);

        if (task && task->tid > 0)
            tasks[count++] = task;
    }
    return count;
}
