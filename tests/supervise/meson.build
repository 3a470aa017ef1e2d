executable('subject', 'subject.c', dependencies: lastlap_dep)
executable('load', 'load.c', dependencies: lastlap_dep)
executable('plain', 'plain.c', dependencies: dependency('threads'))
executable('deny', 'deny.c')
