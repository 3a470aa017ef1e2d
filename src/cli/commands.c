/* The commands, in the order of `lastlap --help`. */
#include "cli/cli.h"

extern const struct lap_command lap_command_run;
extern const struct lap_command lap_command_snapshot;
extern const struct lap_command lap_command_tail;
extern const struct lap_command lap_command_recover;
extern const struct lap_command lap_command_ps;
extern const struct lap_command lap_command_enable;
extern const struct lap_command lap_command_disable;
extern const struct lap_command lap_command_probe;
extern const struct lap_command lap_command_doctor;
extern const struct lap_command lap_command_report;
extern const struct lap_command lap_command_print;
extern const struct lap_command lap_command_follow;
extern const struct lap_command lap_command_triage;
extern const struct lap_command lap_command_export;
extern const struct lap_command lap_command_pack;
extern const struct lap_command lap_command_watch;
extern const struct lap_command lap_command_hw_packets;
extern const struct lap_command lap_command_hw_flow;
extern const struct lap_command lap_command_serve;

const struct lap_command *const lap_commands[] = {
    &lap_command_run,        &lap_command_snapshot, &lap_command_tail,    &lap_command_recover,
    &lap_command_ps,         &lap_command_enable,   &lap_command_disable, &lap_command_probe,
    &lap_command_doctor,     &lap_command_report,   &lap_command_print,   &lap_command_follow,
    &lap_command_triage,     &lap_command_export,   &lap_command_pack,    &lap_command_watch,
    &lap_command_hw_packets, &lap_command_hw_flow,  &lap_command_serve,   NULL,
};
