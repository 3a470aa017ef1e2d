if not is_variable('lastlap_dpdk_dep')
    subdir_done()
endif

executable('forwarder', 'forwarder.c', dependencies: lastlap_dpdk_dep)
