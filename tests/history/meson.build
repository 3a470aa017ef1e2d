executable('ticker', 'ticker.c', dependencies: lastlap_dep)
executable('unit_columns', 'unit_columns.c', dependencies: [internals, cmocka])
