read_sources += files(
    'cfi.c',
    'compressed.c',
    'containers.c',
    'core.c',
    'demangle.c',
    'elf_file.c',
    'lines.c',
    'locate.c',
    'machine.c',
    'ranges.c',
    'scopes.c',
    'search.c',
    'symbols.c',
    'tail_calls.c',
    'types.c',
    'unwind.c',
    'values.c',
    'variables.c',
)

read_dependencies += [
    dependency('libdw'),
    dependency('libelf'),
    dependency('liblzma'),
    dependency('libzstd'),
    dependency('dl'),
    # Only the demanglers are taken from this archive, and they stay hidden.
    declare_dependency(
        dependencies: cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
        link_args: '-Wl,--exclude-libs,libiberty.a',
    ),
]
