/* Answers the agents of the command and its descendants, which ask for their modules' plans. */
#ifndef LAP_SUPERVISE_PLANS_H
#define LAP_SUPERVISE_PLANS_H

#include "probe/patch/planner.h"

struct lap_plan_server;

/*
 * Takes over the sources, also if it fails, and makes this process's environment preload the agent.
 * Without sources it gives NULL, which the other functions accept.
 */
int lap_plan_server_open(struct lap_hook_source *sources, const struct lap_symbol_paths *paths,
                         struct lap_problems *problems, struct lap_plan_server **out,
                         struct lap_error *err);

/* When this is readable, call lap_plan_server_answer(). -1 for no server. */
int lap_plan_server_fd(const struct lap_plan_server *server);
void lap_plan_server_answer(struct lap_plan_server *server);

/* If the command did run, this also reports what matched nothing. */
void lap_plan_server_close(struct lap_plan_server *server, bool has_run);

#endif
