executable('calls', 'calls.c', c_args: '-O2', dependencies: [lastlap_dep, dependency('threads')])

# Stands in for the kernel, whose own time varies by more than recording adds.
shared_module('instant-read', 'instant_read.c', c_args: '-O2')
