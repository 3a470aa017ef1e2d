#include "views/print/listing.h"

enum {
    EVENTS_PER_BATCH = 1 << 14, /* Between two looks at the clock. */
    MAX_LOSS_WARNINGS = 100,
    MAX_HELD_LOSSES = 1 << 20, /* Bytes of JSON. */
};

struct pass {
    struct lap_event_listing *listing;
    struct lap_printer *printer;
    struct lap_out losses; /* As JSON, for the next event's object. */
    unsigned loss_warnings;
};

static void warn_of_loss(struct pass *pass, const struct lap_event *event)
{
    LAP_SCOPED(lap_out_close) struct lap_out line = {0};
    struct lap_problems *problems = pass->listing->problems;

    if (pass->loss_warnings > MAX_LOSS_WARNINGS || lap_out_open(&line, -1, NULL) < 0)
        return;
    lap_print_text(pass->printer, &line, event);
    if (pass->loss_warnings++ == MAX_LOSS_WARNINGS)
        lap_problem(problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "there are more losses; see them with -e lastlap.lost, as text");
    else if (line.used)
        lap_problem(problems, LAP_WARNING, lap_event_path(event), LAP_NO_OFFSET, "%.*s",
                    (int)line.used - 1, line.data);
}

/* JSON has a line for each event of the trace and no other, so a loss rides on the next one. */
static void show_loss(struct pass *pass, const struct lap_event *event)
{
    struct lap_event_listing *listing = pass->listing;

    if (listing->form == LAP_LISTING_TEXT) {
        lap_print_text(pass->printer, listing->out, event);
        return;
    }
    warn_of_loss(pass, event);
    if (listing->form == LAP_LISTING_JSON && pass->losses.used < MAX_HELD_LOSSES) {
        lap_out_string(&pass->losses, pass->losses.used ? "," : ",\"lost\":[");
        lap_print_json(pass->printer, &pass->losses, event);
    }
}

static inline void show(struct pass *pass, const struct lap_event *event)
{
    struct lap_out *out = pass->listing->out;

    if (pass->listing->form == LAP_LISTING_TEXT) {
        lap_print_text(pass->printer, out, event);
        return;
    }
    lap_print_json(pass->printer, out, event);
    if (LAP_UNLIKELY(pass->losses.used)) {
        /* The closing brace was the last thing written, so it is still in the buffer. */
        out->used--;
        lap_out_bytes(out, pass->losses.data, pass->losses.used);
        lap_out_string(out, "]}");
        pass->losses.used = 0;
    }
    lap_out_char(out, '\n');
}

static inline bool is_wanted(struct lap_event_listing *listing, const struct lap_event *event)
{
    if (listing->filter) {
        if (event->has_time)
            listing->last_ns = LAP_MAX(listing->last_ns, lap_event_order(event));
        if (!lap_filter_passes(listing->filter, event))
            return false;
    }
    if (LAP_LIKELY(!listing->skip))
        return true;
    listing->skip -= !event->class->inferred;
    return false;
}

/* 1 if there may be more. */
static int list_batch(struct pass *pass, struct lap_source *source, struct lap_error *err)
{
    struct lap_event_listing *listing = pass->listing;

    for (unsigned left = EVENTS_PER_BATCH; left; left--) {
        const struct lap_event *event;
        int status = source->next(source, &event, err);

        if (LAP_UNLIKELY(status <= 0))
            return status;
        if (!is_wanted(listing, event))
            continue;
        if (LAP_UNLIKELY(event->class->inferred)) {
            show_loss(pass, event);
            continue;
        }
        if (LAP_UNLIKELY(listing->count == listing->limit))
            return 0;
        listing->count++;
        if (listing->form == LAP_LISTING_NONE)
            continue;
        show(pass, event);
        if (LAP_UNLIKELY(listing->out->error))
            return 0;
    }
    return 1;
}

int lap_list_events(struct lap_source *source, struct lap_event_listing *listing,
                    struct lap_error *err)
{
    struct pass pass = {.listing = listing};
    int status = lap_printer_open(&listing->options, &pass.printer, err);

    listing->count = 0;
    listing->last_ns = INT64_MIN;
    if (listing->filter)
        lap_filter_forget_classes(listing->filter);
    if (status == 0)
        status = lap_out_open(&pass.losses, -1, err);
    while (status >= 0 && (status = list_batch(&pass, source, err)) > 0)
        lap_progress_show(listing->progress, source, listing->count);
    lap_progress_clear(listing->progress);
    lap_out_close(&pass.losses);
    lap_printer_close(pass.printer);
    return status;
}
