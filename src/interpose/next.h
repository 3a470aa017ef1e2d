/*
 * Wrappers of functions of libc, and how each finds the definition that it stands in front of.
 *
 *     #define WRAPPED(X) X(chroot) X(setuid)
 *     LAP_WRAPPERS(privileges, WRAPPED);
 *
 *     int LAP_WRAPPER(chroot)(const char *path)
 *     {
 *         return LAP_NEXT(chroot)(path);
 *     }
 *
 * Compiled with LAP_PRELOAD, for `lastlap run`, a wrapper is exported under the function's name.
 * Compiled into liblastlap it is hidden, and rebind.c points the program's calls at it.
 *
 * The definitions are looked up when the library is loaded, so LAP_NEXT() is async-signal-safe from
 * then on. A wrapper that is called earlier, by another library's constructor, looks up its own.
 */
#ifndef LAP_INTERPOSE_NEXT_H
#define LAP_INTERPOSE_NEXT_H

#include "record/hooks.h"

struct lap_wrapped {
    const char *name;
    void (*wrapper)(void);
    void (*next)(void);
};

/* In the preloaded library it is NULL until the recorder is about to start. */
extern const struct lap_hooks *lap_recorder_hooks;

#define LAP_WRAPPER(name) lap_wrapper_##name

#ifdef LAP_PRELOAD

/* Sets wrapped->next, which stays NULL if no later library defines the name. Keeps errno. */
void lap_find_next(struct lap_wrapped *wrapped);

/* Starts the recorder, unless that has been done. It may be called before the constructor. */
LAP_API void lap_preload_start_(void);

#define LAP_NEXT(name)                                                                             \
    ((__typeof__(name) *)(lap_wrapped_##name.next ? (void)0 : lap_find_next(&lap_wrapped_##name),  \
                          lap_wrapped_##name.next))

#define LAP_DECLARE_WRAPPER_(name) LAP_API __typeof__(name) lap_wrapper_##name __asm__(#name);
#define LAP_FIND_NEXT_(name) lap_find_next(&lap_wrapped_##name);
#define LAP_WRAPPER_GROUP_(group, LIST)                                                            \
    __attribute__((constructor(101))) static void find_##group(void)                               \
    {                                                                                              \
        LIST(LAP_FIND_NEXT_)                                                                       \
    }                                                                                              \
    _Static_assert(true, "for the semicolon")

#else

#define LAP_NEXT(name) ((__typeof__(name) *)lap_wrapped_##name.next)

#define LAP_DECLARE_WRAPPER_(name) static __typeof__(name) lap_wrapper_##name;
#define LAP_LIST_WRAPPED_(name) &lap_wrapped_##name,
#define LAP_WRAPPER_GROUP_(group, LIST)                                                            \
    struct lap_wrapped *const lap_wrappers_of_##group[] = {LIST(LAP_LIST_WRAPPED_) NULL}

#endif

#define LAP_DEFINE_WRAPPED_(name)                                                                  \
    static struct lap_wrapped lap_wrapped_##name = {#name, (void (*)(void))lap_wrapper_##name};

#define LAP_WRAPPERS(group, LIST)                                                                  \
    LIST(LAP_DECLARE_WRAPPER_) LIST(LAP_DEFINE_WRAPPED_) LAP_WRAPPER_GROUP_(group, LIST)

/* Calls a hook that returns nothing, unless the recorder has yet to start. */
#define LAP_TELL(hook, ...) (lap_recorder_hooks ? lap_recorder_hooks->hook(__VA_ARGS__) : (void)0)

#endif
