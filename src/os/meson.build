# These need libc alone, so the recorder has them too.
os_sources = files('files.c', 'line.c', 'procfs.c')
tool_sources += files('seccomp.c', 'threads.c')
