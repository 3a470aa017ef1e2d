/*
 * Notes a fault before the program's handler sees it, and recalls it if the process then dies.
 *
 * It is noted twice. One copy lies on the handler's stack, for a death that we see coming: another
 * signal, or exit. Whether the handler is still running then is read from the stack, since it may
 * have left in ways that we cannot see. The other copy is in the arena, with the top of the stack,
 * for a death that only `lastlap recover` hears of.
 */
#include "arena/check.h"
#include "arena/clock.h"
#include "base/macros.h"
#include "record/crash/signals.h"
#include "record/unwind/stack.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    OVERFLOW_REACH = 256 << 10, /* How far below its stack an overflowing thread may point. */
    HANDLER_DEPTH = 96,         /* Frames. */
    ABORT_DEPTH = 16,
    ABORT_SIZE = 512, /* Bytes of its code, at most. */
    HOLD_S = 5,       /* The arena's note is another thread's to take after this. */
};

static LAP_THREAD_LOCAL const struct lap_handling *handling; /* It may have been left by a jump. */

/* The arena has room for one note. Its thread holds it while the handler runs. */
static _Atomic int32_t holder;
static _Atomic uint64_t held_since_ns;
static _Atomic uint64_t gave_up_ns; /* When a handler last returned with another action in place. */

void lap_copy_unchecked(void *to, const void *from, size_t size)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    size_t done = 0;

    /* Volatile, or the compiler calls memcpy(), which a sanitizer checks. */
    for (; size - done >= sizeof(any_word); done += sizeof(any_word))
        *(any_word *)((char *)to + done) = *(const volatile any_word *)((const char *)from + done);
    for (; done < size; done++)
        ((char *)to)[done] = ((const volatile char *)from)[done];
}

static struct lap_fault *arena_note(void)
{
    struct lap_session *session = lap_session_if_begun();

    return session && session->identity.pid == getpid() ? &session->arena->fault : NULL;
}

/* By plain loads, since a descriptor may not be had, and a JVM takes faults all day. */
static struct lap_range save_stack(uintptr_t sp, unsigned char *out, size_t room)
{
    uintptr_t start = sp - LAP_RED_ZONE, top = lap_recorder.identity.environment.start;
    size_t size = 0;

    while (!lap_memory_is_readable(start, 1)) {
        start += PAGE - start % PAGE;
        if (start - (sp - LAP_RED_ZONE) > OVERFLOW_REACH)
            return (struct lap_range){0};
    }
    room = top > start ? LAP_MIN(room, top - start) : room;
    do
        size = LAP_MIN(size + PAGE - (start + size) % PAGE, room);
    while (size < room && lap_memory_is_readable(start + size, 1));
    lap_copy_unchecked(out, (const void *)start, size);
    return (struct lap_range){start, size};
}

static void write_note(const struct lap_failure *failure)
{
    struct lap_fault *note = arena_note();
    const struct lap_dump_thread *thread = &failure->thread;

    if (!note)
        return;

    bool dumpable = prctl(PR_GET_DUMPABLE) == 1;
    lap_session_if_begun()->arena->undumpable = !dumpable;
    note->tid = 0;
    lap_failure_store(failure, note);
    note->message[0] = '\0';
    note->saved.size = 0;
    if (dumpable || (lap_recorder.settings.flags & LAP_MEMORY_ALWAYS)) {
        if (failure->cause.signal == SIGABRT)
            lap_words_of_abort(note->message, sizeof note->message);
        if (thread->known >> LAP_NATIVE->sp & 1)
            note->saved =
                save_stack(thread->registers[LAP_NATIVE->sp], note->stack, sizeof note->stack);
    }
    note->check = lap_fault_check(note);
    note->tid = failure->cause.tid;
}

static bool hold_note(const struct lap_failure *failure)
{
    int32_t present = atomic_load(&holder), self = lap_gettid();
    bool available = !present || present == self ||
                     (int64_t)(failure->time_ns - held_since_ns) > (int64_t)(HOLD_S * LAP_NS_PER_S);

    if (!available || !atomic_compare_exchange_strong(&holder, &present, self))
        return false;
    held_since_ns = failure->time_ns;
    return true;
}

static void release_note(uint32_t flags)
{
    int32_t self = lap_gettid();
    struct lap_fault *note = atomic_load(&holder) == self ? arena_note() : NULL;

    if (note) {
        note->flags |= LAP_FAULT_HANDLED | flags;
        note->check = lap_fault_check(note);
    }
    atomic_compare_exchange_strong(&holder, &self, 0);
}

void lap_fault_note_fatal(const struct lap_failure *failure)
{
    held_since_ns = lap_clock_ns(CLOCK_MONOTONIC);
    holder = lap_gettid();
    write_note(failure);
}

static void begin_session(void *unused)
{
    (void)unused;
    lap_session();
}

void lap_fault_begin(struct lap_handling *record)
{
    record->failure.is_past = true;
    record->self = handling = record;
    if (!lap_session_if_begun() && !lap_process_is_vfork_child())
        lap_call_on_new_stack(begin_session, NULL);
    if (hold_note(&record->failure))
        write_note(&record->failure);
}

void lap_fault_end(struct lap_handling *record, bool gave_up)
{
    record->self = handling = NULL;
    if (gave_up)
        gave_up_ns = lap_clock_ns(CLOCK_MONOTONIC);
    release_note(gave_up ? LAP_FAULT_GAVE_UP : 0);
}

/* The jump may stay inside the handler, so the copy on the stack is still to be judged. */
void lap_fault_jumping(void)
{
    int error = errno;

    if (!handling)
        return;
    release_note(0);
    lap_signal_stack_restore();
    errno = error;
}

void lap_fault_forked(void)
{
    holder = 0;
}

struct search {
    struct lap_unwind_start start;
    uintptr_t address, size; /* Of the code that is looked for. */
    size_t depth;
    bool found;
};

static void search_stack(void *argument)
{
    struct search *search = argument;
    uint64_t frames[HANDLER_DEPTH];
    unsigned flags;
    size_t count = lap_unwind(&search->start, false, frames, search->depth, &flags);

    for (size_t i = 0; i < count; i++)
        search->found |= frames[i] - search->address < search->size;
}

/* Whether a caller is to be returned to in this code. A signal stack may be too small to ask on. */
__attribute__((noinline)) static bool is_called_from(uintptr_t address, size_t size, size_t depth)
{
    struct search search = {LAP_UNWIND_CALLER(), address, size, depth};

    if (!lap_call_on_new_stack(search_stack, &search))
        search_stack(&search);
    return search.found;
}

/* For a handler without unwind tables, such as Go's. */
static bool is_below_on_signal_stack(const struct lap_handling *record)
{
    const stack_t *diverted = lap_signal_stack_diverted();
    stack_t stack = diverted ? *diverted : lap_signal_stack();
    uintptr_t here = lap_frame_(), there = (uintptr_t)record;

    /* A new fault's own frames begin at the top of that stack, and so lie far closer than this. */
    return lap_stack_holds(&stack, there) && lap_stack_holds(&stack, here) && here + PAGE < there;
}

const struct lap_failure *lap_fault_being_handled(void)
{
    const struct lap_handling *record = handling;

    if (!record)
        return NULL;
    if (lap_memory_is_readable((uintptr_t)record, sizeof *record) && record->self == record &&
        (is_called_from((uintptr_t)lap_native_call_fault_handler_return, 1, HANDLER_DEPTH) ||
         is_below_on_signal_stack(record)))
        return &record->failure;
    handling = NULL;
    release_note(0);
    return NULL;
}

void lap_fault_review(void)
{
    if (handling) {
        LAP_CRITICAL_SECTION;

        lap_fault_being_handled();
    }
}

static bool is_sent_by_process(const struct lap_failure *failure)
{
    return failure->cause.code <= 0 && failure->cause.sender == getpid();
}

static bool is_at(const struct lap_dump_thread *thread, const uint64_t *registers)
{
    const struct lap_arch_info *arch = LAP_NATIVE;

    return thread->registers[arch->pc] == registers[arch->pc] &&
           thread->registers[arch->sp] == registers[arch->sp];
}

/* A handler has just given up and returned, so that the instruction faults again. */
static bool is_repeat(const struct lap_fault *note, const struct lap_failure *fault)
{
    return fault->cause.code > 0 && (note->flags & LAP_FAULT_GAVE_UP) &&
           note->tid == fault->cause.tid && is_at(&fault->thread, note->registers) &&
           fault->time_ns - gave_up_ns < LAP_NS_PER_S;
}

void lap_fault_recall(struct lap_failure *sent)
{
    const struct lap_fault *note = arena_note();

    if (!note || note->signal != sent->cause.signal)
        return;
    if (!is_sent_by_process(sent)) {
        if (is_repeat(note, sent)) {
            sent->time_ns = note->clock_ns;
            sent->is_past = true;
        }
        return;
    }

    /*
     * What a handler raises stays pending until it has returned to the place of the fault. What it
     * sends with kill() may go to any thread, at once.
     */
    bool unfinished = !(note->flags & LAP_FAULT_HANDLED) || (note->flags & LAP_FAULT_GAVE_UP);
    if (note->tid == sent->cause.tid ? is_at(&sent->thread, note->registers)
                                     : sent->cause.code == SI_USER && unfinished &&
                                           sent->time_ns - note->clock_ns < 60 * LAP_NS_PER_S) {
        lap_failure_load(note, sent);
        sent->cause.message = NULL;
    }
}

bool lap_fault_is_abort(const struct lap_failure *failure)
{
    return failure->cause.signal == SIGABRT && is_sent_by_process(failure) &&
           is_called_from((uintptr_t)abort, ABORT_SIZE, ABORT_DEPTH);
}
