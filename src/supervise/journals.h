/* The long history of a process, for commands other than the `run` that keeps it. */
#ifndef LAP_SUPERVISE_JOURNALS_H
#define LAP_SUPERVISE_JOURNALS_H

#include "supervise/writing.h"

/*
 * Gives a dump the history that a supervisor has kept of its process, if there is one. With
 * `ended`, that then goes too, unless its supervisor is still there. A failure is a warning.
 */
void lap_journals_add_to_dump(const struct lap_identity *identity, const char *dump, bool ended,
                              const struct lap_dump_settings *settings);

/* `result` is NULL and `err` is set for a failure. */
typedef void lap_journal_reporter(void *context, const struct lap_dump_result *result,
                                  struct lap_error *err);

/*
 * Dumps the histories that were left among these dumps by a reset, or by a supervisor that was
 * killed and whose process has left no arena. Unless `keep`, they are removed. pid 0 stands for
 * any.
 */
void lap_journals_recover(const struct lap_dump_settings *settings, uint64_t pid, bool keep,
                          lap_journal_reporter *report, void *context);

#endif
