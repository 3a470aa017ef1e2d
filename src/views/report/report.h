/* The report on a dump, with all its sections, as text or as JSON. */
#ifndef LAP_VIEWS_REPORT_REPORT_H
#define LAP_VIEWS_REPORT_REPORT_H

#include "views/report/page.h"

/* lap_report_analyse(), with the analyses that the sections need. */
int lap_report_build(const struct lap_report_options *options, struct lap_source *source,
                     const lap_trace_list *traces, struct lap_report **out, struct lap_error *err);

/* What happened, in one sentence. NULL when out of memory. */
const char *lap_report_headline(const struct lap_report *report, struct lap_pool *pool);

int lap_report_write_text(struct lap_out *out, const struct lap_report *report,
                          const struct lap_report_form *form, struct lap_error *err);

/* One object and a newline. */
int lap_report_write_json(struct lap_out *out, const struct lap_report *report,
                          struct lap_error *err);

#endif
