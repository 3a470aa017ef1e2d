/* Output that is held back in a nameless file under TMPDIR, until what must precede it is known. */
#ifndef LAP_BASE_SPOOL_H
#define LAP_BASE_SPOOL_H

#include "base/out.h"

int lap_spool_open(struct lap_out *spool, struct lap_error *err);

/* Copies all that it holds to `out`, where a failure to write is left in out->error. */
int lap_spool_copy(struct lap_out *spool, struct lap_out *out, struct lap_error *err);

/* Accepts a zeroed struct. */
void lap_spool_close(struct lap_out *spool);

#endif
