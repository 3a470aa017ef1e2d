tool_sources += files('machine.c', 'ring.c', 'system.c')
