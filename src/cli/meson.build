commands = [
    'run', 'snapshot', 'tail', 'recover', 'ps', 'enable', 'disable', 'probe', 'doctor', 'report',
    'print', 'follow', 'triage', 'export', 'pack', 'watch', 'hw_packets', 'hw_flow', 'serve',
]

cli_sources = files(
    'commands.c', 'doctor_hw.c', 'dpdk.c', 'filters.c', 'main.c', 'messages.c', 'options.c',
    'probes.c', 'unwinder.c',
)
foreach name : commands
    cli_sources += files(name + '.c')
endforeach
