foreach folder : ['record', 'backtrace', 'dump', 'kernel', 'dpdk', 'triage']
    subdir(folder)
endforeach
