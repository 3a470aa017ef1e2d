/*
 * From addresses to names.
 *
 * A binary is used only if its build-id is the one asked for, so an answer may be missing but is
 * never wrong. Strings in the results live as long as the lap_symbols. One thread at a time.
 */
#ifndef LAP_SYMBOLS_SYMBOLS_H
#define LAP_SYMBOLS_SYMBOLS_H

#include "base/error.h"
#include "base/scope.h"

#include <stdbool.h>

/* Where to look besides a binary's own path and the system's debug folder. All may be NULL. */
struct lap_symbol_paths {
    const char *sysroot;           /* Put before every path. */
    const char *const *debug_dirs; /* Searched by build-id, whatever the files' names. */
    size_t debug_dir_count;
    const char *buildid_dir; /* A perf build-id cache. */
};

/* Finds and caches binaries; one serves any number of dumps. */
struct lap_symbols;
struct lap_binary;

struct lap_location {
    const char *function; /* Demangled. NULL if unknown, as is file. */
    const char *file;
    unsigned line;
    uint64_t function_address; /* In the file; of the function that was not inlined. */
    bool inlined;              /* Into the next location. */
};

int lap_symbols_open(const struct lap_symbol_paths *paths, struct lap_symbols **out,
                     struct lap_error *err);
void lap_symbols_close(struct lap_symbols *symbols);
LAP_DEFINE_AUTO(struct lap_symbols, lap_symbols_close)

/* NULL if no file matches. Without a build-id the file at `path` is taken on trust. */
struct lap_binary *lap_symbols_find(struct lap_symbols *symbols, const char *path,
                                    const uint8_t *build_id, size_t build_id_size);

/* The path of the file that holds the binary's code; NULL if only its debug file was found. */
const char *lap_binary_path(const struct lap_binary *binary);

/* The path of the file that holds its DWARF, which may be the same; NULL if there is none. */
const char *lap_binary_debug_path(struct lap_binary *binary);

/* Why some or all of the DWARF that it was built with cannot be used; or NULL. */
const char *lap_binary_debug_problem(struct lap_binary *binary);

/* When the file was last written and when it last changed in any way, as wall time. */
int64_t lap_binary_modified_ns(const struct lap_binary *binary);
int64_t lap_binary_changed_ns(const struct lap_binary *binary);

/* Whether the file has a build-id of its own. */
bool lap_binary_has_build_id(const struct lap_binary *binary);

/* Whether an address in the file lies in an executable segment. */
bool lap_binary_is_code(const struct lap_binary *binary, uint64_t address);

/* The file's bytes from that address in it to the end of the segment; NULL if there are none. */
const uint8_t *lap_binary_bytes(struct lap_binary *binary, uint64_t address, size_t *size);

/* The same, but only where the program cannot write, so that its memory held these bytes too. */
const uint8_t *lap_binary_constants(struct lap_binary *binary, uint64_t address, size_t *size);

struct lap_segment {
    uint64_t address, offset;
    uint64_t size; /* In the file. */
    bool code;
};

/* The loadable segments of the file that holds its code, in order; false past the last. */
bool lap_binary_segment(const struct lap_binary *binary, size_t index, struct lap_segment *out);

/* All of that file; NULL if it was not found. */
const uint8_t *lap_binary_image(const struct lap_binary *binary, size_t *size);

/* Whether the text is among its constants; true if that cannot be told without its code. */
bool lap_binary_may_mention(const struct lap_binary *binary, const char *text);

/* The address in the file at which a file offset is loaded. */
bool lap_binary_address_of_offset(struct lap_binary *binary, uint64_t offset, uint64_t *address);

/*
 * What is at an address in the file, innermost inlined function first. Returns how many locations
 * *out has, 0 if nothing is known. Answers are cached.
 */
size_t lap_binary_locate(struct lap_binary *binary, uint64_t address,
                         const struct lap_location **out);

#define LAP_MAX_TAIL_CALLS 8

struct lap_tail_call {
    uint64_t address; /* In the file; like a return address, it is looked up minus one. */
    bool has_line;    /* Else the function is certain, but not the place in it. */
};

/*
 * The functions that lay between a return address and the next frame inwards, and left no frame
 * because they ended in a jump; innermost first. `callee` is that frame's address in the file, or
 * 0 if it is in another binary. Returns how many there certainly were.
 */
size_t lap_binary_tail_calls(struct lap_binary *binary, uint64_t return_address, uint64_t callee,
                             const struct lap_tail_call **out);

/* The demangled function or variable whose ELF symbol covers an address in the file, or NULL. */
const char *lap_binary_symbol(struct lap_binary *binary, uint64_t address, uint64_t *start);

#endif
