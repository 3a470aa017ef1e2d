install_subdir('../docs', install_dir: get_option('datadir') / 'doc/lastlap', strip_directory: true)

if not meson.can_run_host_binaries()
    subdir_done()
endif

command_objects = []
foreach source : cli_sources
    if fs.name(source) != 'main.c'
        command_objects += lastlap.extract_objects(source)
    endif
endforeach

outputs = ['lastlap', 'lastlap.1']
folders = [get_option('datadir') / 'bash-completion/completions', get_option('mandir') / 'man1']
foreach name : commands
    outputs += 'lastlap-@0@.1'.format(name.replace('_', '-'))
    folders += folders[1]
endforeach

custom_target(
    'manual',
    input: ['lastlap.1.in', 'completion.bash.in'],
    output: outputs,
    command: [
        executable('describe', 'describe.c', objects: command_objects, dependencies: internals),
        '@INPUT@',
        '@OUTDIR@',
    ],
    install: true,
    install_dir: folders,
)
