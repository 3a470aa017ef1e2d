/*
 * Takes orders on standard input, and prints its pid after each: a number of events to record,
 * "note", "idle" or "beat".
 */
#include <lastlap.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    uint64_t number = 0;
    char order[64];

    lap_start(NULL);
    do {
        printf("%d\n", getpid());
        fflush(stdout);
        if (!fgets(order, sizeof order, stdin))
            break;
        if (*order == 'n')
            LAP_NOTE("remark", LAP_U64("number", number));
        if (*order == 'b' || *order == 'i')
            lap_heartbeat();
        if (*order == 'i')
            lap_idle();
        for (long left = strtol(order, NULL, 10); left > 0; left--)
            LAP_TRACE("tick", LAP_U64("number", number++));
    } while (*order != 'q');
    LAP_TRACE("farewell", LAP_STR("word", "bye"));
    return 0;
}
