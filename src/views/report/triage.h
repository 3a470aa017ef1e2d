/* Groups of dumps, as text or as one JSON object a line. */
#ifndef LAP_VIEWS_REPORT_TRIAGE_H
#define LAP_VIEWS_REPORT_TRIAGE_H

#include "analysis/triage.h"
#include "base/out.h"

void lap_triage_write(const struct lap_triage *triage, bool json, struct lap_out *out);

#endif
