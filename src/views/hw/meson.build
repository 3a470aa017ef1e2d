tool_sources += files('../../open/hw_input.c')
if have_hw
    tool_sources += files(
        'export_lldb.c',
        'export_perf.c',
        'flow.c',
        'flow_calls.c',
        'flow_steps.c',
        'lines.c',
        'packets.c',
    )
else
    tool_sources += files('absent.c')
endif
if have_intel_pt
    tool_sources += files('pt_packets.c')
endif
if have_coresight
    tool_sources += files('etm_packets.c')
endif
