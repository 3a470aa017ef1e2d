# The libraries that `lastlap run --record` preloads. That of tls is that of io and more.
io_wrappers = files('descriptors.c', 'io.c', 'names.c', 'stdio.c', 'transfers.c')
foreach kind, sources : {
    'io': io_wrappers,
    'tls': io_wrappers + files('tls.c'),
    'heap': files('heap.c'),
    'locks': files('locks.c'),
}
    shared_module(
        'lastlap-' + kind,
        [sources, 'common.c', '../next.c', '../../base/parse.c', '../../os/line.c'],
        # libc's headers say of some arguments that they are never NULL, and libc itself allows it.
        c_args: ['-DLAP_PRELOAD', '-fno-plt', '-fno-delete-null-pointer-checks', '-U_FORTIFY_SOURCE'],
        link_args: '-Wl,-z,now',
        include_directories: includes,
        dependencies: [lastlap_dep, dependency('dl')],
        install: true,
        install_dir: get_option('libdir') / 'lastlap',
        install_rpath: '$ORIGIN/..',
    )
endforeach
