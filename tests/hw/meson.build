executable('faulter', 'faulter.c', c_args: ['-O2', '-fomit-frame-pointer'])

if not have_intel_pt or host_machine.cpu_family() != 'x86_64'
    subdir_done()
endif

pt_tool = declare_dependency(
    sources: files('pt_writer.c'),
    include_directories: test_includes,
    dependencies: internals,
)
executable('pt_record', 'pt_record.c', 'stepper.c', dependencies: pt_tool)
executable('pt_reference', 'pt_reference.c', dependencies: intel_pt_dependencies[0])
executable(
    'workload',
    'workload.c',
    c_args: ['-U_FORTIFY_SOURCE', '-Wno-infinite-recursion'],
    dependencies: [lastlap_dep, dependency('threads')],
    link_args: '-Wl,--build-id',
    override_options: ['optimization=0', 'debug=true', 'b_pie=true'],
)
