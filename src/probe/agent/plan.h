/*
 * A plan, version 1: all that a process needs to put hooks into one module. The tool writes it and
 * the agent applies it. It is a struct lap_plan_header followed by the parts that it lists.
 *
 * The agent makes one mapping within a jump's reach of the module:
 *
 *     generated code, in pages as arena/moved.h describes | a struct lap_hook for each hook | state
 *
 * An `address` is one in the module's file. An `offset` is one in that mapping.
 */
#ifndef LAP_PROBE_AGENT_PLAN_H
#define LAP_PROBE_AGENT_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LAP_PLAN_MAGIC "lap plan"
#define LAP_PLAN_VERSION 1

#define LAP_CALL_HANDLER "lap_call_handler"
#define LAP_LOADER_HANDLER "lap_loader_handler"

enum {
    LAP_PLAN_MAX_BUILD_ID = 64,
    LAP_PLAN_HOOK_ROOM = 80, /* For each struct lap_hook. */
    LAP_PLAN_CALL_STATE = 128,
    LAP_PLAN_MAX_PATCH = 5,
};

enum lap_plan_part {
    LAP_PLAN_CODE,     /* Bytes. */
    LAP_PLAN_FIXUPS,   /* struct lap_plan_fixup */
    LAP_PLAN_SEGMENTS, /* struct lap_plan_segment */
    LAP_PLAN_PATCHES,  /* struct lap_plan_patch, by address */
    LAP_PLAN_COPIES,   /* struct lap_plan_copy, by address */
    LAP_PLAN_HOOKS,    /* struct lap_plan_hook */
    LAP_PLAN_DATA,     /* Bytes: the handlers' names and data. It ends with a NUL. */
    LAP_PLAN_PARTS
};

enum {
    LAP_PLAN_MOVES_CALLS = 1, /* Which a shadow stack would take for an attack. */
    LAP_PLAN_HAS_TRAPS = 2,
};

struct lap_plan_header {
    char magic[8];
    uint32_t version;
    uint16_t machine; /* As in ELF. */
    uint16_t flags;
    uint64_t size;      /* Of the whole plan. */
    uint64_t low, high; /* The addresses of the module's start and end. */
    uint64_t build_id_address;
    uint32_t build_id_size; /* 0: only the replaced bytes can be compared. */
    uint8_t build_id[LAP_PLAN_MAX_BUILD_ID];
    uint32_t hooks_offset, mapping_size, reserved;
    struct {
        uint32_t at, size; /* In bytes. Each part is aligned to 8. */
    } parts[LAP_PLAN_PARTS];
};

enum lap_link {
    LAP_LINK_NONE,
    LAP_LINK_ABSOLUTE_64,
    LAP_LINK_RELATIVE_32, /* x86-64: the distance from the field is added to it. */
    LAP_LINK_BRANCH_26,   /* AArch64: b */
    LAP_LINK_PAGE_21,     /* AArch64: adrp, and the add that follows it */
};

/* A place in the generated code that refers to the module. */
struct lap_plan_fixup {
    uint64_t address;
    uint32_t offset;
    uint16_t link;
    uint16_t is_jump; /* It must follow the instruction there, if a later plan moves that. */
};

/* A segment of the module that has patches. */
struct lap_plan_segment {
    uint64_t address, size;
};

struct lap_plan_patch {
    uint64_t address;
    uint32_t offset; /* Of the code that it leads to. */
    /* The offset of a state. The patch serves only hooks with that, and can be taken out alone. */
    uint32_t owner;
    uint8_t size, link;
    uint8_t link_at; /* Where in `bytes` the distance goes. */
    uint8_t is_trap;
    uint8_t original[LAP_PLAN_MAX_PATCH + 1], bytes[LAP_PLAN_MAX_PATCH + 1];
};

/* An instruction that must not run in its old place while the plan is applied. */
struct lap_plan_copy {
    uint64_t address;
    uint32_t offset, reserved;
};

enum lap_plan_hook_kind {
    LAP_PLAN_WRAP,
    LAP_PLAN_ENTRY,
    LAP_PLAN_INSTRUCTION,
    LAP_PLAN_RETURN,
    LAP_PLAN_TAIL_CALL,
    LAP_PLAN_NOWHERE,
};

struct lap_plan_hook {
    uint64_t address;
    uint32_t handler, data, data_size; /* In LAP_PLAN_DATA. */
    uint32_t state;                    /* An offset. */
    /*
     * An offset, or 0. For LAP_PLAN_WRAP, that of the real function. For LAP_PLAN_TAIL_CALL, that
     * of the state of the same handler's hook at the callee's entry.
     */
    uint32_t onward;
    uint8_t kind;
    uint8_t is_first; /* Of the hooks that one request became: it is attached and detached. */
    uint16_t reserved;
};

/* The data of LAP_CALL_HANDLER. */
struct lap_plan_call {
    uint8_t stays_on; /* However hot it is. */
    char event[]; /* "call.NAME"; empty if it is hooked only to end the calls that jump to it. */
};

static inline size_t lap_link_size(enum lap_link link)
{
    return link == LAP_LINK_RELATIVE_32 || link == LAP_LINK_BRANCH_26 ? 4 : link ? 8 : 0;
}

/* Makes a field, which will lie at `place`, refer to `target`. The caller knows it to be in reach.
 */
static inline void lap_link(enum lap_link link, uint8_t *field, uint64_t place, uint64_t target)
{
    uint64_t pages = (target >> 12) - (place >> 12);
    uint32_t words[2];

    if (link == LAP_LINK_NONE)
        return;
    __builtin_memcpy(words, field, 4);
    if (link == LAP_LINK_ABSOLUTE_64) {
        __builtin_memcpy(field, &target, 8);
    } else if (link == LAP_LINK_PAGE_21) {
        __builtin_memcpy(words, field, 8);
        words[0] |= (uint32_t)((pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5);
        words[1] |= (uint32_t)(target & 0xfff) << 10;
        __builtin_memcpy(field, words, 8);
    } else {
        words[0] += (uint32_t)(link == LAP_LINK_RELATIVE_32 ? target - place
                                                            : (target - place) >> 2 & 0x3ffffff);
        __builtin_memcpy(field, words, 4);
    }
}

/*
 * How a process gets its plans from `lastlap run`. It sends this to the
 * datagram socket named in LASTLAP_PLANS, with one end of a socket pair and the module's open file.
 * The answer on that pair is one byte, with a sealed file that holds the plan if there is one.
 */
#define LAP_PLANS_VARIABLE "LASTLAP_PLANS"

struct lap_plan_request {
    uint32_t version;
    uint32_t is_program;
    uint64_t loader_hook; /* If this is the loader: the function that it calls for debuggers. */
    uint32_t build_id_size;
    uint8_t build_id[LAP_PLAN_MAX_BUILD_ID];
    char name[256]; /* By which the module was asked for, without its folder. */
};

#endif
