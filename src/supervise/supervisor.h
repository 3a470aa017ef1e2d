/* `lastlap run`: starts a command, and sees to it that whatever happens leaves a dump. */
#ifndef LAP_SUPERVISE_SUPERVISOR_H
#define LAP_SUPERVISE_SUPERVISOR_H

#include "supervise/captures.h"
#include "supervise/child.h"
#include "supervise/keeper.h"
#include "supervise/plans.h"
#include "supervise/writing.h"

struct lap_supervision {
    const char *const *command;
    uint64_t hang_ns;     /* 0: hangs are not watched for. */
    uint64_t interval_ns; /* The least time between two hang dumps of a process. */
    struct lap_keeper_options history;
    const char *together; /* NULL, or the group's name, which may be empty. */
    bool dumps_failure;
    struct lap_dump_hook *hook; /* Opened and closed by the caller. May be NULL. */
    struct lap_dump_settings settings;
    struct lap_captures captures;  /* Opened and closed by the caller. */
    struct lap_plan_server *plans; /* The same; or NULL. */
};

/*
 * Returns 0 with the command's wait status, or an enum lap_run_exit with *err. The command gets
 * this process's environment, which should have the preloads. Signals stay blocked afterwards.
 */
int lap_supervise(struct lap_supervision *supervision, int *wait_status, struct lap_error *err);

#endif
