zstd = dependency('libzstd')
read_dependencies += zstd
read_sources += files('column.c', 'columns.c', 'past.c', 'replay.c', 'segment.c', 'source.c')
tool_sources += files('drain.c', 'journal.c', 'rebuild.c')
if have_pack
    tool_sources += files('export.c')
endif
