# These need no library, so that capture works in every build.
read_sources += files(
    'detect.c',
    'fragments.c',
    'perf_write.c',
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
        'etm_flow.c',
        'etm_plan.c',
        'etm_tree.c',
        'image.c',
        'open.c',
        'perf_read.c',
        'perf_records.c',
        'plan.c',
        'pt_flow.c',
        'pt_plan.c',
        'pt_query.c',
        'reader.c',
        'sites.c',
        'source.c',
        'step.c',
        'x86.c',
    )
else
    read_sources += files('absent.c')
endif
