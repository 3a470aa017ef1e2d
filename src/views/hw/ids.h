/* JSON members that may be unknown. Each key comes with its punctuation: ",\"cpu\":". */
#ifndef LAP_VIEWS_HW_IDS_H
#define LAP_VIEWS_HW_IDS_H

#include "base/out.h"
#include "timeline/event.h"

static inline void lap_hw_json_number(struct lap_out *out, const char *key, bool known,
                                      uint64_t value)
{
    lap_out_string(out, key);
    if (known)
        lap_out_uint(out, value);
    else
        lap_out_string(out, "null");
}

static inline void lap_hw_json_id(struct lap_out *out, const char *key, int32_t id)
{
    lap_hw_json_number(out, key, id >= 0, (uint64_t)id);
}

#endif
