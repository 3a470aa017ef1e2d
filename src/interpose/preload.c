/* What `lastlap run` preloads: the wrappers in this folder, and this, which starts the recorder. */
#include "arena/notice.h"
#include "interpose/next.h"
#include "record/api.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

const struct lap_hooks *lap_recorder_hooks;

void lap_preload_start_(void)
{
    const char *supervisor = getenv("LASTLAP_SUPERVISOR_PID");
    int error = errno;
    /* The many short commands of a script get an arena only if they record or crash. */
    bool is_command = supervisor && strtol(supervisor, NULL, 10) == getppid();

    if (lap_recorder_hooks)
        return;
    lap_recorder_hooks = lap_hooks_();
    lap_recorder_hooks->preloaded();
    lap_start(&(struct lap_config){sizeof(struct lap_config), LAP_START_DEFERRED});
    if (is_command || getenv("LASTLAP_SUPERVISOR_TOGETHER"))
        lap_arena_();
    errno = error;
}

/* After the wrappers have found their definitions, and before the constructors that record. */
__attribute__((constructor(102))) static void start(void)
{
    lap_preload_start_();
}
