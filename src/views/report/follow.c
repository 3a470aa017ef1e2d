#include "views/report/follow.h"

#include "analysis/buffer.h"

int lap_follow(struct lap_source *source, uint64_t address, struct lap_printer *printer, bool json,
               struct lap_out *out, uint64_t *count, struct lap_error *err)
{
    struct lap_cover cover = {.address = address};
    lap_extents extents = {0};
    const struct lap_event *event;
    int status = 0;

    *count = 0;
    while (!out->error && (status = source->next(source, &event, err)) > 0) {
        /* They list modules, registers and stacks: no use of the memory by the program. */
        if (lap_event_is(event, LAP_DUMP_ROLES))
            continue;
        if (!lap_extents_of(event, &extents)) {
            status = lap_fail_memory(err);
            break;
        }
        if (!lap_cover_match(&cover, &extents))
            continue;
        ++*count;
        if (json) {
            lap_print_json(printer, out, event);
            lap_out_char(out, '\n');
        } else {
            lap_print_text(printer, out, event);
        }
    }
    LAP_VEC_FREE(&extents);
    return LAP_MIN(status, 0);
}
