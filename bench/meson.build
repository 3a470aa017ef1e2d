foreach folder : ['record', 'backtrace', 'calls', 'dump', 'kernel', 'dpdk', 'triage']
    subdir(folder)
endforeach
