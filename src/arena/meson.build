arena_sources = files(
    'annotations.c',
    'check.c',
    'clock.c',
    'folders.c',
    'notice.c',
    'orphans.c',
    'rules.c',
    'schema.c',
    'switches.c',
    'tables.c',
)
