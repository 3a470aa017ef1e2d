# Optimised and without frame pointers, as programs are shipped, whatever the build type.
foreach name : ['crasher', 'spans', 'typed']
    executable(
        name,
        name + '.c',
        c_args: ['-O2', '-g', '-UNDEBUG'],
        link_args: '-Wl,--build-id',
        dependencies: [lastlap_static_dep, dependency('dl')],
    )
endforeach
