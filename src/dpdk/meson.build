libdpdk = dependency('libdpdk', required: get_option('dpdk'), include_type: 'system')
if not libdpdk.found() or not cc.has_header('pcap/pcap.h', required: get_option('dpdk'))
    subdir_done()
endif
dpdk_headers = declare_dependency(
    dependencies: libdpdk.partial_dependency(compile_args: true, includes: true),
    compile_args: '-DALLOW_EXPERIMENTAL_API',
)
dpdk_shared_sources = files('fatal.c', 'filter.c', '../os/line.c', '../base/parse.c')

# It takes DPDK's functions from the program, whichever release that has: see version.h. They are
# bound lazily, because a program need not have all of DPDK's libraries.
liblastlap_dpdk = both_libraries(
    'lastlap-dpdk',
    files('burst.c', 'chain.c', 'eventdev.c', 'functions.c', 'metadata.c', 'ports.c'),
    files('retention.c', 'trace.c', 'transmit.c', 'version.c'),
    files('../arena/check.c', '../arena/rules.c'),
    arch_sources,
    dpdk_shared_sources,
    include_directories: includes,
    dependencies: [dpdk_headers, lastlap_dep, dependency('dl')],
    # DPDK's -march would have each unaligned move of 32 bytes split in two.
    c_args: '-mtune=generic',
    link_args: [
        '-Wl,--version-script=' + meson.current_source_dir() / 'lastlap-dpdk.map',
        '-Wl,-z,lazy,-z,nodelete',
    ],
    link_depends: 'lastlap-dpdk.map',
    # Unoptimized, DPDK's inline functions name variables that a program need not have.
    override_options: ['b_lundef=false', 'optimization=2'],
    version: meson.project_version(),
    install: true,
    install_rpath: '$ORIGIN',
)
lastlap_dpdk_dep = declare_dependency(
    link_with: liblastlap_dpdk,
    dependencies: [lastlap_dep, dpdk_headers, libdpdk],
)
pkgconfig.generate(
    liblastlap_dpdk,
    description: 'Packets and DPDK tracepoints in lastlap dumps',
    requires: ['lastlap', 'libdpdk'],
)
install_headers('../../include/lastlap/dpdk.h', subdir: 'lastlap')

shared_library(
    'lastlap-dpdk-preload',
    files('options.c', 'preload.c'),
    dpdk_shared_sources,
    include_directories: includes,
    dependencies: [dpdk_headers, dependency('dl')],
    c_args: '-DLAP_ADAPTER_NAME="liblastlap-dpdk.so.@0@"'.format(
        meson.project_version().split('.')[0],
    ),
    install: true,
)
