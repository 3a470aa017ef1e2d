#include "supervise/handover.h"

#include "base/macros.h"
#include "dump/failure.h"
#include "supervise/live.h"

/* The process has parked its threads, and has their registers. */
static void take_registers(struct lap_live *live, const struct lap_handover *handover)
{
    struct lap_dump_thread thread;

    if (!live->readable || handover->thread_size != sizeof thread)
        return;
    for (size_t i = 0; i < LAP_MIN(handover->thread_count, 2 * live->tasks.count); i++) {
        if (lap_memory_read(&live->memory.memory, handover->threads + i * sizeof thread, &thread,
                            sizeof thread) != sizeof thread)
            return;

        /* The two lists are in nearly the same order. */
        for (size_t k = 0; k < live->tasks.count; k++) {
            struct lap_dump_thread *own = &live->tasks.items[(i + k) % live->tasks.count].thread;

            if (own->tid != thread.tid)
                continue;
            own->known = thread.known;
            own->thread_pointer = thread.thread_pointer;
            memcpy(own->registers, thread.registers, sizeof own->registers);
            break;
        }
    }
}

int lap_handover_dump(pid_t pid, const struct lap_notice *notice,
                      const struct lap_dump_settings *settings, struct lap_dump_result *result,
                      struct lap_error *err)
{
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    LAP_AUTO_FREE struct lap_fault *fault = calloc(1, sizeof *fault);
    struct lap_handover handover;
    struct lap_failure failure;
    int status = fault ? lap_live_open(pid, &live, err) : lap_fail_memory(err);

    if (status < 0)
        return status;
    lap_arena_read(&live->arena, offsetof(struct lap_arena, fault), fault, sizeof *fault);
    if (!lap_failure_load(fault, &failure))
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "its arena holds no fault");

    memcpy(&handover, notice->content, sizeof handover);
    handover.message[sizeof handover.message - 1] = '\0';
    handover.exception_type[sizeof handover.exception_type - 1] = '\0';
    failure.cause.message = handover.message;
    failure.cause.message_address = handover.message_address;
    failure.cause.exception_type = handover.exception_type;
    failure.cause.thrown_at = handover.thrown_at;
    failure.cause.thrown_count = LAP_MIN(handover.thrown_count, LAP_COUNT(handover.thrown_at));
    take_registers(live, &handover);

    struct lap_saved_stack saved = lap_saved_stack_of(fault);
    return lap_live_dump_failure(live, &failure, &saved.memory, settings, result, err);
}
