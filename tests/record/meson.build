scenarios = files('company.c', 'crashes.c', 'events.c', 'extras.c', 'references.c', 'subject.c')
executable('subject', scenarios, dependencies: lastlap_dep)
executable(
    'rings',
    ['rings.c', 'subject.c'],
    include_directories: includes,
    dependencies: lastlap_dep,
    link_with: liblastlap_read,
)
executable('subject_static', scenarios, dependencies: lastlap_static_dep)
executable('whole_api', '../compat/whole_api.c', dependencies: lastlap_dep)
foreach name : ['first', 'other']
    shared_module(name, 'plugin.c', c_args: '-DNAME=' + name, dependencies: lastlap_dep)
endforeach
shared_module('own_copy', 'plugin.c', c_args: '-DNAME=third', dependencies: lastlap_static_dep)
executable('unit_arena', 'unit_arena.c', dependencies: [internals, cmocka])
executable('annotations', 'annotations.c', dependencies: lastlap_dep)
executable('floods', ['floods.c', 'subject.c'], include_directories: includes, dependencies: lastlap_dep)

# Programs as each release built them: with that release's headers, and its inline code.
foreach name, version : {'whole_api': 'v1', 'second_api': 'v2'}
    executable(
        name + '_' + version,
        '../compat' / name + '.c',
        include_directories: include_directories('../compat' / version / 'include', is_system: true),
        link_with: liblastlap,
    )
endforeach
