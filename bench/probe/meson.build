executable('loop', 'loop.c', c_args: '-O2', dependencies: lastlap_dep, override_options: ['debug=true'])
