#include <rte_trace_point_register.h>

#include "tracepoints.h"

RTE_TRACE_POINT_REGISTER(app_types, app.types)
RTE_TRACE_POINT_REGISTER(app_buffer, app.buffer)
RTE_TRACE_POINT_REGISTER(app_marked, app.marked)
RTE_TRACE_POINT_REGISTER(app_step, app.step)
RTE_TRACE_POINT_REGISTER(app_tick, app.tick)
