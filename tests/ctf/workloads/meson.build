# Programs that write each tracer's CTF, for the tests and for the benchmark of reading.
workloads = [executable('lastlap_workload', 'lastlap_workload.c', dependencies: lastlap_dep)]

workload_lttng = dependency('lttng-ust', version: '>= 2.13', required: false)
if workload_lttng.found()
    workloads += executable(
        'lttng_workload',
        'lttng_workload.c',
        dependencies: [workload_lttng, dependency('threads'), dependency('dl')],
    )
endif

workload_dpdk = dependency('libdpdk', required: false, include_type: 'system')
if workload_dpdk.found() and not get_option('dpdk').disabled()
    workloads += executable(
        'dpdk_workload',
        ['dpdk_points.c', 'dpdk_workload.c'],
        c_args: '-DALLOW_EXPERIMENTAL_API',
        dependencies: workload_dpdk,
    )
endif
