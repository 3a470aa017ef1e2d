executable('steady', 'steady.c', dependencies: lastlap_dep)
if peer_lttng.found()
    executable(
        'steady_lttng',
        'steady.c',
        c_args: '-DHAVE_LTTNG',
        include_directories: '../record',
        dependencies: [lastlap_dep, peer_lttng],
    )
endif
