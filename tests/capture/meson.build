executable('unit_ring', 'unit_ring.c', dependencies: [internals, cmocka])

# The simulated PMU writes Intel PT of the programs that it steps, so it needs an x86-64 host.
if not is_variable('pt_tool')
    executable('unit_collector', 'unit_collector.c', c_args: '-DNO_SIMULATION')
    subdir_done()
endif

# Its objects come before the libraries, so the linker never takes the real seam from them.
simulated = declare_dependency(
    sources: files('simulated_cpu.c', 'simulated_system.c'),
    dependencies: pt_tool,
)
executable('unit_collector', 'unit_collector.c', dependencies: [simulated, cmocka])
executable(
    'lastlap-simulated',
    cli_sources,
    'simulated_tool.c',
    dependencies: simulated,
    link_args: '-Wl,--wrap=ptrace,--wrap=waitpid',
)
