# What applies plans in the traced process. Like the recorder, it needs libc alone.
if get_option('probe').disabled()
    subdir_done()
endif

agent_sources = files(
    '../../base/parse.c',
    '../../os/line.c',
    'applied.c',
    'calls.c',
    'evaluate.c',
    'extra.c',
    'faults.c',
    'guarded.c',
    'hook.c',
    'modules.c',
    'probe.c',
    'record.c',
    'replace.c',
    'text.c',
    host_machine.cpu_family() + '.c',
)

shared_module(
    'lastlap-agent',
    [agent_sources, arch_sources],
    include_directories: includes,
    dependencies: [lastlap_dep, dependency('dl')],
    # Hooks save no vector registers, so the compiler may neither use them nor call what does.
    c_args: ['-mgeneral-regs-only', '-fno-plt', '-fno-stack-protector'],
    override_options: ['optimization=2', 'b_sanitize=none'],
    # Its constructor comes first, so that the hooks see those of the other libraries.
    link_args: '-Wl,-z,now,-z,nodelete,-z,initfirst',
    install: true,
    install_dir: get_option('libdir') / 'lastlap',
    install_rpath: '$ORIGIN/..',
)
