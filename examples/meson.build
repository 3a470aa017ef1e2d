foreach folder : ['demo', 'read', 'kernel', 'dpdk', 'python']
    if fs.exists(folder / 'meson.build')
        subdir(folder)
    endif
endforeach
