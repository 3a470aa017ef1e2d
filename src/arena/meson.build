arena_sources = files(
    'check.c',
    'clock.c',
    'folders.c',
    'orphans.c',
    'rules.c',
    'schema.c',
    'switches.c',
    'tables.c',
)
