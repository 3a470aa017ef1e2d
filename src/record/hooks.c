#include "record/hooks.h"

#include "record/copies.h"
#include "record/crash/signals.h"
#include "record/footprint.h"

static void mark_preloaded(void)
{
    lap_recorder.wrappers = LAP_WRAPPERS_PRELOADED;
}

static uint64_t spawn_begin(void)
{
    int error = errno;
    uint64_t mask = lap_mask_make_real();

    lap_actions_make_ignored_real(true);
    errno = error;
    return mask;
}

static void spawn_end(uint64_t mask)
{
    int error = errno;

    lap_actions_make_ignored_real(false);
    lap_mask_set(SIG_SETMASK, mask);
    errno = error;
}

static void throwing(const void *exception, const struct lap_unwind_start *wrapper)
{
    lap_fault_jumping();
    lap_words_note_throw(exception, wrapper);
}

static const int *inside(void)
{
    return lap_owner()->started == &lap_recorder.started ? &lap_inside_ : NULL;
}

const struct lap_hooks lap_own_hooks = {
    .size = sizeof(struct lap_hooks),
    .add_filter = lap_handler_add_filter,
    .faults_are_caught = lap_handler_catches_faults,
    .preloaded = mark_preloaded,
    .sigaction = lap_actions_change,
    .change_mask = lap_mask_change,
    .sigaltstack = lap_signal_stack_change,
    .mlockall = lap_footprint_lock_all,
    .handler_replaced = lap_actions_replaced,
    .jumping = lap_fault_jumping,
    .thread_prepare = lap_thread_prepare,
    .thread_begin = lap_thread_begin,
    .thread_abandon = lap_thread_abandon,
    .spawn_begin = spawn_begin,
    .spawn_end = spawn_end,
    .ending = lap_process_ending,
    .reaped = lap_notify_reaped,
    .confining = lap_reserve_folder,
    .throwing = throwing,
    .freeing_exception = lap_words_forget_throw,
    .rust_wrote = lap_words_note_rust,
    .inside = inside,
    .last_words = lap_words_note,
};
