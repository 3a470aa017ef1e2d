foreach folder : ['record', 'backtrace', 'calls', 'dump', 'deadline', 'interpose', 'kernel', 'dpdk', 'triage']
    subdir(folder)
endforeach
