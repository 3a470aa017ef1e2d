executable('subject', 'subject.c', dependencies: lastlap_dep)
executable('load', 'load.c', dependencies: lastlap_dep)
executable('plain', 'plain.c', dependencies: dependency('threads'))
executable('deny', 'deny.c')
executable(
    'unit_hold',
    'unit_hold.c',
    dependencies: [internals, cmocka],
    link_args: '-Wl,--wrap=clock_gettime',
)
