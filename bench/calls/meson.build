executable('loop', 'loop.c', dependencies: lastlap_dep)
