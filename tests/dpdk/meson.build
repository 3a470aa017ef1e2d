executable(
    'unit_buffer',
    'unit_buffer.c',
    '../../src/dump/dpdk_buffer.c',
    include_directories: includes,
    dependencies: cmocka,
)

if not is_variable('lastlap_dpdk_dep')
    subdir_done()
endif

# `tracer` knows DPDK and lastlap's emit macro, but calls lastlap only when built as `tracer_linked`.
tracer_sources = files('tracer.c', 'tracepoints.c')
executable(
    'tracer',
    tracer_sources,
    include_directories: public_includes,
    dependencies: [dpdk_headers, libdpdk],
    c_args: '-DLAP_DISABLE',
)
executable('tracer_linked', tracer_sources, dependencies: lastlap_dpdk_dep)
executable('packets', 'packets.c', dependencies: [lastlap_dpdk_dep, dependency('dl')])
shared_module('future_version', 'future_version.c')
executable('scenes', 'scenes.c', dependencies: [dpdk_headers, libdpdk])

# Only the parts of DPDK that the scenes use: linking all of it takes long. Releases differ in some.
archives = []
foreach part : '''log kvargs telemetry eal ring rcu mempool mbuf net meter ethdev pci hash timer
        cryptodev dmadev eventdev bus_pci bus_vdev mempool_ring event_sw net_e1000 net_null net_pcap
        net_ring'''.split()
    if cc.find_library('rte_' + part, static: true, required: false).found()
        archives += '-l:librte_@0@.a'.format(part)
    endif
endforeach
needed = [dpdk_headers, dependency('threads'), dependency('dl')]
foreach library : ['archive', 'bsd', 'fdt', 'jansson', 'm', 'numa', 'pcap']
    needed += cc.find_library(library, required: false)
endforeach
if archives.contains('-l:librte_net_pcap.a')
    whole = ['-Wl,--whole-archive', archives, '-Wl,--no-whole-archive']
    executable('scenes_static', 'scenes.c', dependencies: needed, link_args: whole, export_dynamic: true)
    executable('scenes_hidden', 'scenes.c', dependencies: needed, link_args: whole)
endif
