/* Prepares this process's environment for the command that `lastlap run` starts. */
#ifndef LAP_SUPERVISE_ENVIRONMENT_H
#define LAP_SUPERVISE_ENVIRONMENT_H

#include "base/error.h"

/* Sets a variable to its present value, if any, followed by `more`. */
int lap_environment_append(const char *name, char separator, const char *more,
                           struct lap_error *err);

/* The path of the library that starts the recorder, to be freed. */
int lap_find_preload(char **out, struct lap_error *err);

/* The same for the agent, which applies plans. */
int lap_find_agent(char **out, struct lap_error *err);

/* The same for what `--dpdk` preloads. */
int lap_find_dpdk_preload(char **out, struct lap_error *err);

/* These find a library beside this program, built or installed, and add it to LD_PRELOAD. */
int lap_preload_recorder(struct lap_error *err);
int lap_preload_agent(struct lap_error *err);
int lap_preload_wrappers(const char *kind, struct lap_error *err); /* Of `--record KIND`. */
int lap_preload_dpdk(struct lap_error *err);

#endif
