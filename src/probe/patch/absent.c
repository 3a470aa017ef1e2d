/* Stands in for the processors' files in a build without the disassemblers. */
#include "probe/patch/processor.h"

#include <elf.h>

static int refuse(void **decoder, struct lap_error *err)
{
    (void)decoder;
    return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                    "this build cannot patch code; that needs libzydis-dev and libcapstone-dev");
}

const struct lap_processor lap_patch_x86_64 = {EM_X86_64, .largest_page = 4096, .open = refuse};
const struct lap_processor lap_patch_aarch64 = {EM_AARCH64, .largest_page = 4096, .open = refuse};
