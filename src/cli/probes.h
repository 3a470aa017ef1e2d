/* The probe options of `run` and `probe`. */
#ifndef LAP_CLI_PROBES_H
#define LAP_CLI_PROBES_H

#include "cli/cli.h"
#include "probe/source.h"

/* `option` is what messages call the texts. One that holds no probe is a mistake. */
int lap_cli_read_probes(const char *option, const struct lap_arguments *texts,
                        const struct lap_arguments *files, struct lap_script *script,
                        struct lap_error *err);

/*
 * The recorder knows the bare words itself, so rules that have no others go into LASTLAP_EXTRA.
 * The rest need the program's DWARF, and go into the script.
 */
int lap_cli_read_extras(const struct lap_arguments *rules, struct lap_script *script,
                        struct lap_error *err);

/* Checks the script against the command, and adds it to the sources unless it is empty. */
int lap_cli_add_probes(const struct lap_script *script, const char *command,
                       const struct lap_symbol_paths *paths, struct lap_hook_source **sources,
                       struct lap_error *err);

#endif
