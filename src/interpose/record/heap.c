/*
 * The wrappers of malloc() and its family, and of C++'s new and delete.
 *
 * An allocator may have operators of its own, or leave them to the C++ library, which calls
 * malloc() and free(). Either way each call makes one event, with the program's place as its
 * caller.
 */
#include "interpose/record/common.h"
#include "record/api.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/auxv.h>

/* These events go to a ring of their own, where they cannot overwrite the thread's others. */
static LAP_PER_THREAD struct lap_writer_ *heap_writer = &lap_no_writer_;
#undef LAP_WRITER_
#undef LAP_EMIT_
#define LAP_WRITER_ heap_writer
#define LAP_EMIT_ emit

/* In this order: a lookup that fails allocates its message. */
/* clang-format off */
#define WRAPPED(X)                                                                                 \
    X(malloc) X(calloc) X(realloc) X(free)                                                         \
    X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)
/* clang-format on */
LAP_WRAPPERS(heap, WRAPPED);

/*
 * The first call finds them all. If free() were looked up only when dlsym() frees an old message,
 * that lookup would free the message again.
 */
#define NEXT(name)                                                                                 \
    ((__typeof__(name) *)(LAP_LIKELY(lap_wrapped_##name.next) ? (void)0 : find_heap(),             \
                          lap_wrapped_##name.next))

/* What an operator has left for the function that the C++ library calls next. */
static LAP_PER_THREAD struct {
    uintptr_t new_caller;
    const void *deleted;
} pending;

void lap_recording_prepare(void)
{
}

__attribute__((noinline)) static void emit(struct lap_site_ *site, struct lap_value_ *values,
                                           uintptr_t frame)
{
    const struct lap_unwind_start caller = LAP_UNWIND_CALLER();
    struct lap_writer_ *writer = lap_emit_from_(LAP_LANE_HEAP, site, values, frame, &caller);

    if (writer)
        heap_writer = writer;
}

#define ALLOCATED(event, block, size, caller)                                                      \
    LAP_TRACE(event, LAP_PTR("address", block), LAP_U64("size", size), LAP_CALLER_FIELD(caller))
#define RELEASING(event, block, caller)                                                            \
    LAP_TRACE(event, LAP_PTR("address", block), LAP_CALLER_FIELD(caller))

/* The first to come takes the operator's event, so an exception leaves nothing pending for long. */
__attribute__((noinline)) static void *record_new(void *block, size_t size)
{
    uintptr_t caller = pending.new_caller;

    pending.new_caller = 0;
    if (lap_may_record(caller))
        ALLOCATED("heap.new", block, size, caller);
    return block;
}

void __lsan_do_leak_check(void) __attribute__((weak));

__attribute__((cold, noinline)) static bool is_in_loader(uintptr_t address)
{
    struct dl_find_object module;

    return _dl_find_object((void *)address, &module) == 0 &&
           (uintptr_t)module.dlfo_map_start == getauxval(AT_BASE);
}

/*
 * LeakSanitizer excuses the loader's blocks, which it knows by the allocator's direct caller. So in
 * a program that has it, the loader's calls are passed on by a jump, and are not recorded.
 */
#define MUST_LEAVE_NO_FRAME() (LAP_UNLIKELY(__lsan_do_leak_check) && is_in_loader(LAP_CALLER()))

void *LAP_WRAPPER(malloc)(size_t size)
{
    if (MUST_LEAVE_NO_FRAME())
        return NEXT(malloc)(size);

    void *block = NEXT(malloc)(size);

    if (LAP_UNLIKELY(pending.new_caller))
        return record_new(block, size);
    if (lap_may_record(LAP_CALLER()))
        ALLOCATED("heap.malloc", block, size, LAP_CALLER());
    return block;
}

void LAP_WRAPPER(free)(void *block)
{
    if (LAP_LIKELY(block && block != pending.deleted) && !MUST_LEAVE_NO_FRAME() &&
        lap_may_record(LAP_CALLER()))
        RELEASING("heap.free", block, LAP_CALLER());
    NEXT(free)(block);
}

void *LAP_WRAPPER(calloc)(size_t count, size_t size)
{
    if (MUST_LEAVE_NO_FRAME())
        return NEXT(calloc)(count, size);

    void *block = NEXT(calloc)(count, size);
    size_t total;

    if (__builtin_mul_overflow(count, size, &total))
        total = SIZE_MAX;
    if (lap_may_record(LAP_CALLER()))
        ALLOCATED("heap.calloc", block, total, LAP_CALLER());
    return block;
}

/* Two events, since another thread may be given the old block before the call returns. */
void *LAP_WRAPPER(realloc)(void *old, size_t size)
{
    if (MUST_LEAVE_NO_FRAME())
        return NEXT(realloc)(old, size);

    bool recorded = lap_may_record(LAP_CALLER());
    if (recorded && old)
        RELEASING("heap.resize", old, LAP_CALLER());

    void *block = NEXT(realloc)(old, size);
    if (recorded)
        ALLOCATED("heap.realloc", block, size, LAP_CALLER());
    return block;
}

static void *record_aligned(void *block, size_t size, uintptr_t caller)
{
    if (pending.new_caller)
        return record_new(block, size);
    if (lap_may_record(caller))
        ALLOCATED("heap.memalign", block, size, caller);
    return block;
}

int LAP_WRAPPER(posix_memalign)(void **block, size_t alignment, size_t size)
{
    int error = NEXT(posix_memalign)(block, alignment, size);

    record_aligned(error ? NULL : *block, size, LAP_CALLER());
    return error;
}

void *LAP_WRAPPER(aligned_alloc)(size_t alignment, size_t size)
{
    return record_aligned(NEXT(aligned_alloc)(alignment, size), size, LAP_CALLER());
}

void *LAP_WRAPPER(memalign)(size_t alignment, size_t size)
{
    return record_aligned(NEXT(memalign)(alignment, size), size, LAP_CALLER());
}

void *LAP_WRAPPER(valloc)(size_t size)
{
    return record_aligned(NEXT(valloc)(size), size, LAP_CALLER());
}

void *LAP_WRAPPER(pvalloc)(size_t size)
{
    return record_aligned(NEXT(pvalloc)(size), size, LAP_CALLER());
}

/*
 * Every operator takes at most three words, so one type serves for all.
 *
 * A C program may open C++ plugins later. Their operators are then these, as they would be with any
 * preloaded allocator: malloc() and free(), and the plugin's own new when memory has run out.
 */
typedef void *operator_result;
typedef operator_result operator_function(uintptr_t first, uintptr_t second, uintptr_t third);

struct cxx_operator {
    struct lap_wrapped wrapped;
    bool is_aligned;
};

/* clang-format off */
#define NEW_FORMS(X, name)                                                                         \
    X(name, false) X(name##RKSt9nothrow_t, false)                                                  \
    X(name##St11align_val_t, true) X(name##St11align_val_tRKSt9nothrow_t, true)
#define DELETE_FORMS(X, name) NEW_FORMS(X, name) X(name##m, false) X(name##mSt11align_val_t, true)
#define NEWS(X) NEW_FORMS(X, _Znwm) NEW_FORMS(X, _Znam)
#define DELETES(X) DELETE_FORMS(X, _ZdlPv) DELETE_FORMS(X, _ZdaPv)
/* clang-format on */

#define DECLARE_OPERATOR(name, is_aligned)                                                         \
    static struct cxx_operator operator##name = {{#name}, is_aligned};                             \
    LAP_API operator_function name;
NEWS(DECLARE_OPERATOR)
DELETES(DECLARE_OPERATOR)

static bool operators_found;

/* All at one time, so that new and delete are of the same library. */
__attribute__((constructor(101))) static void find_operators(void)
{
    if (operators_found)
        return;
    lap_inside_++;
#define FIND_OPERATOR(name, is_aligned) lap_find_next(&operator##name.wrapped);
    NEWS(FIND_OPERATOR)
    DELETES(FIND_OPERATOR)
    lap_inside_--;
    operators_found = true;
}

static inline operator_function *next_operator(const struct cxx_operator *self)
{
    if (LAP_UNLIKELY(!operators_found))
        find_operators();
    return (operator_function *)self->wrapped.next;
}

__attribute__((noinline)) static void *new_for_plugin(const struct cxx_operator *self, size_t size,
                                                      uintptr_t second, uintptr_t third,
                                                      uintptr_t caller)
{
    void *block = self->is_aligned ? NEXT(memalign)(second, LAP_MAX(size, 1))
                                   : NEXT(malloc)(LAP_MAX(size, 1));
    operator_function *own = block ? NULL : lap_find_next_for(caller, self->wrapped.name);

    return own ? own(size, second, third) : block;
}

static inline void *call_new(const struct cxx_operator *self, size_t size, uintptr_t second,
                             uintptr_t third, uintptr_t caller)
{
    operator_function *next = next_operator(self);

    /* One operator may call another. */
    if (!pending.new_caller)
        pending.new_caller = caller;

    void *block =
        next ? next(size, second, third) : new_for_plugin(self, size, second, third, caller);
    return pending.new_caller ? record_new(block, size) : block;
}

static inline void *call_delete(const struct cxx_operator *self, void *block, uintptr_t second,
                                uintptr_t third, uintptr_t caller)
{
    operator_function *next = next_operator(self);

    if (block && block != pending.deleted && lap_may_record(caller))
        RELEASING("heap.delete", block, caller);
    pending.deleted = block;
    if (next)
        next((uintptr_t)block, second, third);
    else
        NEXT(free)(block);
    pending.deleted = NULL;
    return NULL;
}

#define DEFINE_OPERATOR(name, call, type)                                                          \
    operator_result name(uintptr_t first, uintptr_t second, uintptr_t third)                       \
    {                                                                                              \
        return call(&operator##name, (type)first, second, third, LAP_CALLER());                    \
    }
#define DEFINE_NEW(name, is_aligned) DEFINE_OPERATOR(name, call_new, size_t)
#define DEFINE_DELETE(name, is_aligned) DEFINE_OPERATOR(name, call_delete, void *)
NEWS(DEFINE_NEW)
DELETES(DEFINE_DELETE)
