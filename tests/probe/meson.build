if not have_probe
    subdir_done()
endif

foreach level : ['0', '2']
    foreach source, compilers : {
        'values.c': ['gcc', 'clang'],
        'classes.cpp': ['g++', 'clang++'],
        'tracepoints.c': ['gcc', 'clang'],
    }
        foreach compiler : compilers
            program = find_program(compiler, required: false)
            recorder = source == 'tracepoints.c' ? [liblastlap.get_shared_lib()] : []
            found = program.found()
            if meson.is_cross_build()
                found = compiler.startswith('g')
                program = meson.get_compiler(compiler == 'g++' ? 'cpp' : 'c').cmd_array()
            endif
            if found
                custom_target(
                    input: [source, recorder],
                    output: '@0@-@1@-O@2@'.format(fs.stem(source), compiler.startswith('g') ? 'gcc' : 'clang', level),
                    depfile: '@0@-@1@-O@2@.d'.format(fs.stem(source), compiler, level),
                    command: [
                        program, '-g', '-O' + level, '-I' + meson.project_source_root() / 'include',
                        '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
                        '-Wl,-rpath,$ORIGIN/../../src/record',
                    ],
                    build_by_default: true,
                )
            endif
        endforeach
    endforeach
endforeach

plain = ['debug=true', 'b_sanitize=none', 'optimization=2']
executable('values-stripped', 'values.c', link_args: ['-rdynamic', '-s'], c_args: '-fvisibility=default',
           override_options: plain)
shared_module('visitor', 'visitor.c', c_args: '-fvisibility=default', override_options: plain)
executable('server', 'server.c', dependencies: [dependency('threads'), dependency('dl')],
           override_options: plain)
executable('tracepoints-static', 'tracepoints.c', dependencies: lastlap_static_dep, override_options: plain)
executable('churn', 'churn.c', dependencies: internals)
