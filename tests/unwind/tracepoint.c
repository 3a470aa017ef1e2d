/* tracepoint tables|chain: backtraces of every depth, so that they meet each end of a packet. */
#include <lastlap.h>

#include <string.h>

__attribute__((noinline)) static void descend(unsigned depth, unsigned left)
{
    if (left)
        descend(depth, left - 1);
    else
        LAP_TRACE("deep", LAP_BACKTRACE("first"), LAP_U32("depth", depth), LAP_BACKTRACE("second"),
                  LAP_STR("last", "end"));
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    struct lap_config config = {sizeof(config), .ring = 4 << 20};

    config.flags = argc > 1 && strcmp(argv[1], "chain") == 0 ? LAP_FRAME_POINTERS : 0;
    if (lap_start(&config) != 0)
        return 1;
    for (unsigned depth = 0; depth < 560; depth += 7)
        descend(depth, depth);
    return lap_snapshot(NULL) != 0;
}
