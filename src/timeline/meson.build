read_sources += files('event.c', 'merge.c', 'source.c')
if fs.exists('process.c')
    read_sources += files('process.c')
endif
