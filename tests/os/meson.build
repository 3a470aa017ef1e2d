executable('unit_procfs', 'unit_procfs.c', dependencies: [internals, cmocka])
