foreach folder : ['demo', 'read', 'kernel', 'dpdk', 'python']
    subdir(folder)
endforeach
