if not get_option('tool')
    subdir_done()
endif

summary_example = executable(
    'summary',
    'summary.c',
    include_directories: public_includes,
    link_with: liblastlap_read,
)

# The build runs the example, so that it cannot rot.
if meson.can_run_host_binaries()
    custom_target(
        output: 'summary.txt',
        command: [summary_example, 'code', files('trace/metadata')],
        depend_files: 'trace/stream',
        capture: true,
        build_by_default: true,
    )
endif
