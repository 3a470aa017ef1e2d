/* Opens the input as a core file and reads what it claims to hold. */
#include "symbols/core.h"

#include "fuzz/input_file.h"

#include <elf.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_AUTO(lap_core_close) struct lap_core *core = NULL;
    uint8_t bytes[64];

    if (lap_core_open(input_file(data, size), NULL, &core, NULL) < 0)
        return 0;
    LAP_VEC_FOR (segment, &core->segments) {
        lap_core_read(core, segment->start, bytes, sizeof bytes);
        lap_core_read(core, segment->start + segment->size - 1, bytes, sizeof bytes);
        if (segment->size && segment->bytes + segment->size > core->file.data + core->file.size)
            abort();
    }
    LAP_VEC_FOR (mapping, &core->mappings)
        if (strlen(mapping->path) >= size)
            abort();
    lap_core_auxv(core, AT_PHDR);
    return 0;
}
