/*
 * Resources that a scope releases. Handing one over is spelled LAP_TAKE.
 *
 *     LAP_DEFINE_AUTO(struct lap_thing, lap_thing_close)
 *     LAP_AUTO(lap_thing_close) struct lap_thing *thing = NULL;
 *     *out = LAP_TAKE(thing);
 */
#ifndef LAP_BASE_SCOPE_H
#define LAP_BASE_SCOPE_H

#include <stdlib.h>
#include <unistd.h>

#define LAP_DEFINE_AUTO(type, release)                                                             \
    __attribute__((unused)) static inline void release##_at_exit(__typeof__(type) **pointer)       \
    {                                                                                              \
        if (*pointer)                                                                              \
            release(*pointer);                                                                     \
    }
#define LAP_AUTO(release) __attribute__((cleanup(release##_at_exit)))

/* For a struct held by value, whose release function takes its address. */
#define LAP_SCOPED(release) __attribute__((cleanup(release)))

#define LAP_AUTO_FREE __attribute__((cleanup(lap_free_at_exit)))
#define LAP_AUTO_CLOSE __attribute__((cleanup(lap_close_at_exit)))

#define LAP_TAKE(pointer)                                                                          \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int lap_take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

static inline void lap_free_at_exit(void *pointer)
{
    free(*(void **)pointer);
}

static inline void lap_close_at_exit(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

#endif
