tool_sources += files(
    'filter.c',
    'json.c',
    'listing.c',
    'moment.c',
    'printer.c',
    'progress.c',
    'text.c',
    'value.c',
)
