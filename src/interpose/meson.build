# record/meson.build builds these into liblastlap, and into the library that `lastlap run` preloads.
common_wrappers = files('actions.c', 'limits.c', 'processes.c', 'threads.c')
linked_wrappers = common_wrappers + files('rebind.c', 'throws.c')
preloaded_wrappers = common_wrappers + files('next.c', 'preload.c')
