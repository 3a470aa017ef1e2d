foreach folder : ['record', 'backtrace', 'calls', 'dump', 'deadline', 'kernel', 'dpdk', 'triage']
    subdir(folder)
endforeach
