zydis = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h', required: get_option('probe'))
capstone = cc.has_header('capstone/capstone.h', required: get_option('probe'))
have_probe = zydis.found() and capstone
features.set10('LAP_HAVE_PROBE', have_probe)

tool_sources += files(
    '../record/unwind/eh_frame.c',
    '../supervise/plans.c',
    'calls.c',
    'check.c',
    'compile/convention.c',
    'compile/expressions.c',
    'compile/fields.c',
    'compile/index.c',
    'compile/lines.c',
    'compile/locations.c',
    'compile/markers.c',
    'compile/module.c',
    'compile/names.c',
    'compile/operands.c',
    'compile/places.c',
    'compile/program.c',
    'compile/tracepoints.c',
    'compile/types.c',
    'list.c',
    'live/calls.c',
    'live/change.c',
    'live/process.c',
    'live/tracee.c',
    'patch/assembler.c',
    'patch/exits.c',
    'patch/flow.c',
    'patch/generate.c',
    'patch/image.c',
    'patch/moves.c',
    'patch/patcher.c',
    'patch/plan_writer.c',
    'patch/planner.c',
    'patch/regions.c',
    'script/lexer.c',
    'script/mistake.c',
    'script/script.c',
    'script/terms.c',
    'source.c',
)
if have_probe
    tool_sources += files('patch/aarch64.c', 'patch/x86_64.c')
    tool_dependencies += zydis
else
    tool_sources += files('patch/absent.c')
endif
