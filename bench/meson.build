foreach folder : ['record', 'backtrace', 'dump', 'read', 'kernel', 'hw', 'dpdk', 'triage']
    if fs.exists(folder / 'meson.build')
        subdir(folder)
    endif
endforeach
