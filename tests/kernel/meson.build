# Binding at the start spares each of its thousands of children the work.
executable(
    'census',
    'census.c',
    dependencies: [internals, dependency('threads')],
    link_args: '-Wl,-z,now',
)
executable('held', 'held.c', dependencies: lastlap_static_dep)
executable('late', 'late.c', dependencies: lastlap_static_dep)
executable('unit_page', 'unit_page.c', dependencies: [internals, cmocka])
