/* Small language helpers. They need no code, so the recorder uses them too. */
#ifndef LAP_BASE_MACROS_H
#define LAP_BASE_MACROS_H

#include <stddef.h>

#define LAP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LAP_CONTAINER(pointer, type, member)                                                       \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define LAP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define LAP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* These evaluate their arguments twice. */
#define LAP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LAP_MAX(a, b) ((a) > (b) ? (a) : (b))
#define LAP_ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))

#endif
