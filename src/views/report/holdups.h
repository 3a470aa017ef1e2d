/* The causes of a delay, for delay.c. */
#ifndef LAP_VIEWS_REPORT_HOLDUPS_H
#define LAP_VIEWS_REPORT_HOLDUPS_H

#include "analysis/delay.h"
#include "views/report/page.h"

void lap_page_holdups(const struct lap_report_page *page, const struct lap_delay *delay);
void lap_json_holdups(struct lap_json *json, const struct lap_delay *delay);

void lap_out_task(struct lap_out *out, const struct lap_sched_task *task);
void lap_json_task(struct lap_json *json, const struct lap_sched_task *task);

#endif
