add_languages('cpp', native: false)
threads = dependency('threads')

executable(
    'talker',
    'talker.c',
    c_args: ['-O2', '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2'],
    link_with: shared_library('early', 'early.c'),
    dependencies: threads,
)
foreach level : ['0', '2']
    executable('misuse' + level, 'misuse.c', c_args: '-O' + level, dependencies: threads)
endforeach
executable('locker', 'locker.c', c_args: '-O1', dependencies: threads)
executable('ticker', 'ticker.c', dependencies: lastlap_dep)

executable('operators', 'operators.cpp', cpp_args: '-O1', override_options: ['cpp_std=c++17'])
shared_module('operators', 'operators.cpp', cpp_args: '-O1', override_options: ['cpp_std=c++17'])
executable('host', 'host.c')
executable('static', 'static.c', link_args: '-static')
