/*
 * Events and fields as text and as JSON, for every view that shows them.
 *
 * A printer remembers what it worked out for each event class by the class's address, so it must
 * not be used again once a source whose events it has seen is closed. Colour follows out->colour.
 */
#ifndef LAP_VIEWS_PRINT_PRINT_H
#define LAP_VIEWS_PRINT_PRINT_H

#include "base/out.h"
#include "symbols/symbols.h"
#include "timeline/event.h"

struct lap_print_options {
    struct lap_symbols *symbols; /* Names the frames of backtraces. May be NULL. Borrowed. */
    bool full;                   /* Text leaves out nothing of long bytes, arrays and stacks. */
    bool trace_clock;            /* Text shows the trace's own clock and not wall time. */
};

struct lap_printer;

/* options may be NULL. */
int lap_printer_open(const struct lap_print_options *options, struct lap_printer **out,
                     struct lap_error *err);
void lap_printer_close(struct lap_printer *printer);
LAP_DEFINE_AUTO(struct lap_printer, lap_printer_close)

/* A whole line, with its newline. */
void lap_print_text(struct lap_printer *printer, struct lap_out *out,
                    const struct lap_event *event);

/* What follows the name on that line: a space before each `name=value`. No newline. */
void lap_print_text_fields(struct lap_printer *printer, struct lap_out *out,
                           const struct lap_event *event);

/* One value. The event, which may be NULL, says whose backtrace it is. */
void lap_print_text_value(struct lap_printer *printer, struct lap_out *out,
                          const struct lap_event *event, const struct lap_field *field);

/* One object, with no newline. */
void lap_print_json(struct lap_printer *printer, struct lap_out *out,
                    const struct lap_event *event);

/* An object with a key for each field. */
void lap_print_json_fields(struct lap_printer *printer, struct lap_out *out,
                           const struct lap_event *event, struct lap_fields fields);

/* 2026-12-25T05:33:46.000000123Z */
void lap_print_wall_time(struct lap_out *out, int64_t wall_ns);

#endif
