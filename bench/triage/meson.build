executable(
    'crasher',
    '../../tests/report/crasher.c',
    dependencies: [lastlap_static_dep, dependency('dl')],
)
