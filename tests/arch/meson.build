executable('unit_tables', 'unit_tables.c', dependencies: [internals, cmocka])
