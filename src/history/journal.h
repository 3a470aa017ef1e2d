/*
 * A journal is the folder in which a supervisor keeps one process's long history: numbered
 * segments, and a copy of the arena without its rings. It lies in the hidden folder .history among
 * the dumps, so that a dump can take its segments by linking to them. Its owner holds a flock on
 * it.
 */
#ifndef LAP_HISTORY_JOURNAL_H
#define LAP_HISTORY_JOURNAL_H

#include "base/pool.h"
#include "history/segment.h"

#include <sys/types.h>

#define LAP_JOURNALS_FOLDER ".history"
#define LAP_JOURNAL_STATE "state"

/* Where that process's journal is among these dumps, to be freed. NULL when out of memory. */
char *lap_journal_path(const char *dump_folder, const struct lap_identity *identity);

struct lap_sealed_segment {
    uint32_t number;
    uint64_t size, end_ns;
};

struct lap_journal {
    char *path;
    int folder, fd;  /* -1 until there is something to write. */
    uint32_t number; /* Of the segment that is being written. */
    uint64_t size;   /* Of that segment. */

    LAP_VEC(struct lap_sealed_segment) sealed;
    uint64_t total; /* Of all segments. */
};

/* It takes the path. */
static inline struct lap_journal lap_journal_at(char *path)
{
    return (struct lap_journal){path, -1, -1};
}

/* Appends a whole block or nothing, to a new segment if this one has `limit` bytes. 0 or an errno.
 */
int lap_journal_append(struct lap_journal *journal, const struct lap_block *block, uint64_t limit);
void lap_journal_drop_oldest(struct lap_journal *journal);

/* Removes the folder too. */
void lap_journal_close(struct lap_journal *journal);

/* The rest works on any journal, by its path. */

/* Opens and locks one that has no owner. Returns the descriptor, or -1. */
int lap_journal_claim(const char *path);
void lap_journal_remove(const char *path);

/* Waits until these segments and the folder are on the disk. */
void lap_journal_sync(int folder, uint32_t first, uint32_t last, bool has_new_names);

/* Copies the start of a file into an empty one, and keeps its holes. */
bool lap_copy_sparse(int from, int to, off_t size);

/* Replaces the state. It is on the disk before it gets its name, if `durable`. 0 or an errno. */
int lap_journal_save_state(int folder, int state, bool durable);

/* Oldest first. The strings are in the pool. */
typedef LAP_VEC(struct lap_segment_file) lap_segment_files;
int lap_journal_list(const char *path, struct lap_pool *pool, lap_segment_files *out,
                     struct lap_error *err);

struct lap_attachment {
    bool past, after; /* Which of the two sides of the dump's own streams it is to show. */
    bool durable;
};

/*
 * Gives a dump the segments that the journal has now, besides any that it was given before. A dump
 * without a junction, or a journal that does not exist, is no failure.
 */
int lap_journal_attach(const char *path, const char *dump, struct lap_attachment what,
                       struct lap_error *err);

#endif
