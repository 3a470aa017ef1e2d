foreach folder : ['record', 'backtrace', 'dump', 'read', 'kernel', 'dpdk', 'triage']
    subdir(folder)
endforeach
