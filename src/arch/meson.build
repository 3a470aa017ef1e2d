arch_sources = files('aarch64.c', 'arch.c', 'x86_64.c')
