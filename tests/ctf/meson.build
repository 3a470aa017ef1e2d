executable('every_field', 'every_field.c', dependencies: lastlap_dep)
executable('unit_printf', 'unit_printf.c', dependencies: [internals, cmocka])
