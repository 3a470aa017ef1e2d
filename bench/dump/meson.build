executable('heavy', 'heavy.c', dependencies: lastlap_dep)
executable('check', 'check.c', include_directories: includes, dependencies: lastlap_static_dep)
