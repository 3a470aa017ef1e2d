/*
 * One dump in the making, and its steps. dump.c runs them in the order of their worth:
 *
 *   list the rings' packets, and the notes   history.c      races with the process
 *   add the rare events that outlived them   rare.c
 *   fit counters to the clock                timebase.c
 *   take in DPDK's own trace                 dpdk.c         which races too
 *   declare the events                       classes.c, metadata.c
 *   write the cause and the stacks           process.c, with regions.c for the memory
 *   list the newest references               references.c   and recycled.c finds the recycled ones
 *   share the budget among them              capture.c      outside of secrets.c
 *   write the newest events, then more       rounds.c       by events.c, which reads their memory
 *
 * Records and referenced memory pass through small buffers, so memory use hardly grows with the
 * rings. A step that runs out of memory leaves out what did not fit, and the dump goes on.
 */
#ifndef LAP_DUMP_STATE_H
#define LAP_DUMP_STATE_H

#include "arena/schema.h"
#include "dump/dump.h"
#include "dump/scratch.h"
#include "format/own.h"

#include <elf.h>

/* 146 years of uptime. Only damage says more, and with a wall-clock offset it must fit 63 bits. */
#define LAP_LATEST_TIME_NS (UINT64_C(1) << 62)

#define LAP_LOSS_LAPPED "overwritten while the dump was being made"

enum {
    LAP_LARGEST_PACKET = LAP_MAX_PACKET_SIZE,
    LAP_LARGEST_STACK = 256 << 10,
    LAP_MAX_SEGMENTS = 64,
};

/* A run of one thread's records, in the form that a ring's packets hold. */
struct lap_chunk {
    const unsigned char *records; /* NULL if they were not copied: see lap_chunk_records(). */
    size_t size;
    struct lap_instant start;
    int32_t tid;
    char comm[LAP_COMM_SIZE];
    uint32_t damaged_before;    /* Packets that could not be read, just before this one. */
    size_t seen;                /* Bytes of records that an earlier dump of a series has had. */
    uint64_t address, sequence; /* Of its packet, in the history's source. */

    /* Its entries in lap_dump.refs. Once it is `listed`, a reference that has none is recycled. */
    uint32_t first_ref, ref_count;
    bool listed;
};

/* Becomes one file of the dump. */
struct lap_history {
    char name[16];
    struct lap_memory *source;
    const struct lap_ring *ring;       /* If it is one, and its entry is whole. */
    size_t rare_history;               /* The place of the history of its rare events, or 0. */
    struct lap_range rare;             /* There, a ring's packets of rare events. */
    LAP_LIST(struct lap_chunk) chunks; /* Oldest first. */
    size_t ref_end;                    /* References from this entry on get no memory. */

    /* What rounds.c has achieved: the file holds the newest `written` chunks. */
    size_t written, ceiling;
    size_t skipped; /* Bytes of records at the start of the only chunk, if it did not all fit. */
    uint64_t file_size, end_ns, ns_per_chunk;
    int error; /* The errno for which it has less than all. */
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
    bool is_plain; /* Its fields are the same `plain_size` bytes in a ring and in a dump. */
    uint16_t plain_size;
    uint16_t plain_record; /* The size of its records, if a dump adds nothing to them; else 0. */
    uint16_t id;           /* In the dump. */
    struct lap_class *namesake; /* The first class with this name, which stands for all. */
    struct lap_class *first_extra, *next_extra; /* From `namesake`: the extras with this name. */
};

struct lap_ref {
    uint64_t address, length;
    uint64_t earliest_ns, latest_ns; /* It was recorded between these. */
    uint64_t record;                 /* Rises from each record of its history to the next. */
    uint32_t checksum;
    uint32_t size;    /* How much of its memory the dump is to hold. */
    uint32_t at, got; /* In lap_dump.buffer, while its record is being written. */
    uint16_t history;
    uint8_t flags, state, reason;
    bool urgent : 1;      /* Of the thread that the dump is about. */
    bool is_typed : 1;    /* Of LAP_REF_AS. */
    bool provable : 1;    /* `checksum` covers all of it. */
    bool is_evidence : 1; /* It is fresh, and may show that another is recycled. */
};

/* A stretch over which the clock follows the counter at one rate. */
struct lap_ramp {
    struct lap_instant start;
    uint64_t ns_per_tick;
    uint64_t ticks; /* Until the next ramp; UINT64_MAX if none joins it. */
    size_t index;
};

struct lap_dump_module {
    struct lap_module_entry entry;
    bool mapped;
};

typedef LAP_LIST(struct lap_dump_module) lap_module_list;

struct lap_dump {
    const struct lap_dump_request *request;
    struct lap_dump_result *result;
    struct lap_scratch scratch;
    struct lap_arena_source source;

    /* Our own copies. The head's identity is whole, and a table's later items may be blank. */
    struct lap_arena *arena;
    struct lap_tables tables;
    const struct lap_ring *rings;
    const struct lap_module_entry *modules;
    const unsigned char *notes;
    size_t ring_count, module_count, notes_size;

    unsigned char *copy_pool;
    size_t ring_copies; /* Bytes, beyond each ring's own share. */
    bool same_boot, has_devices;
    bool withhold_memory; /* The process is not dumpable. */
    bool durable;
    bool is_long_history; /* No dump is being written: history/replay.c is using the encoder. */
    uint64_t time_ns, ref_budget;
    uint64_t tag_bits; /* Of a pointer. Every address in a dump is without them. */

    LAP_LIST(struct lap_history) histories;
    unsigned char *packet; /* LAP_LARGEST_PACKET bytes, for the one chunk that is being walked. */
    LAP_LIST(struct lap_ramp) ramps;
    struct lap_class **classes; /* By the arena's id. */
    struct lap_class **names;   /* A hash table of namesakes. */
    LAP_LIST(struct lap_class *) used;
    LAP_LIST(struct lap_ref) refs; /* Those of one history are newest first. */
    unsigned char *buffer;         /* For their memory. Only its start is ever touched. */
    unsigned char *region;         /* LAP_LARGEST_STACK bytes, for any other memory. */
    LAP_LIST(struct lap_range) secrets;
    lap_module_list loaded;
    LAP_LIST(struct lap_own_lost) losses;
};

/* Adds a lastlap.lost event to the process stream. The strings must last. */
void lap_dump_lose(struct lap_dump *dump, int32_t tid, const char *what, uint64_t count,
                   const char *reason);

/* How long it is until the deadline: 0 after it, and UINT64_MAX if there is none. */
uint64_t lap_dump_time_left(const struct lap_dump *dump);

/* history.c. A new history is named PREFIX and a number. Its address lasts until the next. */
struct lap_history *lap_history_add(struct lap_dump *dump, const char *prefix);
void lap_history_copy_rings(struct lap_dump *dump);
void lap_history_add_notes(struct lap_dump *dump);
void lap_history_name_threads(struct lap_dump *dump);

/* Whether its newest events are of the thread that the dump is about. */
bool lap_history_is_urgent(const struct lap_dump *dump, const struct lap_history *history);

/* They last until the next call. NULL if the packet has been overwritten since it was listed. */
const unsigned char *lap_chunk_records(const struct lap_dump *dump,
                                       const struct lap_history *history,
                                       const struct lap_chunk *chunk);

/* rare.c */
void lap_history_add_rare(struct lap_dump *dump);

/* dpdk.c */
void lap_history_add_dpdk(struct lap_dump *dump);

/* timebase.c. The fit takes its readings from the histories, and `count` more. */
void lap_timebase_fit(struct lap_dump *dump, const struct lap_instant *more, size_t count);
struct lap_ramp lap_timebase_at(const struct lap_dump *dump, struct lap_instant instant);
uint64_t lap_timebase_time(const struct lap_dump *dump, struct lap_ramp *ramp, uint64_t counter);

/* classes.c. Makes a class of each of the arena's schemas. */
void lap_classes_load(struct lap_dump *dump);

/* NULL if the arena has no such schema. */
static inline const struct lap_class *lap_class_get(const struct lap_dump *dump, uint32_t id)
{
    return dump->classes && id < LAP_MAX_SCHEMAS ? dump->classes[id] : NULL;
}

/* secrets.c. The first secret that ends after the address, or NULL. */
bool lap_secrets_gather(struct lap_dump *dump);
const struct lap_range *lap_secret_after(const struct lap_dump *dump, uint64_t address);
bool lap_is_secret(const struct lap_dump *dump, uint64_t address, uint64_t size);

/* modules.c. The first mapping that ends after the address, or NULL. */
const struct lap_dump_mapping *lap_mapping_after(const struct lap_dump *dump, uint64_t address);
bool lap_mapping_is_device(const struct lap_dump_mapping *mapping);

/* How much lies before the first device mapping: reading a register can change the device. */
uint64_t lap_before_devices(const struct lap_dump *dump, uint64_t address, uint64_t size);

/* Reads a module's program headers, and returns how many: 0 if there is no module at `start`. */
size_t lap_module_segments(struct lap_memory *memory, uint64_t start,
                           Elf64_Phdr segments[LAP_MAX_SEGMENTS]);

/* Fills dump->loaded. */
void lap_modules_list(struct lap_dump *dump);

/* references.c and capture.c, in this order. The first fills dump->refs. */
void lap_references_list(struct lap_dump *dump);
void lap_references_allot(struct lap_dump *dump);

/* recycled.c. Sets the state of those that are, and `is_evidence`. False if none is fresh. */
bool lap_references_mark_recycled(struct lap_dump *dump);

/* capture.c. Settles a reference that needs no reading, and returns whether it is still open. */
bool lap_ref_screen(const struct lap_dump *dump, struct lap_ref *ref);

/* Reads the memory of `count` entries into dump->buffer, and sets their `at` and `got`. */
void lap_references_read(const struct lap_dump *dump, struct lap_ref *refs, size_t count);

/* Settles the state, size and length of an open one that has been read. */
void lap_ref_judge(const struct lap_dump *dump, struct lap_ref *ref, const unsigned char *head,
                   size_t head_size);

/* What LAP_CHECK recorded for these bytes, in this arena. */
uint32_t lap_ref_checksum(const struct lap_dump *dump, const void *bytes, size_t size);

static inline bool lap_ref_is_withheld(const struct lap_ref *ref)
{
    return ref->reason == LAP_REASON_SECRET || ref->reason == LAP_REASON_UNDUMPABLE;
}

/* pieces.c. Adds the next piece to a reference that is made of several. It starts out intact. */
void lap_pieces_add(struct lap_ref *joined, const struct lap_ref *piece, bool has_head);

#endif
