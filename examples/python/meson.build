shared_library('store', 'store.c', dependencies: lastlap_dep)
