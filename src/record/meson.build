subdir('unwind')
record_sources = files(
    '../arch/aarch64_signals.c',
    '../arch/x86_64_signals.c',
    '../base/parse.c',
    'annotate.c',
    'api.c',
    'builder.c',
    'context.c',
    'copies.c',
    'crash/actions.c',
    'crash/crash.c',
    'crash/fault.c',
    'crash/handler.c',
    'crash/masks.c',
    'crash/park.c',
    'crash/reserve.c',
    'crash/stacks.c',
    'crash/words.c',
    'emit.c',
    'ending.c',
    'extra.c',
    'footprint.c',
    'format.c',
    'hooks.c',
    'late.c',
    'modules.c',
    'notes.c',
    'notify.c',
    'packet.c',
    'session.c',
    'rare.c',
    'rare_store.c',
    'settings.c',
    'site.c',
    'snapshot.c',
    'spans.c',
    'start.c',
    'storage.c',
    'thread.c',
    'writers.c',
)

liblastlap = both_libraries(
    'lastlap',
    [arch_sources, os_sources, arena_sources, dump_sources, record_sources, unwind_sources]
    + linked_wrappers,
    include_directories: includes,
    # Lazy binding would take kilobytes of a signal stack, and the loader's lock.
    c_args: '-fno-plt',
    link_args: [
        '-Wl,--version-script=' + meson.current_source_dir() / 'lastlap.map',
        '-Wl,-z,now,-z,nodelete',
    ],
    link_depends: 'lastlap.map',
    dependencies: [dependency('threads'), dependency('dl')],
    version: meson.project_version(),
    install: true,
)
lastlap_dep = declare_dependency(
    include_directories: public_includes,
    link_with: liblastlap,
    dependencies: dependency('threads'),
)
lastlap_static_dep = declare_dependency(
    include_directories: public_includes,
    link_with: liblastlap.get_static_lib(),
    dependencies: dependency('threads'),
)
meson.override_dependency('lastlap', lastlap_dep)
pkgconfig.generate(liblastlap, description: 'A flight recorder for native Linux programs')
install_headers('../../include/lastlap.h')
install_subdir('../../include/lastlap/inline', install_dir: get_option('includedir') / 'lastlap')

# What `lastlap run` loads into its command.
if get_option('tool')
    shared_module(
        'lastlap-preload',
        preloaded_wrappers,
        c_args: ['-DLAP_PRELOAD', '-fno-plt'],
        link_args: '-Wl,-z,now',
        include_directories: includes,
        dependencies: [lastlap_dep, dependency('dl')],
        install: true,
        install_dir: get_option('libdir') / 'lastlap',
        install_rpath: '$ORIGIN/..',
    )
endif
