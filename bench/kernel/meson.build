executable('drain', 'drain.c', dependencies: [internals, dependency('threads')])
executable(
    'census',
    '../../tests/kernel/census.c',
    dependencies: [internals, dependency('threads')],
    link_args: '-Wl,-z,now',
)
