unwind_sources = files(
    'cfi.c',
    'eh_frame.c',
    'expression.c',
    'modules.c',
    'plugins.c',
    'rules.c',
    'stack.c',
    'unwind.c',
)
