foreach folder : ['record', 'probe', 'backtrace', 'calls', 'dump', 'history', 'deadline', 'interpose', 'kernel', 'dpdk', 'triage']
    subdir(folder)
endforeach
