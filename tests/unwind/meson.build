# test_unwind.py builds these itself, for each compiler and processor. This is for clang-tidy.
static_library(
    'scenarios',
    'scenarios.c',
    'damage.c',
    'plugin.c',
    include_directories: includes,
    build_by_default: false,
)

executable('tracepoint', 'tracepoint.c', dependencies: lastlap_dep, c_args: '-fno-omit-frame-pointer')
