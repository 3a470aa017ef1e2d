/* The event of events.rs, from C. */
#include <lastlap.h>

void trace_from_c(uint64_t count, const void *buffer);

void trace_from_c(uint64_t count, const void *buffer)
{
    for (uint64_t n = 0; n < count; n++)
        LAP_TRACE("c", LAP_U64("n", n), LAP_U32("port", 1), LAP_REF("it", buffer, 64));
}
