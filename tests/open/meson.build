executable('unit_reader', 'unit_reader.c', dependencies: [internals, cmocka])
