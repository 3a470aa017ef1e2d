#ifndef LAP_TESTS_DPDK_TRACEPOINTS_H
#define LAP_TESTS_DPDK_TRACEPOINTS_H

#include <lastlap/dpdk.h>

struct sample {
    uint8_t u8, octets[2];
    int8_t i8;
    uint16_t u16;
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    long wide;
    size_t size;
    float single;
    double real;
    const char *text;
};

/* clang-format off */
RTE_TRACE_POINT(app_types,
    RTE_TRACE_POINT_ARGS(const struct sample *s, int event, const char *name),
    rte_trace_point_emit_u8(s->u8);
    rte_trace_point_emit_i8(s->i8);
    rte_trace_point_emit_u16(s->u16);
    rte_trace_point_emit_i16(s->i16);
    rte_trace_point_emit_u32(s->u32);
    rte_trace_point_emit_i32(s->i32);
    rte_trace_point_emit_u64(s->u64);
    rte_trace_point_emit_i64(s->i64);
    rte_trace_point_emit_long(s->wide);
    rte_trace_point_emit_size_t(s->size);
    rte_trace_point_emit_float(s->single);
    rte_trace_point_emit_double(s->real);
    rte_trace_point_emit_string(s->text);
    rte_trace_point_emit_int(event);
    rte_trace_point_emit_u8(s->octets[0]);
    rte_trace_point_emit_u8(s->octets[1]);
    rte_trace_point_emit_string(name);
)

RTE_TRACE_POINT(app_buffer, RTE_TRACE_POINT_ARGS(const void *data, uint32_t length),
    rte_trace_point_emit_ptr(data);
    rte_trace_point_emit_u32(length);
)

RTE_TRACE_POINT(app_marked, RTE_TRACE_POINT_ARGS(const struct sample *s, int after),
    lap_trace_point_emit_ref(s->text, s->size);
    rte_trace_point_emit_int(after);
)

/* Its counter reading looks just like an event's header. */
RTE_TRACE_POINT(app_step, RTE_TRACE_POINT_ARGS(uint32_t number, uint64_t cycles, uint64_t clock_ns),
    rte_trace_point_emit_u64(cycles);
    rte_trace_point_emit_u64(clock_ns);
    rte_trace_point_emit_u32(number);
)

RTE_TRACE_POINT(app_tick, RTE_TRACE_POINT_ARGS(uint32_t number),
    rte_trace_point_emit_u32(number);
)
/* clang-format on */

#endif
