/*
 * The in-process unwinder behind LAP_BACKTRACE. It is async-signal-safe, takes no lock and no heap,
 * keeps errno, and reads only memory that it knows to be readable (stack.h says how).
 */
#ifndef LAP_RECORD_UNWIND_UNWIND_H
#define LAP_RECORD_UNWIND_UNWIND_H

#include "arch/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The caller of the function that used LAP_UNWIND_CALLER(); pc becomes frames[0]. */
struct lap_unwind_start {
    uintptr_t pc, sp, fp;
};

/* For use in a noinline function, to which it gives a frame pointer. */
#define LAP_UNWIND_CALLER()                                                                        \
    ((struct lap_unwind_start){(uintptr_t)__builtin_return_address(0), (uintptr_t)LAP_ENTRY_SP(),  \
                               *(const uintptr_t *)__builtin_frame_address(0)})

/*
 * Call before the first lap_unwind(), from one thread at a time; it may take locks. `module_seen`,
 * which may be NULL, must be async-signal-safe. It is given an address in a module that came from
 * dlopen(), at least once for each load, before a frame in that module is returned.
 */
void lap_unwind_init(void (*module_seen)(uintptr_t address));

enum {
    LAP_UNWIND_CUT = 1,    /* There were more frames than `max`. */
    LAP_UNWIND_SIGNAL = 2, /* A signal frame was crossed. */
};

/*
 * Stores up to `max` return addresses as unaligned 64-bit words, innermost first, and returns how
 * many. A frame that a signal interrupted is stored plus one. `frames` may be NULL. With
 * `frame_pointers` it follows their chain instead of .eh_frame, unless that meets a signal frame.
 */
size_t lap_unwind(const struct lap_unwind_start *start, bool frame_pointers, void *frames,
                  size_t max, unsigned *flags);

#endif
