export_library = shared_library('ledger', 'ledger.c', override_options: ['optimization=0'])
foreach variant : [['subject', true], ['subject_fixed', false]]
    executable(
        variant[0],
        'subject.c',
        link_with: export_library,
        link_args: variant[1] ? [] : '-no-pie',
        pie: variant[1],
        override_options: ['optimization=0'],
        dependencies: [lastlap_dep, dependency('threads')],
    )
endforeach

executable('unit_memory', 'unit_memory.c', dependencies: [internals, cmocka])
