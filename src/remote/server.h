/* Carries a session between a target and a debugger, over descriptors or a loopback port. */
#ifndef LAP_REMOTE_SERVER_H
#define LAP_REMOTE_SERVER_H

#include "remote/target.h"

/*
 * From here on SIGCHLD and the signals that ask a program to end arrive on the descriptor that is
 * returned, for the functions below to watch. Returns a lap_status on failure.
 */
int lap_server_catch_signals(struct lap_error *err);

/*
 * Goes on in a child process, and returns 0 there; the caller's process waits, and ends as the
 * child does. However the first is killed, the second is told to end, and has time to take its
 * breakpoints out of the target. Call it after lap_server_catch_signals().
 */
int lap_server_outlive_caller(int signals, struct lap_error *err);

/* Binds a port of 127.0.0.1, any free one if *port is 0. Returns the socket or a lap_status. */
int lap_server_listen(uint16_t *port, struct lap_error *err);

/*
 * Waits for a connection from this user, and reports and closes any other. *out is -1 if a signal
 * ended the wait.
 */
int lap_server_accept(int listener, int signals, struct lap_problems *problems, int *out,
                      struct lap_error *err);

/* Waits until fd has one of poll's `events`. False if a signal asks the server to end. */
bool lap_server_wait(int fd, short events, int signals);

/* Returns when the debugger leaves or a signal asks the server to end. */
int lap_server_run(struct lap_target *target, int input, int output, int signals,
                   struct lap_error *err);

#endif
