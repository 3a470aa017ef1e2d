#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER net
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_points.h"

#if !defined(LAP_TESTS_CTF_LTTNG_POINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LAP_TESTS_CTF_LTTNG_POINTS_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(net, packet,
    LTTNG_UST_TP_ARGS(uint64_t, sequence, uint32_t, size, const void *, buffer),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(uint64_t, sequence, sequence)
        lttng_ust_field_integer(uint32_t, size, size)
        lttng_ust_field_integer_hex(uintptr_t, buffer, (uintptr_t)buffer)))

LTTNG_UST_TRACEPOINT_EVENT(net, peer,
    LTTNG_UST_TP_ARGS(uint32_t, port, const char *, name),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(uint32_t, port, port)
        lttng_ust_field_string(name, name)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
