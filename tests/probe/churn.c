/* churn PID COUNT PROBE...: adds and removes each probe in turn, COUNT times in all. */
#include "probe/live/change.h"

#include <stdio.h>

int main(int count, char **arguments)
{
    LAP_AUTO(lap_probed_close) struct lap_probed_process *process = NULL;
    struct lap_error err;

    if (count < 4)
        return 2;

    int status = lap_probed_open((pid_t)strtol(arguments[1], NULL, 10), NULL, &process, &err);
    for (long round = 0; status == 0 && round < strtol(arguments[2], NULL, 10); round++) {
        LAP_SCOPED(lap_script_free) struct lap_script script = {0};
        const struct lap_probe_change change = {&script};

        status =
            lap_script_add(&script, "PROBE", lap_text_of(arguments[3 + round % (count - 3)]), &err);
        if (status == 0)
            status = lap_probes_add(process, &change, &err);
        if (status == 0)
            status = lap_probes_remove(process, &change, &err);
    }
    if (status < 0)
        fprintf(stderr, "%s\n", err.message);
    return status < 0;
}
