/*
 * One dump in the making, and its steps. dump.c runs them in this order:
 *
 *   copy the rings and the notes    history.c      races with the process
 *   fit counters to the clock       timebase.c
 *   take in DPDK's own trace        dpdk.c         which races too
 *   find every reference            references.c   by walk.c, which decodes with classes.c
 *   find the recycled ones          recycled.c
 *   read their memory               capture.c      outside of secrets.c
 *   write                           metadata.c, process.c and events.c, through stream.c
 *
 * A step that runs out of memory leaves out what did not fit, and the dump goes on.
 */
#ifndef LAP_DUMP_STATE_H
#define LAP_DUMP_STATE_H

#include "arena/schema.h"
#include "dump/dump.h"
#include "dump/scratch.h"

/* 146 years of uptime. Only damage says more, and with a wall-clock offset it must fit 63 bits. */
#define LAP_LATEST_TIME_NS (UINT64_C(1) << 62)

/* A run of one thread's records, in the form that a ring's packets hold. */
struct lap_chunk {
    const unsigned char *records;
    size_t size;
    struct lap_instant start;
    int32_t tid;
    char comm[LAP_COMM_SIZE];
    uint32_t damaged_before; /* Packets that could not be read, just before this one. */
};

/* Becomes one file of the dump. */
struct lap_history {
    char name[16];
    LAP_LIST(struct lap_chunk) chunks; /* Oldest first. */
    size_t first_ref;
};

/* A schema, and what the dump makes of it. */
struct lap_class {
    struct lap_schema schema; /* With its field names made unique. */
    struct lap_length_rule {
        bool applies;
        int8_t field; /* That holds the length; -1 if it is fixed. */
        uint64_t fixed;
    } rules[LAP_MAX_FIELDS];
    bool has_rules, has_refs;
    uint16_t id; /* In the dump. */
    bool has_extras;
    struct lap_class *namesake; /* The first class with this name, which stands for all. */
    struct lap_class *first_extra, *next_extra; /* From `namesake`: the extras with this name. */
};

/* As in the dump format. */
enum lap_ref_state {
    LAP_REF_INTACT,
    LAP_REF_HEAD_INTACT,
    LAP_REF_CHANGED,
    LAP_REF_UNVERIFIED,
    LAP_REF_RECYCLED,
    LAP_REF_UNREADABLE,
    LAP_REF_OMITTED,
    LAP_REF_GONE,
};

enum lap_ref_reason {
    LAP_REASON_NONE,
    LAP_REASON_BUDGET,
    LAP_REASON_SECRET,
    LAP_REASON_SCRUBBED,
    LAP_REASON_UNDUMPABLE,
    LAP_REASON_DEADLINE,
    LAP_REASON_NULL,
    LAP_REASON_UNMAPPED,
    LAP_REASON_DEVICE,
    LAP_REASON_DENIED,
};

#define LAP_REF_IS_STRING 0x10U /* Beside LAP_FRESH and the others. */

struct lap_ref {
    uint64_t address, length;
    uint64_t earliest_ns, latest_ns; /* It was recorded between these. */
    const unsigned char *head;
    uint32_t checksum;
    uint32_t at, size; /* Of its bytes in lap_dump.captured. */
    uint32_t record;   /* Rises from each record to the next. */
    uint16_t history;
    uint16_t head_size;
    uint8_t flags, state, reason;
    bool urgent; /* Of the thread that the dump is about. */
};

/* A stretch over which the clock follows the counter at one rate. */
struct lap_ramp {
    struct lap_instant start;
    uint64_t ns_per_tick;
    uint64_t ticks; /* Until the next ramp; UINT64_MAX if none joins it. */
    size_t index;
};

struct lap_dump_loss {
    int32_t tid;
    const char *what, *reason;
    uint64_t count;
};

struct lap_dump {
    const struct lap_dump_request *request;
    struct lap_dump_result *result;
    struct lap_scratch scratch;
    struct lap_arena *arena;                     /* Our own copy; its identity is whole. */
    size_t ring_count, module_count, notes_size; /* How much of it was copied. */
    size_t prefaulted;
    bool same_boot, has_devices;
    bool withhold_memory; /* The process is not dumpable. */
    uint64_t time_ns, last_event_ns;

    LAP_LIST(struct lap_history) histories;
    LAP_LIST(struct lap_ramp) ramps;
    struct lap_class **classes; /* By the arena's id. */
    struct lap_class **names;   /* A hash table of namesakes. */
    LAP_LIST(struct lap_class *) used;
    bool out_of_classes, out_of_refs;
    LAP_LIST(struct lap_ref) refs; /* In the order of the histories. */
    LAP_LIST(struct lap_range) secrets;
    LAP_LIST(struct lap_dump_loss) losses;
    unsigned char *captured;
};

/* Adds a lastlap.lost event to the process stream. The strings must last. */
void lap_dump_lose(struct lap_dump *dump, int32_t tid, const char *what, uint64_t count,
                   const char *reason);

/* history.c. A new history is named PREFIX-N, and its address lasts until the next is added. */
struct lap_history *lap_history_add(struct lap_dump *dump, const char *prefix);
void lap_history_copy_rings(struct lap_dump *dump);
void lap_history_add_notes(struct lap_dump *dump);
void lap_history_name_threads(struct lap_dump *dump);

/* dpdk.c */
void lap_history_add_dpdk(struct lap_dump *dump);

/* timebase.c */
void lap_timebase_fit(struct lap_dump *dump);
struct lap_ramp lap_timebase_at(const struct lap_dump *dump, struct lap_instant instant);
uint64_t lap_timebase_time(const struct lap_dump *dump, struct lap_ramp *ramp, uint64_t counter);

/* classes.c. NULL if the arena has no such schema. */
struct lap_class *lap_class_get(struct lap_dump *dump, uint32_t id);
void lap_classes_check_rules(struct lap_dump *dump);

/* secrets.c. The first secret that ends after the address, or NULL. */
bool lap_secrets_gather(struct lap_dump *dump);
const struct lap_range *lap_secret_after(const struct lap_dump *dump, uint64_t address);
bool lap_is_secret(const struct lap_dump *dump, uint64_t address, uint64_t size);

/* modules.c. The first mapping that ends after the address, or NULL. */
const struct lap_dump_mapping *lap_mapping_after(const struct lap_dump *dump, uint64_t address);
bool lap_mapping_is_device(const struct lap_dump_mapping *mapping);

struct lap_dump_module {
    struct lap_module_entry entry;
    bool mapped;
};
typedef LAP_LIST(struct lap_dump_module) lap_module_list;
void lap_modules_list(struct lap_dump *dump, lap_module_list *out);

/* pieces.c. What the references to the pieces of one come to; `size` is of their bytes in turn. */
struct lap_ref lap_pieces_join(const struct lap_ref *pieces, size_t count, uint64_t length);

void lap_references_find(struct lap_dump *dump);
void lap_references_mark_recycled(struct lap_dump *dump);
void lap_references_capture(struct lap_dump *dump);

#endif
