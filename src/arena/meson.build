arena_sources = files(
    'check.c',
    'clock.c',
    'folders.c',
    'line.c',
    'orphans.c',
    'rules.c',
    'schema.c',
    'switches.c',
)
