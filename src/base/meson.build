read_sources += files('error.c', 'file.c', 'map.c', 'out.c', 'parse.c', 'pool.c', 'vec.c')
