/* Makes an arena again from a journal, for a process whose own has gone with the machine's memory.
 */
#ifndef LAP_HISTORY_REBUILD_H
#define LAP_HISTORY_REBUILD_H

#include "history/journal.h"

struct lap_rebuilt {
    int arena; /* A file in memory, for the caller to close. Its rings have the newest packets. */
    struct lap_identity identity;
    uint64_t whole_until_ns;
};

/* These return 1, or 0 if the journal never became durable, or a lap_status. */
int lap_journal_identify(const char *path, struct lap_identity *out, struct lap_error *err);

/* It cuts the journal after its last mark. */
int lap_journal_rebuild(const char *path, struct lap_rebuilt *out, struct lap_error *err);

#endif
