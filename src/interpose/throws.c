/*
 * Where a C++ exception is thrown, and what a Rust panic says. These are never exported, even under
 * `lastlap run`: a plugin that brings a C++ library of its own must reach that one.
 */
#include "interpose/next.h"

#include <unistd.h>

/* Not declared noreturn, so that the compiler ends the wrapper in a jump. */
void __cxa_throw(void *exception, void *type, void (*destroy)(void *));
void __cxa_free_exception(void *exception);

#define CXX(X) X(__cxa_throw) X(__cxa_free_exception)
#define RUST(X) X(write)
LAP_WRAPPERS(cxx, CXX);
LAP_WRAPPERS(rust, RUST);

__attribute__((noinline)) static void note_throw(const void *exception)
{
    const struct lap_unwind_start wrapper = LAP_UNWIND_CALLER();

    LAP_TELL(throwing, exception, &wrapper);
}

void LAP_WRAPPER(__cxa_throw)(void *exception, void *type, void (*destroy)(void *))
{
    note_throw(exception);
    LAP_NEXT(__cxa_throw)(exception, type, destroy);
}

void LAP_WRAPPER(__cxa_free_exception)(void *exception)
{
    LAP_TELL(freeing_exception, exception);
    LAP_NEXT(__cxa_free_exception)(exception);
}

__attribute__((noinline)) static void note_output(const char *text, size_t size)
{
    const struct lap_unwind_start wrapper = LAP_UNWIND_CALLER();

    LAP_TELL(rust_wrote, text, size, &wrapper);
}

/* The message exists only in pieces, on their way to standard error. */
ssize_t LAP_WRAPPER(write)(int fd, const void *bytes, size_t size)
{
    if (fd != STDERR_FILENO)
        return LAP_NEXT(write)(fd, bytes, size);

    ssize_t written = LAP_NEXT(write)(fd, bytes, size);
    if (written > 0)
        note_output(bytes, (size_t)written);
    return written;
}
