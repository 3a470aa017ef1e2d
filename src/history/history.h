/* A dump's long history, for those who open dumps: as sources of the dump's own trace, or as CTF.
 */
#ifndef LAP_HISTORY_HISTORY_H
#define LAP_HISTORY_HISTORY_H

#include "ctf/ctf.h"

struct lap_past;

struct lap_history_choice {
    bool without_past, without_after; /* The dump's process still says how far each goes. */
};

/*
 * Adds sources for the history of the dump that was last added to the set. They must come before
 * the set's own. `files` are those in its folder `history`. Close *out after the sources.
 */
int lap_history_sources(struct lap_ctf_set *set, const struct lap_ctf_file *files, size_t count,
                        struct lap_history_choice choice, struct lap_problems *problems,
                        lap_source_list *sources, struct lap_past **out, struct lap_error *err);

/* Before the first event is read: what ended before this time need not be decoded. */
void lap_history_skip_before(struct lap_past *past, int64_t time_ns);

void lap_past_close(struct lap_past *past);

/* For export.c: opens the history, and takes what it has out of the dump's streams of rare events.
 */
int lap_history_join(struct lap_ctf_set *set, const struct lap_ctf_file *files, size_t count,
                     struct lap_history_choice choice, struct lap_problems *problems,
                     struct lap_past **out, struct lap_error *err);

/* Writes a dump, from its folder or a pack, into an empty folder as plain CTF. */
int lap_history_export(const char *input, const char *output, struct lap_problems *problems,
                       struct lap_error *err);

#endif
