executable('unit_numbers', 'unit_numbers.c', dependencies: [internals, cmocka])
