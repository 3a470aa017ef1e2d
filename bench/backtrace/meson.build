executable('tables', 'backtrace.c', dependencies: lastlap_dep, c_args: '-fomit-frame-pointer')
executable(
    'chain',
    'backtrace.c',
    dependencies: lastlap_dep,
    c_args: ['-fno-omit-frame-pointer', '-DFRAME_POINTERS'],
)

# A program of its own, because libunwind also takes over glibc's backtrace().
libunwind = dependency('libunwind', required: false)
if libunwind.found()
    executable(
        'libunwind',
        'backtrace.c',
        dependencies: [lastlap_dep, libunwind],
        c_args: ['-fomit-frame-pointer', '-DHAVE_LIBUNWIND'],
    )
endif
