/* LTTng reads this several times over. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_points.h"

#if !defined(BENCH_LTTNG_POINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_LTTNG_POINTS_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(bench, trace, LTTNG_UST_TP_ARGS(uint64_t, a, uint32_t, b, void *, p),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(uint64_t, a, a)
                        lttng_ust_field_integer(uint32_t, b, b)
                        lttng_ust_field_integer_hex(uintptr_t, p, (uintptr_t)p)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
