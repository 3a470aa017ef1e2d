read_sources += files('clocks.c', 'folders.c', 'open.c', 'reader.c', 'unpacked.c')
