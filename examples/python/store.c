/* A C library with a tracepoint, which knows nothing of who calls it. */
#include <lastlap.h>

LAP_API void store_put(const char *key, uint64_t value);

void store_put(const char *key, uint64_t value)
{
    LAP_TRACE("store.put", LAP_STR("key", key), LAP_U64("value", value));
}
