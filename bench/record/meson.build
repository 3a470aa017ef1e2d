peers = []
peer_flags = []
peer_dpdk = dependency('libdpdk', required: false, include_type: 'system')
if peer_dpdk.found()
    peer_flags += '-DHAVE_DPDK'
    peers += declare_dependency(
        dependencies: peer_dpdk.partial_dependency(link_args: true, links: true),
        link_whole: static_library(
            'with_dpdk',
            ['dpdk_points.c', 'with_dpdk.c'],
            c_args: '-DALLOW_EXPERIMENTAL_API',
            dependencies: peer_dpdk,
        ),
    )
endif
if peer_dpdk.found()
    executable('shapes', 'shapes.c', dependencies: [lastlap_dep, peer_dpdk, peers], c_args: '-DALLOW_EXPERIMENTAL_API')
endif
peer_lttng = dependency('lttng-ust', version: '>= 2.13', required: false)
if peer_lttng.found()
    peer_flags += '-DHAVE_LTTNG'
    peers += declare_dependency(dependencies: peer_lttng, sources: 'with_lttng.c')
endif

executable('events', 'main.c', 'with_lastlap.c', c_args: peer_flags, dependencies: [lastlap_dep, peers])
