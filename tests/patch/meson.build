if not have_probe
    subdir_done()
endif

plain = ['debug=true', 'b_sanitize=none']
foreach name, options : {
    'optimised': ['-O2', '-fPIE', '-pie'],
    'unoptimised': ['-O0', '-fPIE', '-pie'],
    'fixed': ['-O2', '-fno-PIE', '-no-pie', cc.get_supported_arguments('-fcf-protection')],
}
    foreach compiler : ['gcc', 'clang']
        program = find_program(compiler, required: false)
        found = program.found()
        if meson.is_cross_build()
            found = compiler == cc.get_id()
            program = cc.cmd_array()
        endif
        if found
            custom_target(
                input: 'shapes.c',
                output: 'shapes-@0@-@1@'.format(compiler, name),
                command: [program, options, '-rdynamic', '@INPUT@', '-o', '@OUTPUT@'],
                build_by_default: true,
            )
        endif
    endforeach
endforeach

add_languages('cpp', native: false)
executable(
    'habits',
    'habits.cpp',
    cpp_args: ['-O2', '-U_FORTIFY_SOURCE'],
    export_dynamic: true,
    override_options: plain,
)
shared_module('plugin', 'plugin.c', override_options: plain)
shared_module('vandal', 'vandal.c', include_directories: includes, override_options: plain)
executable('stepper', 'stepper.c', dependencies: internals)
executable('linked', 'linked.c', dependencies: lastlap_static_dep)
executable('everywhere', 'everywhere.c', dependencies: internals)
executable(
    'swapper',
    'swapper.c',
    c_args: '-O2',
    include_directories: includes,
    dependencies: dependency('threads'),
    override_options: plain,
)
if host_machine.cpu_family() == 'x86_64'
    executable('cramped', 'cramped_main.c', 'cramped.S', override_options: plain)
endif
