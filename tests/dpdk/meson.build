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
