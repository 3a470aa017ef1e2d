/* Prints the nanoseconds of LAP_CHECK's digest and of a hardware CRC32C, for each size given. */
#include "arena/check.h"
#include "arena/clock.h"
#include "base/macros.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ROUNDS = 200,
    CALLS = 500,
};

int main(int count, char **words)
{
    uint32_t (*volatile checks[])(const void *, size_t) = {lap_checksum_, lap_crc32c};
    static unsigned char bytes[9000];

    for (int i = 1; i < count; i++) {
        size_t size = strtoul(words[i], NULL, 10) % (sizeof bytes + 1);
        uint64_t best[] = {UINT64_MAX, UINT64_MAX};

        for (int turn = 0; turn < 2 * ROUNDS; turn++) {
            uint64_t start = lap_clock_ns(CLOCK_MONOTONIC);

            for (int call = 0; call < CALLS; call++)
                checks[turn % 2](bytes, size);

            uint64_t elapsed = lap_clock_ns(CLOCK_MONOTONIC) - start;
            best[turn % 2] = LAP_MIN(best[turn % 2], elapsed);
        }
        printf("%f %f\n", (double)best[0] / CALLS, (double)best[1] / CALLS);
    }
    return 0;
}
