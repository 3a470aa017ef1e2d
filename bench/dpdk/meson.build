if not is_variable('lastlap_dpdk_dep')
    subdir_done()
endif

executable('forward', 'forward.c', 'copy_trace.c', dependencies: lastlap_dpdk_dep)
