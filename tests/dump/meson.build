executable(
    'subject',
    'subject.c',
    include_directories: public_includes,
    dependencies: lastlap_dep,
    link_with: liblastlap_read,
)
foreach level : ['0', '2']
    executable(
        'variables_O' + level,
        'variables.c',
        dependencies: lastlap_dep,
        override_options: ['optimization=' + level, 'debug=true'],
    )
endforeach
executable('hurried', 'hurried.c', dependencies: internals)
executable('unit_digest', 'unit_digest.c', dependencies: [internals, cmocka])
