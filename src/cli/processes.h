/* What the commands that work on recorded processes share. */
#ifndef LAP_CLI_PROCESSES_H
#define LAP_CLI_PROCESSES_H

#include "arena/rules.h"
#include "cli/cli.h"
#include "os/line.h"
#include "supervise/live.h"

/* For settings that have a struct lap_dump_settings called `dump`. */
/* clang-format off */
#define LAP_DUMP_OPTIONS(type)                                                                     \
    {"dir", 'o', LAP_OPTION_STRING, offsetof(type, dump.folder), "DIR",                            \
     "put dumps in DIR, as LASTLAP_DIR does"},                                                     \
    {"refs", 0, LAP_OPTION_STRING, offsetof(type, dump.refs), "RULES",                             \
     "make pointer fields references: net.rx:mbuf=128;db.write:buf=len"}
/* clang-format on */

/* These return 0, or an exit status after saying what is wrong. */

static inline int lap_cli_check_rules(const char *option, enum lap_rule_set set, const char *rules)
{
    struct lap_text rest = lap_text_of(rules), bad;

    if (rest.size >= LAP_MAX_RULES)
        return lap_cli_usage("%s: longer than %d bytes", option, LAP_MAX_RULES - 1);

    const char *fault = lap_rules_next_fault(set, &rest, &bad);
    return fault ? lap_cli_usage("%s: '%.*s': %s", option, LAP_TEXT_ARGS(bad), fault) : 0;
}

static inline int lap_cli_complete_dump_settings(struct lap_dump_settings *settings)
{
    int status = lap_cli_check_rules("--refs", LAP_RULES_REFS, settings->refs);

    settings->problems = &lap_cli_problems;
    lap_dump_settings_complete(settings);
    return status;
}

static inline int lap_cli_read_pid(const char *word, pid_t *out)
{
    uint64_t pid;

    if (!lap_parse_uint(lap_text_trim(lap_text_of(word)), &pid) || !pid || pid > INT32_MAX)
        return lap_cli_usage("'%s' is not a process id; 'lastlap ps' lists them", word);
    *out = (pid_t)pid;
    return 0;
}

static inline int lap_cli_open_process(const char *word, struct lap_live **out)
{
    struct lap_error err;
    pid_t pid = 0;
    int status = lap_cli_read_pid(word, &pid);

    return status == 0 && lap_live_open(pid, out, &err) < 0 ? lap_cli_fail(&err) : status;
}

/* `enable` and `disable`. */
int lap_cli_switch(const struct lap_arguments *operands, bool on);

#endif
