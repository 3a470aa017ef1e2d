/* Takes the input as an uncompressed pack, and reports on it as text and as JSON. */
#include "views/report/report.h"
#include "open/open.h"

#include "fuzz/input_file.h"

/* Reading the seeds' DWARF anew for every input would take all the time. */
static struct lap_symbols *shared_symbols(void)
{
    static struct lap_symbols *symbols;
    static unsigned uses;

    if (uses++ % 4096 == 0) {
        lap_symbols_close(symbols);
        if (lap_symbols_open(NULL, &symbols, NULL) < 0)
            abort();
    }
    return symbols;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct lap_report_options options = {input_file(data, size), shared_symbols(), NULL, 4};
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    LAP_AUTO(lap_report_free) struct lap_report *report = NULL;
    LAP_SCOPED(lap_out_close) struct lap_out out = {0};
    struct lap_error err;

    if (lap_timeline_open(&options.path, 1, NULL, &timeline, &err) < 0 ||
        lap_report_build(&options, timeline.source, &timeline.traces, &report, &err) < 0 ||
        lap_out_open(&out, -1, &err) < 0)
        return 0;
    lap_report_write_text(&out, report, &(struct lap_report_form){true, 0, options.path}, &err);
    lap_report_write_text(&out, report, &(struct lap_report_form){0}, &err);
    lap_report_write_json(&out, report, &err);
    if (memchr(out.data, '\033', out.used))
        abort();
    return 0;
}
