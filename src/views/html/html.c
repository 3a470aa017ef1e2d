#include "views/html/html.h"

#include "views/html/page.h"

int lap_html_write(struct lap_out *out, const struct lap_report *report, struct lap_source *source,
                   struct lap_error *err)
{
    lap_out_string(out, page_before_data);

    int status = lap_html_write_data(out, report, source, err);
    lap_out_string(out, page_after_data);
    return status;
}
