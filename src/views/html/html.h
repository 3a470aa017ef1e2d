/* The report and the whole history as one page that needs no network. */
#ifndef LAP_VIEWS_HTML_HTML_H
#define LAP_VIEWS_HTML_HTML_H

#include "views/report/report.h"

/*
 * `source` gives the events of the report's input once more, and is read to its end; `traces` are
 * its own. A failure to write is left in out->error.
 */
int lap_html_write(struct lap_out *out, const struct lap_report *report, struct lap_source *source,
                   const lap_trace_list *traces, struct lap_error *err);

#endif
