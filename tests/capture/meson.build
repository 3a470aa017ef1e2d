executable('unit_ring', 'unit_ring.c', dependencies: [internals, cmocka])

# The simulated PMU writes Intel PT of the programs that it steps, so it needs an x86-64 host.
if is_variable('pt_tool')
    # Its objects come before the libraries, so the linker never takes the real seam from them.
    simulated = declare_dependency(
        sources: files('simulated_coresight.c', 'simulated_cpu.c', 'simulated_system.c'),
        dependencies: pt_tool,
    )
    executable(
        'lastlap-simulated',
        cli_sources,
        'simulated_tool.c',
        dependencies: simulated,
        link_args: '-Wl,--wrap=ptrace,--wrap=waitpid',
    )
    executable('traced_arm', 'traced_arm.c', dependencies: [simulated, lastlap_dep])
else
    simulated = declare_dependency(compile_args: '-DNO_SIMULATION')
endif

executable('unit_collector', 'unit_collector.c', dependencies: [simulated, cmocka])
executable(
    'traced',
    'traced.c',
    dependencies: [simulated, lastlap_dep],
    override_options: ['optimization=0'],
    link_args: '-Wl,-z,now',
)
