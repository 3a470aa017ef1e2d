/* Reads CTF 2 metadata, and a stream by what it says. The seeds choose the language. */
#include "fuzz/ctf_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_trace(data, size);
    return 0;
}
