/* The options that choose events, for `print` and `tail`. */
#ifndef LAP_CLI_FILTERS_H
#define LAP_CLI_FILTERS_H

#include "cli/cli.h"
#include "views/print/filter.h"

struct lap_filter_settings {
    struct lap_arguments names, pids, tids, conditions;
    const char *since, *until, *last;
};

/* For settings that have a struct lap_filter_settings called `filters`. --last is the command's. */
/* clang-format off */
#define LAP_FILTER_OPTIONS(type)                                                                   \
    {"event", 'e', LAP_OPTION_LIST, offsetof(type, filters.names), "GLOBS",                        \
     "only these names, such as 'net.*,-net.idle'"},                                               \
    {"pid", 'p', LAP_OPTION_LIST, offsetof(type, filters.pids), "PID", "only these processes"},    \
    {"tid", 't', LAP_OPTION_LIST, offsetof(type, filters.tids), "TID", "only these threads"},      \
    {"since", 0, LAP_OPTION_STRING, offsetof(type, filters.since), "TIME",                         \
     "only from this time on"},                                                                    \
    {"until", 0, LAP_OPTION_STRING, offsetof(type, filters.until), "TIME", "only up to this time"},\
    {"where", 'w', LAP_OPTION_LIST, offsetof(type, filters.conditions), "FIELD=VALUE",             \
     "only if so; also != < <= > >=, and ~ for a glob"}
/* clang-format on */

/* *last is left alone without --last. LAP_BAD_ARGUMENT is the user's mistake. */
int lap_cli_read_filters(const struct lap_filter_settings *settings, struct lap_filter *filter,
                         uint64_t *last, struct lap_error *err);

#endif
