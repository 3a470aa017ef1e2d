cmocka = dependency('cmocka')
test_includes = include_directories('.')

# Each folder builds the programs that its tests run. pytest finds and runs those named unit_*.
foreach folder : [
    'arch', 'os',
    'base', 'record', 'unwind', 'symbols', 'ctf', 'open', 'kernel', 'hw', 'capture', 'print',
    'crash', 'dump', 'history', 'report', 'export', 'supervise', 'remote', 'patch', 'probe', 'interpose', 'dpdk', 'fuzz',
    'manual',
]
    subdir(folder)
endforeach
