# Each folder adds to these lists. An optional feature sets its LAP_HAVE_* in `features`.
features = configuration_data()
read_sources = [] # liblastlap-read
read_dependencies = []
tool_sources = [] # The program alone.
tool_dependencies = []

subdir('arch')
subdir('os')
subdir('arena')
subdir('dump')
subdir('interpose')
subdir('record')
subdir('probe/agent')
if not get_option('tool')
    subdir_done()
endif
subdir('interpose/record')
read_sources += [arch_sources, os_sources, arena_sources, dump_sources]

foreach folder : [
    'base', 'timeline', 'symbols', 'ctf', 'kernel', 'hw', 'pack', 'history', 'open',
    'analysis', 'views/print', 'views/report', 'views/export', 'views/html', 'views/hw',
    'capture', 'probe', 'supervise', 'remote', 'cli',
]
    subdir(folder)
endforeach
configure_file(output: 'build_features.h', configuration: features)

liblastlap_read = both_libraries(
    'lastlap-read',
    read_sources,
    include_directories: includes,
    dependencies: read_dependencies,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'lastlap-read.map',
    link_depends: 'lastlap-read.map',
    version: meson.project_version(),
    install: true,
)
pkgconfig.generate(liblastlap_read, description: 'Read lastlap dumps, CTF, ftrace and perf traces')

# For a program that only reads live kernel events: these files, and what they need of the rest.
liblastlap_kernel = shared_library(
    'lastlap-kernel',
    files('kernel/live.c', 'timeline/access.c', 'timeline/reader.c'),
    include_directories: includes,
    link_with: liblastlap_read.get_static_lib(),
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'lastlap-kernel.map',
    link_depends: 'lastlap-kernel.map',
    version: meson.project_version(),
    install: true,
)
pkgconfig.generate(
    name: 'lastlap-kernel',
    description: 'Read live kernel events, each with its process',
    libraries: ['-L${libdir}', '-llastlap-kernel'],
)
install_subdir('../rust', install_dir: get_option('datadir') / 'lastlap', exclude_directories: 'target')
install_headers('../include/lastlap/error.h', '../include/lastlap/read.h', subdir: 'lastlap')

# Everything below the command line, hidden functions included: for the program and its tests.
internals = declare_dependency(
    include_directories: includes,
    link_with: [
        static_library(
            'tool',
            tool_sources,
            include_directories: includes,
            dependencies: tool_dependencies + read_dependencies,
        ),
        liblastlap_read.get_static_lib(),
    ],
    dependencies: tool_dependencies + read_dependencies,
)
lastlap = executable('lastlap', cli_sources, dependencies: internals, install: true)

subdir('dpdk')
