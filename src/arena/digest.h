/*
 * What LAP_CHECK records of a buffer, since arena 2. Async-signal-safe.
 *
 * It must not be a CRC. All blocks that end in their own CRC, as those of iSCSI and NVMe/TCP do,
 * have the same CRC, so one would pass for another. Multiplication has no such linear structure:
 * two different buffers agree once in 2^32, unless they were made to.
 */
#ifndef LAP_ARENA_DIGEST_H
#define LAP_ARENA_DIGEST_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The first fractional bits of the square roots of 3, 5 and 7. Arenas depend on them. */
#define LAP_DIGEST_KEY UINT64_C(0xbb67ae8584caa73b)
#define LAP_DIGEST_LEFT UINT64_C(0x3c6ef372fe94f82b)
#define LAP_DIGEST_RIGHT UINT64_C(0xa54ff53a5f1d36f1)

/* The sum at the end keeps the state even if the product is zero. */
static inline uint64_t lap_digest_mix(uint64_t state, uint64_t first, uint64_t second)
{
    unsigned __int128 product = (unsigned __int128)(first ^ LAP_DIGEST_KEY) * (second ^ state);

    return ((uint64_t)product ^ (uint64_t)(product >> 64)) + (second ^ state);
}

static inline uint64_t lap_digest_load(const unsigned char *bytes, size_t size)
{
    uint64_t word = 0;

    memcpy(&word, bytes, size);
    return word;
}

/* Takes in 16 bytes. */
static inline uint64_t lap_digest_step(uint64_t state, const unsigned char *bytes)
{
    return lap_digest_mix(state, lap_digest_load(bytes, 8), lap_digest_load(bytes + 8, 8));
}

/* The last load overlaps those before it, so that no size needs a loop over single bytes. */
static inline uint32_t lap_digest(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t left = LAP_DIGEST_LEFT, right = LAP_DIGEST_RIGHT + size * LAP_DIGEST_KEY;

    if (size > 16) {
        size_t done = 0;

        for (; size - done > 32; done += 32) {
            left = lap_digest_step(left, bytes + done);
            right = lap_digest_step(right, bytes + done + 16);
        }
        left = lap_digest_step(left, bytes + (size < 32 ? 0 : size - 32));
        right = lap_digest_step(right, bytes + size - 16);
    } else if (size >= 8) {
        left =
            lap_digest_mix(left, lap_digest_load(bytes, 8), lap_digest_load(bytes + size - 8, 8));
    } else if (size >= 4) {
        left =
            lap_digest_mix(left, lap_digest_load(bytes, 4), lap_digest_load(bytes + size - 4, 4));
    } else if (size) {
        left = lap_digest_mix(left, bytes[0], (uint64_t)bytes[size / 2] << 8 | bytes[size - 1]);
    }
    left = lap_digest_mix(LAP_DIGEST_LEFT, left, right);
    return (uint32_t)(left ^ left >> 32);
}

#endif
