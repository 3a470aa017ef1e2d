/* The report and the whole history as one page that needs no network. */
#ifndef LAP_VIEWS_HTML_HTML_H
#define LAP_VIEWS_HTML_HTML_H

#include "views/report/report.h"

/*
 * `source` gives the report's events once more, and is read to its end. A failure to write is left
 * in out->error.
 */
int lap_html_write(struct lap_out *out, const struct lap_report *report, struct lap_source *source,
                   struct lap_error *err);

/* For html.c: the page's data, one JSON object in which no `<` appears. trace.js describes it. */
int lap_html_write_data(struct lap_out *out, const struct lap_report *report,
                        struct lap_source *source, struct lap_error *err);

#endif
