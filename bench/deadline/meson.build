executable('late', 'late.c', dependencies: lastlap_dep)
