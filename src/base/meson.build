read_sources += files('destination.c', 'error.c', 'file.c', 'map.c', 'out.c', 'parse.c', 'pool.c', 'vec.c')
read_sources += files('spool.c', 'words.c')
