tool_sources += files(
    'arenas.c',
    'captures.c',
    'child.c',
    'deadlocks.c',
    'dying.c',
    'environment.c',
    'family.c',
    'family_dumps.c',
    'go_watcher.c',
    'group.c',
    'handover.c',
    'heartbeats.c',
    'hold.c',
    'hook.c',
    'inbox.c',
    'journals.c',
    'keeper.c',
    'late.c',
    'incident.c',
    'live.c',
    'recording.c',
    'recover.c',
    'remote_memory.c',
    'supervisor.c',
    'switching.c',
    'tail.c',
    'test_child.c',
    'writing.c',
)
tool_dependencies += [dependency('threads'), dependency('dl')]

# The program finds its preloads from its own place, so that an installed tree can be moved.
features.set_quoted('LAP_BIN_TO_LIB', run_command(
    'realpath', '-ms', '--relative-to', get_option('prefix') / get_option('bindir'),
    get_option('prefix') / get_option('libdir'),
    check: true,
).stdout().strip())
