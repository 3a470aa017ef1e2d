# These need no library, so that capture works in every build.
read_sources += files(
    'detect.c',
    'fragments.c',
    'perf/write.c',
    'recording.c',
    'streams.c',
)

hw_dependencies = [
    cc.find_library('ipt', has_headers: 'intel-pt.h', required: get_option('hw')),
    cc.find_library(
        'opencsd_c_api',
        has_headers: 'opencsd/c_api/opencsd_c_api.h',
        required: get_option('hw'),
    ),
    dependency('json-c', required: get_option('hw')),
    dependency('libzstd', required: get_option('hw')),
    dependency('threads'),
]
have_hw = true
foreach library : hw_dependencies
    have_hw = have_hw and library.found()
endforeach
features.set10('LAP_HAVE_HW', have_hw)

if have_hw
    read_dependencies += hw_dependencies
    read_sources += files(
        'bundle.c',
        'calls.c',
        'coresight/flow.c',
        'coresight/plan.c',
        'coresight/tree.c',
        'image.c',
        'open.c',
        'perf/read.c',
        'perf/records.c',
        'plan.c',
        'pt/flow.c',
        'pt/plan.c',
        'pt/query.c',
        'pt/x86.c',
        'reader.c',
        'sites.c',
        'source.c',
        'step.c',
    )
else
    read_sources += files('absent.c')
endif
