#include "ctf/metadata.h"

int lap_ctf2_parse(struct lap_text text, struct ctf_metadata *out, struct ctf_faults *faults,
                   struct lap_error *err)
{
    (void)text, (void)out, (void)faults;
    return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "CTF 2 is not supported");
}
