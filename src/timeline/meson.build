read_sources += files('access.c', 'event.c', 'memory.c', 'merge.c', 'process.c', 'reader.c', 'renumber.c', 'source.c')
