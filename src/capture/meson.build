tool_sources += files(
    'dat_write.c',
    'ftrace.c',
    'hw.c',
    'kernel.c',
    'perf/collector.c',
    'perf/machine.c',
    'perf/pmu.c',
    'perf/ring.c',
    'perf/snapshot.c',
    'perf/system.c',
    'switches.c',
)
