# test_unwind.py builds these itself, for each compiler and processor. This is for clang-tidy.
executable(
    'scenarios',
    'scenarios.c',
    'damage.c',
    'plugin.c',
    unwind_sources,
    include_directories: includes,
    build_by_default: false,
)
