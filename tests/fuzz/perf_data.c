/* Takes the input as a perf.data, and decodes the trace or the samples in it. */
#include "hw/perf/read.h"

#include "fuzz/hardware.h"
#include "fuzz/input_file.h"
#include "hw/perf/samples.h"

static void read_samples(struct lap_hw_recording *recording)
{
    LAP_SCOPED(lap_source_list_close) lap_source_list sources = {0};
    const struct lap_trace *trace;
    const struct lap_event *event;

    if (lap_perf_samples_open(recording, &(struct lap_hw_source_options){0}, &sources, &trace,
                              NULL) == 0)
        while (sources.items[0]->next(sources.items[0], &event, NULL) > 0)
            continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};

    if (lap_perf_read(data, size, NULL, &recording, NULL) < 0)
        return 0;
    if (recording.kind == LAP_HW_NONE)
        read_samples(&recording);
    else
        exercise(&recording, size + data[size - 1]);
    return 0;
}
