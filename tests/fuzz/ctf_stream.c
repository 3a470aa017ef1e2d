/* Reads a CTF stream. Only the stream is mutated, so that the metadata stays valid. */
#include "fuzz/ctf_input.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    size_t start = stream_start(data, size);

    (void)seed;
    if (start >= max_size)
        return LAP_MIN(size, max_size);
    return start + LLVMFuzzerMutate(data + start, size - start, max_size - start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_trace(data, size);
    return 0;
}
