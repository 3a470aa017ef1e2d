executable('probe', 'probe.c', dependencies: internals)
