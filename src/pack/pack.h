/*
 * Reads packs: tar archives of dumps, compressed with zstd as `lastlap pack` does, or with gzip or
 * xz, or not at all.
 *
 * Files are unpacked into anonymous memory. The names stored in a pack are only labels, so no pack
 * can write anywhere, and nothing is left behind however the process ends.
 */
#ifndef LAP_PACK_PACK_H
#define LAP_PACK_PACK_H

#include "base/file.h"
#include "base/scope.h"
#include "base/vec.h"

#define LAP_PACK_MAX_ENTRIES 32768

/* The owner of every entry that `lastlap pack` writes: one dump, `metadata` and `process` first. */
#define LAP_PACK_OWNER "lastlap pack"

#define lap_fail_no_packs(err)                                                                     \
    lap_fail(                                                                                      \
        err, LAP_UNSUPPORTED, LAP_NO_OFFSET,                                                       \
        "this build has no packs or compressed exports: they need libarchive-dev and libzstd-dev")

struct lap_packed_file {
    char *name;  /* As stored, without "./" and leading or doubled slashes: "DUMP/ring-0". */
    char *label; /* For messages: "PACK/DUMP/ring-0". */

    /* Just as lap_file_map() gives it. Borrow it, or take it and leave it zeroed. */
    struct lap_file content;

    /* For libraries that want to open a file: set for all but a dump's own CTF files, else "". */
    char path[32];
    int fd;
    size_t order; /* Of its entry in the pack. */
};

struct lap_unpacked {
    LAP_VEC(struct lap_packed_file) files; /* The regular ones, sorted by name, each name once. */
    struct lap_unpacked *next;             /* The caller's, to chain packs. */
};

/* Whether a file starts as a pack does. */
bool lap_pack_recognise(const uint8_t *data, size_t size);

/* The most that a pack of that size may hold. */
uint64_t lap_pack_limit(uint64_t pack_size);

/*
 * A cut or corrupt pack gives what came before the fault, and reports damage. With process_only,
 * only the files named `metadata` and `process` are unpacked.
 */
int lap_pack_open(const char *path, bool process_only, struct lap_problems *problems,
                  struct lap_unpacked **out, struct lap_error *err);

/* For one that is taken out of its pack. */
void lap_packed_file_free(struct lap_packed_file *file);

/* Closes the whole chain. Accepts NULL. */
void lap_pack_close(struct lap_unpacked *pack);
LAP_DEFINE_AUTO(struct lap_unpacked, lap_pack_close)

#endif
