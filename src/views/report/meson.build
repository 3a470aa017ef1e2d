tool_sources += files('resolve.c')
