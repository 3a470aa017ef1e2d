/* What the recorder's signal handler and wrappers need of the processor that it is compiled for. */
#ifndef LAP_ARCH_SIGNALS_H
#define LAP_ARCH_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void lap_signal_handler(int number, siginfo_t *info, void *context);

/*
 * These two call a signal handler. Where the processor's unwind tables can say so, the call looks
 * like the kernel's own: an unwinder goes from the handler to `context`, and sees no frame of the
 * caller's. They differ only in the address that the handler returns to, by which a stack shows
 * whether a fault is being handled on it.
 */
void lap_native_call_handler(lap_signal_handler *handler, int number, siginfo_t *info,
                             void *context);
void lap_native_call_fault_handler(lap_signal_handler *handler, int number, siginfo_t *info,
                                   void *context);
extern const char lap_native_call_fault_handler_return[] __attribute__((visibility("hidden")));

/* A signal frame has been copied `distance` bytes: corrects the pointers that it has into itself.
 */
void lap_native_move_context(ucontext_t *context, ptrdiff_t distance);

uint64_t lap_native_thread_pointer(void);

/* Whether a relocation of this type fills a slot of a global offset table with a symbol's address.
 */
bool lap_native_is_symbol_slot(uint32_t relocation);

#endif
