executable(
    'crasher',
    '../../tests/report/crasher.c',
    dependencies: [lastlap_dep, dependency('dl')],
)
