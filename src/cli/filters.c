#include "cli/filters.h"

#include "base/parse.h"

static int read_moment(const char *option, const char *text, struct lap_moment *out,
                       struct lap_error *err)
{
    if (!text || lap_parse_moment(text, out))
        return 0;
    return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                    "--%s: '%s' is not a time such as 2026-12-25T05:33:46Z, 05:33:46.5, 81.25, "
                    "+10ms or -2s",
                    option, text);
}

int lap_cli_read_filters(const struct lap_filter_settings *settings, struct lap_filter *filter,
                         uint64_t *last, struct lap_error *err)
{
    int status = read_moment("since", settings->since, &filter->since, err);

    if (status == 0)
        status = read_moment("until", settings->until, &filter->until, err);
    for (size_t i = 0; status == 0 && i < settings->names.count; i++)
        status = lap_filter_add_names(filter, settings->names.items[i], err);
    for (size_t i = 0; status == 0 && i < settings->pids.count; i++)
        status = lap_filter_add_ids(&filter->pids, settings->pids.items[i], err);
    for (size_t i = 0; status == 0 && i < settings->tids.count; i++)
        status = lap_filter_add_ids(&filter->tids, settings->tids.items[i], err);
    for (size_t i = 0; status == 0 && i < settings->conditions.count; i++)
        status = lap_filter_add_condition(filter, settings->conditions.items[i], err);
    if (status == 0 && settings->last && !lap_parse_uint(lap_text_of(settings->last), last))
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "--last: '%s' is not a number",
                        settings->last);
    return status;
}
