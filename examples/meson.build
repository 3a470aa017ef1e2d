foreach folder : ['demo', 'read', 'kernel', 'dpdk', 'python', 'tutorial']
    subdir(folder)
endforeach
