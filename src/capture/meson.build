tool_sources += files(
    'dat_write.c',
    'ftrace.c',
    'hw.c',
    'kernel.c',
    'perf/aux_log.c',
    'perf/collector.c',
    'perf/machine.c',
    'perf/pmu.c',
    'perf/ring.c',
    'perf/snapshot.c',
    'perf/system.c',
    'sampler.c',
    'sampler_save.c',
    'surroundings.c',
    'switches.c',
)
if have_hw
    tool_sources += files('self_test.c')
endif
