tool_sources += files('collector.c', 'machine.c', 'pmu.c', 'ring.c', 'snapshot.c', 'system.c')
