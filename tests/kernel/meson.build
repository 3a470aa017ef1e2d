executable('census', 'census.c', dependencies: [internals, dependency('threads')])
executable('late', 'late.c', dependencies: lastlap_static_dep)
