# The model and its writer need no library, so that capture works in every build.
read_sources += files('perf_write.c', 'recording.c')

hw_dependencies = [
    cc.find_library('ipt', has_headers: 'intel-pt.h', required: get_option('hw')),
    cc.find_library(
        'opencsd_c_api',
        has_headers: 'opencsd/c_api/opencsd_c_api.h',
        required: get_option('hw'),
    ),
    dependency('json-c', required: get_option('hw')),
    dependency('libelf', required: get_option('hw')),
    dependency('libzstd', required: get_option('hw')),
    dependency('threads'),
]
have_hw = true
foreach library : hw_dependencies
    have_hw = have_hw and library.found()
endforeach

if have_hw
    read_dependencies += hw_dependencies
    read_sources += files('x86.c')
endif
