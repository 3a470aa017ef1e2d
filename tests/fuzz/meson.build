# Each NAME.c here is a libFuzzer target, built as fuzz_NAME. scripts/fuzz runs them.
if not get_option('fuzz')
    subdir_done()
endif

foreach source : run_command(
    'find', meson.current_source_dir(), '-name', '*.c', '-printf', '%f\n',
    check: true,
).stdout().split()
    executable(
        'fuzz_' + fs.stem(source),
        source,
        include_directories: test_includes,
        dependencies: internals,
        link_args: '-fsanitize=fuzzer',
    )
endforeach
