# These need no library, so that capture works in every build.
read_sources += files(
    'detect.c',
    'fragments.c',
    'perf/write.c',
    'recording.c',
    'streams.c',
)

hw_dependencies = [
    dependency('json-c', required: get_option('hw')),
    dependency('libzstd', required: get_option('hw')),
    dependency('threads'),
]
have_hw = hw_dependencies[0].found() and hw_dependencies[1].found()

# The two decoders are independent. Debian has libipt for x86 alone, so elsewhere it is optional.
intel_pt_option = get_option('intel_pt').require(have_hw, error_message: 'it needs the feature hw')
intel_pt_required = intel_pt_option
if intel_pt_option.enabled() and not host_machine.cpu_family().startswith('x86')
    intel_pt_required = false
endif
intel_pt_dependencies = [
    cc.find_library('ipt', has_headers: 'intel-pt.h', required: intel_pt_required),
    cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h', required: intel_pt_required),
]
have_intel_pt = intel_pt_dependencies[0].found() and intel_pt_dependencies[1].found()

opencsd = cc.find_library(
    'opencsd_c_api',
    has_headers: 'opencsd/c_api/opencsd_c_api.h',
    required: get_option('coresight').require(have_hw, error_message: 'it needs the feature hw'),
)
have_coresight = opencsd.found()

features.set10('LAP_HAVE_HW', have_hw)
features.set10('LAP_HAVE_INTEL_PT', have_intel_pt)
features.set10('LAP_HAVE_CORESIGHT', have_coresight)

if not have_hw
    read_sources += files('absent.c')
    subdir_done()
endif

read_dependencies += hw_dependencies
read_sources += files(
    'bundle.c',
    'calls.c',
    'image.c',
    'open.c',
    'perf/call_chain.c',
    'perf/kernel_symbols.c',
    'perf/read.c',
    'perf/records.c',
    'perf/sample_records.c',
    'perf/samples.c',
    'plan.c',
    'reader.c',
    'sites.c',
    'source.c',
    'step.c',
)
if have_intel_pt
    read_dependencies += intel_pt_dependencies
    read_sources += files('pt/flow.c', 'pt/plan.c', 'pt/query.c', 'pt/x86.c')
else
    read_sources += files('pt/absent.c')
endif
if have_coresight
    read_dependencies += opencsd
    read_sources += files('coresight/flow.c', 'coresight/plan.c', 'coresight/tree.c')
else
    read_sources += files('coresight/absent.c')
endif
