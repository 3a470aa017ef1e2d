if not have_hw or host_machine.cpu_family() != 'x86_64'
    subdir_done()
endif

pt_tool = declare_dependency(
    sources: files('pt_writer.c'),
    include_directories: test_includes,
    dependencies: internals,
)
