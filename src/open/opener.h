/* What the files of src/open share while a timeline is being opened. */
#ifndef LAP_OPEN_OPENER_H
#define LAP_OPEN_OPENER_H

#include "base/map.h"
#include "ctf/ctf.h"
#include "open/open.h"

struct lap_opener {
    struct lap_open_options options;
    struct lap_timeline *timeline;
    lap_source_list sources; /* All but those of CTF, which come at the end. */

    /* For the path at hand. */
    struct lap_error first_fault; /* Its status is 0 if there was none. */
    struct lap_map visited;       /* Folders, so that symbolic links make no loop. */
};

/*
 * The functions that take no lap_error note a failure here and go on. It becomes the path's failure
 * if no trace is found, and damage otherwise.
 */
void lap_opener_note(struct lap_opener *opener, int status, const struct lap_error *fault);

/* Returns the trace if it is a dump whose other parts are wanted too; else NULL. */
const struct lap_trace *lap_opener_add_ctf(struct lap_opener *opener,
                                           const struct lap_ctf_folder *folder);

/* The files in the folder `history` of the dump that was just added. */
void lap_opener_add_history(struct lap_opener *opener, const struct lap_ctf_file *files,
                            size_t count, const struct lap_trace *dump);

/* A trace.dat or hardware trace, alone or of a dump. False if the path is neither. */
bool lap_opener_add_recording(struct lap_opener *opener, const char *path, const char *label,
                              const struct lap_trace *dump);

/* The files of a dump that lap_opener_add_recording() reads; a NULL follows them. */
extern const char *const lap_dump_recordings[];

/* Each trace in or under the folder; with `only`, just the folder's own and that one stream. */
void lap_opener_add_folder(struct lap_opener *opener, const char *path, const char *only);

/* Each recording and pack right in the folder. */
void lap_opener_add_loose_files(struct lap_opener *opener, const char *path);

/* False if the file is no pack. */
bool lap_opener_add_pack(struct lap_opener *opener, const char *path);

/* Up to `size` of a file's first bytes; 0 if it cannot be read. */
size_t lap_opener_peek(const char *path, void *start, size_t size);

/* Puts traces of one clock in that clock's order, and warns of clocks that are unrelated. */
void lap_opener_relate_clocks(struct lap_opener *opener);

#endif
