cmake_folder = get_option('prefix') / get_option('libdir') / 'cmake/lastlap'
cmake_values = {
    'version': meson.project_version(),
    'includedir': run_command(
        'realpath', '-ms', '--relative-to', cmake_folder,
        get_option('prefix') / get_option('includedir'),
        check: true,
    ).stdout().strip(),
}
foreach name : ['lastlap-config.cmake', 'lastlap-config-version.cmake']
    configure_file(
        input: name + '.in',
        output: name,
        configuration: cmake_values,
        install_dir: cmake_folder,
    )
endforeach
