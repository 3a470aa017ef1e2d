executable('heavy', 'heavy.c', dependencies: lastlap_dep)
