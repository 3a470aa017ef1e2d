/*
 * Takes the input as an LLDB bundle: its description, a NUL, and bytes that serve as every file
 * that the description names "100".
 */
#include "hw/bundle.h"

#include "fuzz/hardware.h"
#include "fuzz/input_file.h"

#include <sys/mman.h>

/* So the name "100" is that descriptor. */
#define FOLDER "/proc/self/fd/"
#define DATA_FD 100

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};
    LAP_AUTO_CLOSE int file = memfd_create("data", 0);
    LAP_AUTO_CLOSE int named = dup2(file, DATA_FD);
    size_t length = size ? strnlen((const char *)data, size) : 0;

    if (named < 0 || (length < size && write(file, data + length + 1, size - length - 1) < 0))
        abort();
    if (lap_bundle_read((const char *)data, length, FOLDER, NULL, &recording, NULL) == 0)
        exercise(&recording, size);
    return 0;
}
