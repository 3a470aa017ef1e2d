/* The names in a dump's folder. docs/dump-format.md says what each file holds. */
#ifndef LAP_FORMAT_FILES_H
#define LAP_FORMAT_FILES_H

#include <stdbool.h>
#include <string.h>

/* The CTF trace. A prefix is followed by a number. */
#define LAP_METADATA_FILE "metadata"
#define LAP_PROCESS_FILE "process"
#define LAP_NOTES_FILE "notes"
#define LAP_RING_PREFIX "ring-"
#define LAP_RARE_PREFIX "rare-"
#define LAP_DPDK_PREFIX "dpdk-"

/* Only `export --to ctf` writes these: the long history before a ring's stream, and after it. */
#define LAP_PAST_PREFIX "past-"
#define LAP_AFTER_PREFIX "after-"

/* The long history. The two flags are empty files that say which sides of it the dump shows. */
#define LAP_HISTORY_FOLDER "history"
#define LAP_JUNCTION_FILE "junction"
#define LAP_SEGMENT_PREFIX "segment-"
#define LAP_PAST_FLAG "past"
#define LAP_AFTER_FLAG "after"

/* What was captured beside the program. */
#define LAP_KERNEL_FOLDER "kernel"
#define LAP_KERNEL_FILE "trace.dat"
#define LAP_HW_FOLDER "hw"
#define LAP_HW_DUMP_FILE "hw/perf.data"

/* With `run --together`: the dumps of the other processes, each in a folder of its own. */
#define LAP_PEERS_FOLDER "peers"

/* Only while a dump is being written: a stream's next version, and disk space that is held back. */
#define LAP_PARTIAL_FILE ".partial"
#define LAP_RESERVE_FILE ".reserve"

static inline bool lap_is_numbered(const char *name, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(name, prefix, length) == 0 &&
           !name[length + strspn(name + length, "0123456789")];
}

/* These two files are enough to say what happened to the process, and where. */
static inline bool lap_dump_file_describes_process(const char *name)
{
    return strcmp(name, LAP_METADATA_FILE) == 0 || strcmp(name, LAP_PROCESS_FILE) == 0;
}

/* Whether it is the metadata or one of the streams. */
static inline bool lap_dump_file_is_ctf(const char *name)
{
    return lap_dump_file_describes_process(name) || strcmp(name, LAP_NOTES_FILE) == 0 ||
           lap_is_numbered(name, LAP_RING_PREFIX) || lap_is_numbered(name, LAP_RARE_PREFIX) ||
           lap_is_numbered(name, LAP_DPDK_PREFIX) || lap_is_numbered(name, LAP_PAST_PREFIX) ||
           lap_is_numbered(name, LAP_AFTER_PREFIX);
}

/* Whether lastlap put this file or folder in the dump. The quota removes nothing else. */
static inline bool lap_dump_file_is_ours(const char *name)
{
    return lap_dump_file_is_ctf(name) || strcmp(name, LAP_KERNEL_FOLDER) == 0 ||
           strcmp(name, LAP_HW_FOLDER) == 0 || strcmp(name, LAP_PEERS_FOLDER) == 0 ||
           strcmp(name, LAP_HISTORY_FOLDER) == 0 || strcmp(name, LAP_PARTIAL_FILE) == 0 ||
           strcmp(name, LAP_RESERVE_FILE) == 0;
}

#endif
