foreach folder : ['record', 'probe', 'backtrace', 'calls', 'dump', 'deadline', 'interpose', 'kernel', 'dpdk', 'triage']
    subdir(folder)
endforeach
