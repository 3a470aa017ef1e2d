/*
 * Turns hooks in one binary into a plan: the bytes to replace, and the code that they jump to.
 *
 * A module has one plan at a time, which holds all of its hooks. Addresses are those in the file.
 * The same hooks, added in the same order, give the same bytes.
 */
#ifndef LAP_PROBE_PATCH_PATCHER_H
#define LAP_PROBE_PATCH_PATCHER_H

#include "base/error.h"
#include "symbols/symbols.h"

struct lap_patcher;

enum lap_hook_place {
    LAP_HOOK_INSTRUCTION, /* Before the instruction at the address, each time that it runs. */
    LAP_HOOK_ENTRY,       /* Once for each call of the function that starts at the address. */
    LAP_HOOK_RETURN,      /* Before each of its returns and tail calls, in its cold parts too. */
    LAP_HOOK_WRAP,        /* The handler's wrapper runs instead of that function. */
    LAP_HOOK_DATA,        /* Nowhere: the handler is only attached and detached. */
};

struct lap_hook_request {
    enum lap_hook_place place;
    uint64_t address;
    const char *name;    /* For messages. */
    const char *handler; /* The name of a struct lap_hook_handler in the process. */
    const void *data;    /* Copied into the plan. */
    size_t data_size;
    /* Zeroed memory for the handler, aligned to 8. 0: that of the hook added with and before it. */
    size_t state_size;
};

/* A function that has a symbol, in the binary or its debug file. Aliases each have an entry. */
struct lap_patch_function {
    const char *symbol;
    const char *name; /* Demangled, without parameters. */
    uint64_t address, size;
    bool exported;
    bool is_local;    /* Static, or hidden. */
    bool is_recorder; /* Part of a liblastlap that was linked in. No wildcard should select it. */
};

struct lap_plan_bytes {
    void *data; /* To be freed. */
    size_t size;
};

/* The binary must outlive the patcher. Nothing is disassembled until a hook is added. */
int lap_patcher_open(struct lap_binary *binary, struct lap_patcher **out, struct lap_error *err);
void lap_patcher_close(struct lap_patcher *patcher);
LAP_DEFINE_AUTO(struct lap_patcher, lap_patcher_close)

/* Sorted by address, with the best name of each function first. Cold parts are left out. */
size_t lap_patcher_functions(struct lap_patcher *patcher, const struct lap_patch_function **out);

enum lap_hook_means {
    LAP_HOOK_BY_JUMP,
    LAP_HOOK_BY_TRAP, /* Microseconds for each hit: tell the user. */
};

/*
 * Adds all of the hooks or none, and returns the slowest means that any of them needs. Fails with
 * LAP_UNSUPPORTED, and a message that names the hook and the reason, if one cannot be made safe
 * or needs a trap that is not allowed; other hooks can still be added then. Allow traps only for a
 * place that the user named exactly: that also allows assembly without an unwind entry.
 */
int lap_patcher_add(struct lap_patcher *patcher, const struct lap_hook_request *hooks, size_t count,
                    bool allow_traps, struct lap_error *err);

/* After a LAP_HOOK_RETURN was added: the functions of this binary that its tail calls go to. */
size_t lap_patcher_tail_callees(const struct lap_patcher *patcher, const uint64_t **out);

/* Call once. A plan without hooks is valid: applying it takes the module's earlier plan out. */
int lap_patcher_finish(struct lap_patcher *patcher, struct lap_plan_bytes *out,
                       struct lap_error *err);

#endif
