executable(
    'server',
    'server.c',
    override_options: ['optimization=0', 'debug=true'],
    dependencies: [lastlap_dep, dependency('dl')],
    build_rpath: meson.project_build_root() / 'src/record', # The tests run copies of it.
)
