/* Part of <lastlap.h>, not an interface: under LAP_DISABLE each function succeeds and is empty. */
#ifndef LASTLAP_INLINE_DISABLED_H
#define LASTLAP_INLINE_DISABLED_H

#include <lastlap/inline/fields.h>

struct lap_record;

#define LAP_IGNORED_ __attribute__((unused))
#define LAP_EMPTY_(name, ...)                                                                      \
    LAP_INLINE_ int name(__VA_ARGS__)                                                              \
    {                                                                                              \
        return 0;                                                                                  \
    }
#define LAP_EMPTY_ADD_(name, ...)                                                                  \
    LAP_EMPTY_(name, LAP_IGNORED_ struct lap_record *record, LAP_IGNORED_ __VA_ARGS__)

LAP_EMPTY_(lap_start, LAP_IGNORED_ const struct lap_config *config)
LAP_EMPTY_(lap_prepare_thread, void)
LAP_EMPTY_(lap_snapshot, LAP_IGNORED_ const char *reason)
LAP_EMPTY_(lap_crash, LAP_IGNORED_ int signal_number, LAP_IGNORED_ const void *info,
           LAP_IGNORED_ const void *context)
LAP_EMPTY_(lap_secret, LAP_IGNORED_ const void *start, LAP_IGNORED_ size_t size)
LAP_EMPTY_(lap_annotate, LAP_IGNORED_ const char *key, LAP_IGNORED_ const char *value)
LAP_EMPTY_(lap_record_commit, LAP_IGNORED_ struct lap_record *record)
LAP_EMPTY_ADD_(lap_record_add_uint, uint64_t value)
LAP_EMPTY_ADD_(lap_record_add_int, int64_t value)
LAP_EMPTY_ADD_(lap_record_add_double, double value)
LAP_EMPTY_ADD_(lap_record_add_string, const char *text)
LAP_EMPTY_ADD_(lap_record_add_bytes, const void *data, LAP_IGNORED_ size_t size)
LAP_EMPTY_ADD_(lap_record_add_ref, const void *data, LAP_IGNORED_ size_t size,
               LAP_IGNORED_ uint32_t flags)

LAP_INLINE_ void lap_heartbeat(void)
{
}

LAP_INLINE_ void lap_idle(void)
{
}

LAP_INLINE_ int lap_record_open(LAP_IGNORED_ const char *description, struct lap_record **out)
{
    *out = LAP_NULL_;
    return 0;
}

LAP_INLINE_ void lap_record_close(LAP_IGNORED_ struct lap_record *record)
{
}

#endif
