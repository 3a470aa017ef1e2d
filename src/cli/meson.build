commands = []
foreach name : [
    'run', 'snapshot', 'recover', 'ps', 'enable', 'disable', 'doctor', 'report', 'print', 'follow',
    'triage', 'export', 'pack', 'watch', 'hw_packets', 'hw_flow', 'serve',
]
    if fs.exists(name + '.c')
        commands += name
    endif
endforeach

cli_sources = files('main.c', 'messages.c', 'options.c')
declarations = ''
entries = ''
foreach name : commands
    cli_sources += files(name + '.c')
    declarations += f'extern const struct lap_command lap_command_@name@;\n'
    entries += f'&lap_command_@name@, '
endforeach
cli_sources += configure_file(
    input: 'commands.c.in',
    output: 'commands.c',
    configuration: {'DECLARATIONS': declarations, 'ENTRIES': entries},
)
