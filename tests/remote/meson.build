# The tests read their variables and step through their lines.
plain = ['optimization=0', 'debug=true']

executable(
    'debuggee',
    'debuggee.c',
    dependencies: dependency('threads'),
    override_options: plain,
    link_args: '-Wl,-z,now',
)
executable('crasher', 'crasher.c', dependencies: lastlap_dep, override_options: plain)
