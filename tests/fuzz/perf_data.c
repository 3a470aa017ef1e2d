/* Takes the input as a perf.data, and decodes the trace in it. */
#include "hw/perf/read.h"

#include "fuzz/hardware.h"
#include "fuzz/input_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};

    if (lap_perf_read(data, size, NULL, &recording, NULL) == 0)
        exercise(&recording, size + data[size - 1]);
    return 0;
}
